// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// All that the device knows of how glibc's allocator lays out its blocks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "embedded/host/user_memory.hpp"

namespace ndv::host {

// glibc's own functions, whatever else the process has loaded under their names.
struct Glibc {
  // Whether `next_free` is glibc's, with blocks that HeapBlock can read. If so, sets `glibc`.
  static bool adopt(void (*next_free)(void*));

  void* (*malloc)(std::size_t size);
  void* (*realloc)(void* block, std::size_t size);
  void (*free)(void* block);
  int (*trim)(std::size_t pad);
  std::uintptr_t arena_heap_size;
};

inline Glibc glibc{};

// A block that is in use. The word before it has its size and flags. A block has a mapping of its
// own, or lies in a heap: the one that ends at the break, or an aligned one of another arena.
class HeapBlock {
 public:
  explicit HeapBlock(void* pointer)
      : start_(reinterpret_cast<std::uintptr_t>(pointer)), header_(word_at(start_ - kWord)) {}

  void* pointer() const { return reinterpret_cast<void*>(start_); }
  bool has_own_mapping() const { return (header_ & kOwnMapping) != 0; }

  // What the program may use.
  AddressRange bytes() const { return {start_, chunk_end() + (has_own_mapping() ? 0 : kWord)}; }

  // For a block with its own mapping: that, and the part which realloc() keeps for `size` bytes.
  AddressRange mapping() const {
    return {start_ - 2 * kWord - word_at(start_ - 2 * kWord), chunk_end()};
  }
  AddressRange mapping_for(std::size_t size) const {
    return {mapping().start, AddressRange::round_up(start_ + size + kWord)};
  }

  // Equal for blocks of one heap. It is 0 where no heap can shrink: the main arena goes on in plain
  // mappings when the break cannot grow.
  std::uintptr_t heap() const;
  // Whether only free space seems to follow. It can be wrong, since other threads go on allocating.
  bool seems_last() const;

 private:
  static constexpr std::size_t kWord = sizeof(std::size_t);
  static constexpr std::size_t kOwnMapping = 2;
  static constexpr std::size_t kOtherArena = 4;
  static constexpr std::size_t kFlags = 7;

  // Freeing a neighbour changes one of the flags.
  static std::size_t word_at(std::uintptr_t address) {
    return __atomic_load_n(reinterpret_cast<const std::size_t*>(address), __ATOMIC_RELAXED);
  }
  std::uintptr_t chunk_end() const { return start_ - 2 * kWord + (header_ & ~kFlags); }

  std::uintptr_t start_;
  std::size_t header_;
};

// A tiny block that lies above `block` in its heap, or null if the allocator offers none.
void* allocate_above(const HeapBlock& block);

}  // namespace ndv::host
