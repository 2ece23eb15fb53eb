// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tells the mappings whose files outlast the machine's memory, and writes them back.
#pragma once

#include <optional>
#include <set>

#include "embedded/host/spare_descriptors.hpp"
#include "embedded/host/support.hpp"
#include "embedded/host/user_memory.hpp"

namespace ndv::host {

// A flush may come when the program can no longer look its file up, or has no descriptor left. So a
// registration notes the file systems that it has found to be storage, and puts a descriptor aside.
class Persistence {
 public:
  // For a registration: whether all of the range is shared mappings of stored files.
  bool admits(AddressRange range);
  // False if that fails, or if other memory has taken the place of the files.
  bool write_back(AddressRange range) noexcept;

 private:
  bool is_still_stored(AddressRange range);

  Lock lock_;
  std::set<dev_t> storage_;
  std::optional<SpareDescriptors<1>> spare_;
};

}  // namespace ndv::host
