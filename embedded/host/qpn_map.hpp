// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <array>
#include <memory>
#include <span>

#include "embedded/host/support.hpp"

namespace ndv::host {

// A value for each QP number that the process has claimed. Only add_block() allocates. The owner
// serialises the calls.
template <typename Value>
class QpnMap {
 public:
  struct Block {
    u32 first;
    std::array<Value, NDV_QPN_BLOCK> values;
  };

  // The allocation comes apart from the insertion, so that it needs no lock.
  static std::unique_ptr<Block> make_block() { return std::make_unique<Block>(); }

  void add_block(u32 number, std::unique_ptr<Block> block) noexcept {
    block->first = number * NDV_QPN_BLOCK;
    blocks_[count_] = std::move(block);
    place_of_[number] = ++count_;
  }

  bool contains(u32 qpn) const { return place_of_[block_of(qpn)] != 0; }
  // These two need a number that it contains. The place is that of its block in blocks().
  size_t place_of(u32 qpn) const { return place_of_[block_of(qpn)] - 1U; }
  Value& operator[](u32 qpn) const { return blocks_[place_of(qpn)]->values[qpn % NDV_QPN_BLOCK]; }

  std::span<const std::unique_ptr<Block>> blocks() const { return {blocks_.data(), count_}; }

 private:
  u8 count_ = 0;
  std::array<std::unique_ptr<Block>, kMaxOwnBlocks> blocks_;
  std::array<u8, fabric::kBlocks> place_of_{};  // from 1
};

}  // namespace ndv::host
