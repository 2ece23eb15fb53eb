// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/qp_table.hpp"

#include <new>

namespace ndv::provider {

bool QpTable::insert(uint32_t qpn, Qp* qp) {
  std::unique_ptr<Block>& block = blocks_[qpn / kBlockSize];
  if (!block) {
    block.reset(new (std::nothrow) Block);
  }
  if (!block) {
    return false;
  }
  block->qps[qpn % kBlockSize] = qp;
  ++block->used;
  return true;
}

void QpTable::erase(uint32_t qpn) {
  std::unique_ptr<Block>& block = blocks_[qpn / kBlockSize];
  block->qps[qpn % kBlockSize] = nullptr;
  if (--block->used == 0) {
    block.reset();
  }
}

}  // namespace ndv::provider
