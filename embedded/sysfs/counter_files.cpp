// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/counter_files.hpp"

#include "embedded/host/mapping.hpp"
#include "embedded/host/run_settings.hpp"
#include "fabric/ledger.hpp"

namespace ndv::sysfs {

std::vector<CounterFile> counter_files(const ndv_counts& counts) {
  const ndv_port_counters port = ndv_port_counters_of(&counts);
  std::vector<CounterFile> files{
      {"counters/port_xmit_data", port.xmit_data},
      {"counters/port_rcv_data", port.rcv_data},
      {"counters/port_xmit_packets", port.xmit_packets},
      {"counters/port_rcv_packets", port.rcv_packets},
      {"counters/port_rcv_errors", port.rcv_errors},
      {"counters/port_rcv_constraint_errors", port.rcv_constraint_errors},
  };
  // Linux gives these to every port that has counters. They are about cables and switches.
  for (const char* name :
       {"symbol_error", "link_error_recovery", "link_downed", "port_rcv_remote_physical_errors",
        "port_rcv_switch_relay_errors", "port_xmit_discards", "port_xmit_constraint_errors",
        "local_link_integrity_errors", "excessive_buffer_overrun_errors", "VL15_dropped",
        "port_xmit_wait"}) {
    files.push_back({std::string("counters/") + name, 0});
  }
  for (int i = 0; i < NDV_COUNTERS; ++i) {
    const auto counter = static_cast<ndv_counter>(i);
    files.push_back({std::string("hw_counters/") + ndv_counter_name(counter),
                     ndv_counter_of(&counts, counter)});
  }
  // For how many milliseconds a value is kept.
  files.push_back({"hw_counters/lifespan", 0});
  return files;
}

// The tree itself is left alone. Two readers that both wrote to it could set a counter back.
void make_counter_live(int fd, const std::string& path) {
  const char* what = "cannot show a counter";
  const fabric::Directory directory = host::run_settings().open_fabric();
  for (const CounterFile& counter :
       counter_files(fabric::read_totals(directory, host::placed_shape().node_number))) {
    if (path.ends_with("/" + counter.path)) {
      const std::string text = std::to_string(counter.value) + "\n";
      const fabric::Descriptor file = host::make_shared_file("ndverbs-counter", text.size());
      fabric::check(::pwrite(file.get(), text.data(), text.size(), 0), what);
      const bool closes_on_exec = (::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0;
      fabric::check(::dup3(file.get(), fd, closes_on_exec ? O_CLOEXEC : 0), what);
    }
  }
}

}  // namespace ndv::sysfs
