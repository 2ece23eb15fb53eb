// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/export_table.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "engine/engine.h"

namespace ndv::shm {
namespace {

static_assert(fabric::kBlocks * NDV_QPN_BLOCK == NDV_QPN_MASK + 1);

constexpr int kAccessShift = 24;
constexpr int kMtuShift = 28;
constexpr int kPdShift = 32;
constexpr u32 kDirectAccess = NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ;

// The part of a grant that a request has to match exactly.
u64 connection_of(u32 peer_qpn, u32 mtu_shift) {
  return u64{mtu_shift} << kMtuShift | (peer_qpn & NDV_QPN_MASK);
}

ExportedQp* entry_of(ExportLayout& exports, u32 qpn) {
  const u32 page = ndv_load(&exports.page_of_block[host::block_of(qpn)]) - 1U;
  return page < exports.qps.size() ? &exports.qps[page][qpn % NDV_QPN_BLOCK] : nullptr;
}

// The whole of it changes in one step, so that a late change cannot hit a QP's next life.
u64* sequence_word(ExportedQp& qp) {
  static_assert(sizeof(ndv_sequence) == sizeof(u64) && offsetof(ExportedQp, record) % 8 == 0);
  return reinterpret_cast<u64*>(&qp.record.sequence);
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

// Past the end of a short file there are zeros, which grant nothing.
host::Mapping map_exports(const fabric::Descriptor& file) {
  struct stat status = {};
  ::fstat(file.get(), &status);
  host::Mapping table(sizeof(ExportLayout));
  table.overlay(file,
                std::clamp<size_t>(status.st_size, kExportsWithoutGrants, sizeof(ExportLayout)));
  return table;
}

std::optional<Permit> Permit::find(ExportLayout& exports, const ndv_frame_header& request) {
  const u32 needed =
      request.op == NDV_FRAME_READ ? NDV_ACCESS_REMOTE_READ : NDV_ACCESS_REMOTE_WRITE;
  Permit permit;
  permit.qp_ = entry_of(exports, request.dest_qpn);
  if (permit.qp_ == nullptr || ndv_load(&exports.is_tapped) != 0) {
    return std::nullopt;
  }
  permit.grant_ = ndv_load_acquire(&permit.qp_->grant);
  permit.sequence_ = ndv_load_acquire(sequence_word(*permit.qp_));
  const auto sequence = std::bit_cast<ndv_sequence>(permit.sequence_);
  const u32 connection = permit.grant_ & ~(kDirectAccess << kAccessShift);
  if (connection != connection_of(request.src_qpn, request.mtu_shift) ||
      (permit.grant_ >> kAccessShift & needed) == 0 || sequence.psn != request.psn ||
      sequence.flags != 0) {
    return std::nullopt;
  }
  const ExportedRegion& region = exports.regions[ndv_key_slot(request.key)];
  permit.region_ = &region;
  permit.version_ = ndv_load_acquire(&region.version);
  if (request.key == 0 || ndv_load_acquire(&region.key) != request.key ||
      region.pd != permit.grant_ >> kPdShift || (region.access & needed) == 0) {
    return std::nullopt;
  }
  const u64 offset = request.address - region.iova;
  const u64 length = region.length;
  if (offset > length || ndv_max(request.total, request.length) > length - offset) {
    return std::nullopt;
  }
  permit.address_ = region.address + offset;
  return permit;
}

bool Permit::still_holds() const {
  ndv_full_barrier();
  return ndv_load(&region_->version) == version_ && ndv_load(&qp_->grant) == grant_;
}

bool Permit::settle(const ndv_frame_header& request) const {
  auto next = std::bit_cast<ndv_sequence>(sequence_);
  next.psn = (next.psn + ((request.length - 1) >> request.mtu_shift) + 1) & NDV_QPN_MASK;
  if (ndv_compare_exchange(sequence_word(*qp_), sequence_, std::bit_cast<u64>(next)) != sequence_) {
    return false;
  }
  ++qp_->record.requests;
  qp_->record.bytes += request.length;
  return true;
}

ExportTable::ExportTable(u64 capture)
    : size_(fabric::fits_file_limit(sizeof(ExportLayout)) ? sizeof(ExportLayout)
                                                          : kExportsWithoutGrants),
      file_(host::make_shared_file("ndverbs-exports", size_)),
      memory_(map_exports(file_)),
      guard_(1, random_address()) {
  layout().guard = reinterpret_cast<uintptr_t>(guard_.as<u8>());
  layout().capture = capture;
}

void ExportTable::add_block(u32 block) {
  if (has_grants()) {
    ndv_store(&layout().page_of_block[block], static_cast<u8>(++pages_));
  }
}

ndv_responder_record* ExportTable::record_for(u32 qpn) const {
  ExportedQp* entry = entry_of(layout(), qpn);
  return entry != nullptr ? &entry->record : nullptr;
}

void ExportTable::export_qp(const ndv_qp_view& qp) const {
  const bool is_reachable = qp.link != nullptr && qp.link->ops != nullptr && !qp.link->lossy;
  const u32 access = is_reachable ? qp.access & kDirectAccess : 0;
  if (ExportedQp* entry = entry_of(layout(), qp.qpn)) {
    ndv_store_release(&entry->grant, u64{qp.pd} << kPdShift | access << kAccessShift |
                                         connection_of(qp.peer_qpn, qp.mtu_shift));
  }
}

void ExportTable::export_region(const ndv_region_view& region) const {
  if ((region.access & kDirectAccess) == 0 || !has_grants()) {
    return;
  }
  ExportedRegion& entry = layout().regions[ndv_key_slot(region.key)];
  entry.pd = region.pd;
  entry.access = region.access;
  entry.iova = region.iova;
  entry.length = region.length;
  entry.address = reinterpret_cast<uintptr_t>(region.memory->start);
  ndv_store_release(&entry.key, region.key);
}

// Whoever sees the new version also sees that the key has gone.
bool ExportTable::revoke_region(u32 key) const {
  ExportedRegion& entry = layout().regions[ndv_key_slot(key)];
  ndv_store(&entry.key, 0U);
  __atomic_fetch_add(&entry.version, 1, __ATOMIC_SEQ_CST);
  return (ndv_load(&entry.access) & NDV_ACCESS_REMOTE_WRITE) != 0;
}

}  // namespace ndv::shm
