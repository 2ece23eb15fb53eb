// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/export_table.hpp"

#include <sys/mman.h>

#include "engine/engine.h"

namespace ndv::shm {
namespace {

static_assert(fabric::kBlocks * NDV_QPN_BLOCK == NDV_QPN_MASK + 1);

// A QP is one word, so that it changes in one step.
constexpr int kQpAccessShift = 24;
constexpr int kQpPdShift = 32;
constexpr u32 kPlacingAccess = NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ;

template <typename Layout>
auto* qp_word(Layout& board, u32 qpn) {
  const u32 page = ndv_load(&board.page_of_block[block_of(qpn)]) - 1U;
  return page < ExportLayout::kPages ? &board.qps[page][qpn % NDV_QPN_BLOCK] : nullptr;
}

// Between an eighth and a quarter of the way up to the stack, where the kernel places nothing.
void* random_address() {
  const uintptr_t eighth = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) / 8;
  const u64 random = u64{ndv_random()} << 32 | ndv_random();
  const uintptr_t address = eighth + static_cast<uintptr_t>(random % eighth);
  // Unlike the kernel, valgrind refuses a hint that is not aligned.
  return reinterpret_cast<void*>(address - address % ::getpagesize());
}

}  // namespace

std::optional<u64> find_exposed(const ExportLayout& board, const ndv_frame_header& request) {
  u32 needed = request.op == NDV_FRAME_READ ? NDV_ACCESS_REMOTE_READ : NDV_ACCESS_REMOTE_WRITE;
  if (request.op == NDV_FRAME_SEND) {
    needed = 0;
  }
  const u64* word = qp_word(board, request.dest_qpn);
  const u64 qp = word != nullptr ? ndv_load_acquire(word) : 0;
  if (qp == 0 || (qp >> kQpAccessShift & needed) != needed ||
      (qp & NDV_QPN_MASK) != request.src_qpn) {
    return std::nullopt;
  }
  const ExposedRegion& region = board.regions[ndv_key_slot(request.key)];
  if (request.key == 0 || ndv_load_acquire(&region.key) != request.key ||
      region.pd != qp >> kQpPdShift || (region.access & needed) != needed) {
    return std::nullopt;
  }
  const u64 offset = request.address - region.iova;
  const u64 length = region.length;
  if (offset > length || ndv_max(request.total, request.length) > length - offset) {
    return std::nullopt;
  }
  return region.address + offset;
}

ExportTable::ExportTable(u64 capture)
    : file_(make_shared_file("ndverbs-board", sizeof(ExportLayout))),
      memory_(file_, sizeof(ExportLayout), PROT_READ | PROT_WRITE),
      guard_(1, random_address()) {
  layout().guard = reinterpret_cast<uintptr_t>(guard_.as<u8>());
  layout().capture = capture;
}

// The QPs of a block that gets no page are reached through the rings.
void ExportTable::add_block(u32 block) {
  const u32 page = ++pages_;
  if (page <= ExportLayout::kPages && layout().capture == 0) {
    ndv_store(&layout().page_of_block[block], static_cast<u8>(page));
  }
}

void ExportTable::expose(const ndv_region_view& region) {
  ExposedRegion& entry = layout().regions[ndv_key_slot(region.key)];
  entry.pd = region.pd;
  entry.access = region.access;
  entry.iova = region.iova;
  entry.length = region.length;
  entry.address = reinterpret_cast<uintptr_t>(region.memory->start);
  ndv_store_release(&entry.key, region.key);
}

void ExportTable::conceal_region(u32 key) {
  ndv_store(&layout().regions[ndv_key_slot(key)].key, 0U);
}

void ExportTable::expose(const ndv_qp_view& qp) {
  set_qp(qp.qpn, u64{qp.pd} << kQpPdShift | (qp.access & kPlacingAccess) << kQpAccessShift |
                     (qp.peer_qpn & NDV_QPN_MASK));
}

void ExportTable::conceal_qp(u32 qpn) {
  set_qp(qpn, 0);
}

void ExportTable::set_qp(u32 qpn, u64 word) {
  if (u64* entry = qp_word(layout(), qpn)) {
    ndv_store_release(entry, word);
  }
}

}  // namespace ndv::shm
