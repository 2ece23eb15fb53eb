// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/strict/regions.hpp"

#include <algorithm>

namespace ndv::strict {
namespace {

constexpr u32 kRelaxedOrdering = 1 << 20;
constexpr size_t kMostClosed = 1024;
constexpr size_t kMostBlocks = 16 * 1024;
constexpr size_t kMostBytes = 64 << 20;

}  // namespace

void Regions::open(u32 key, u32 access, SharedStack stack) {
  open_[ndv_key_slot(key)] = {key, (access & kRelaxedOrdering) != 0, std::move(stack), {}, {}};
}

// Another thread may have been given the slot since.
void Regions::close(u32 key, SharedStack stack) {
  if (Region* region = in_slot(ndv_key_slot(key)); region != nullptr && region->key == key) {
    region->deregistered = std::move(stack);
    closed_.push_front(std::move(*region));
    closed_.resize(std::min(closed_.size(), kMostClosed));
    open_.erase(ndv_key_slot(key));
  }
}

Region* Regions::in_slot(u32 slot) {
  const auto found = open_.find(slot);
  return found != open_.end() ? &found->second : nullptr;
}

const Region* Regions::with_key(u32 key) {
  if (const Region* region = in_slot(ndv_key_slot(key)); region != nullptr && region->key == key) {
    return region;
  }
  const auto found = std::ranges::find(closed_, key, &Region::key);
  return found != closed_.end() ? &*found : nullptr;
}

void* Quarantine::add(AddressRange block, SharedStack stack) {
  // A second free(). The block's first word is to be its link, so it cannot be listed twice.
  if (index_.find(block) != nullptr) {
    ::dprintf(STDERR_FILENO, "ndverbs: free(): double free of %p\n", block.pointer());
    std::abort();
  }
  blocks_.push_back(index_.add(block, std::move(stack)));
  bytes_ += block.length();
  return release_down_to(kMostBlocks, kMostBytes);
}

void* Quarantine::release_down_to(size_t blocks, size_t bytes) {
  void* released = nullptr;
  for (; blocks_.size() > blocks || bytes_ > bytes; blocks_.pop_front()) {
    const AddressRange block = blocks_.front()->second.range;
    index_.remove(blocks_.front());
    bytes_ -= block.length();
    *static_cast<void**>(block.pointer()) = std::exchange(released, block.pointer());
  }
  return released;
}

SharedStack Quarantine::freer_of(AddressRange range) const {
  const auto* found = index_.find(range);
  return found != nullptr ? found->value : nullptr;
}

}  // namespace ndv::strict
