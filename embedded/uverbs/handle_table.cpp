// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/handle_table.hpp"

namespace ndv::uverbs {

void HandleTable::reserve() {
  if (!free_.empty()) {
    return;
  }
  if (free_.capacity() <= objects_.size()) {
    free_.reserve(2 * objects_.size() + 1);
  }
  objects_.emplace_back();
  free_.push_back(static_cast<u32>(objects_.size() - 1));
}

// An object that is in use refuses, and goes in a later pass than its users.
void HandleTable::destroy_all() noexcept {
  for (bool progress = true; progress;) {
    progress = false;
    for (auto& object : objects_) {
      if (object && object->destroy() == 0) {
        object.reset();
        progress = true;
      }
    }
  }
}

}  // namespace ndv::uverbs
