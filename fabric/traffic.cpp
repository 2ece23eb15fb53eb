// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/traffic.hpp"

#include <sys/mman.h>

#include "fabric/limits.hpp"

namespace ndv::fabric {
namespace {

std::string traffic_name(unsigned node) {
  return "traffic-" + std::to_string(node);
}

std::shared_ptr<NodeTraffic> map_traffic(const Descriptor& file, int protection) {
  void* memory = ::mmap(nullptr, sizeof(NodeTraffic), protection, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    fail(errno, "cannot map a node's traffic");
  }
  ::madvise(memory, sizeof(NodeTraffic), MADV_DONTFORK);
  return {static_cast<NodeTraffic*>(memory),
          [](NodeTraffic* traffic) { ::munmap(traffic, sizeof(*traffic)); }};
}

}  // namespace

std::shared_ptr<NodeTraffic> share_traffic(const Directory& directory, unsigned node) {
  const char* what = "cannot make room for a node's traffic";
  const Descriptor file = directory.open(traffic_name(node));
  require_file_size(sizeof(NodeTraffic), what);
  if (const int error = ::posix_fallocate(file.get(), 0, sizeof(NodeTraffic))) {
    fail(error, what);
  }
  return map_traffic(file, PROT_READ | PROT_WRITE);
}

std::shared_ptr<NodeTraffic> look_at_traffic(const Directory& directory, unsigned node) {
  const Descriptor file(
      ::openat(directory.fd(), traffic_name(node).c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file && errno != ENOENT) {
    fail(errno, "cannot read the traffic of fabric " + directory.path());
  }
  const bool is_whole = file && ::lseek(file.get(), 0, SEEK_END) >= off_t{sizeof(NodeTraffic)};
  return is_whole ? map_traffic(file, PROT_READ) : nullptr;
}

}  // namespace ndv::fabric
