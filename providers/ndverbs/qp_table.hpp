// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds the QP that a completion names, in two steps and with no lock.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "abi/queue.h"

namespace ndv::provider {

struct Qp;

// The caller serialises insert() and erase(). Meanwhile find() is safe for any number that stays in
// the table, since that number keeps its block alive.
class QpTable {
 public:
  // Returns false if memory has run out.
  bool insert(uint32_t qpn, Qp* qp);
  void erase(uint32_t qpn);

  Qp* find(uint32_t qpn) const {
    const Block* block = blocks_[qpn / kBlockSize].get();
    return block ? block->qps[qpn % kBlockSize] : nullptr;
  }

  // For a number that is in the table.
  Qp& at(uint32_t qpn) const { return *blocks_[qpn / kBlockSize]->qps[qpn % kBlockSize]; }

  // Not during insert() or erase().
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& block : blocks_) {
      for (uint32_t i = 0; block && i < kBlockSize; ++i) {
        if (block->qps[i]) {
          visit(*block->qps[i]);
        }
      }
    }
  }

 private:
  static constexpr uint32_t kBlockSize = 4096;

  struct Block {
    std::array<Qp*, kBlockSize> qps{};
    uint32_t used = 0;
  };

  std::array<std::unique_ptr<Block>, (NDV_QPN_MASK + 1) / kBlockSize> blocks_;
};

}  // namespace ndv::provider
