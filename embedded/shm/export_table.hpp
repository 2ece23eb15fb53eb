// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a process publishes for all its peers to read: whether it needs waking, and which of its
// QPs and regions they may reach directly.
#pragma once

#include <array>
#include <optional>

#include "abi/limits.h"
#include "embedded/host/mapping.hpp"
#include "embedded/host/support.hpp"
#include "engine/link.h"
#include "fabric/membership.hpp"

namespace ndv::shm {
using namespace host;

// Any other value of ExportLayout::attention asks for a nudge. It changes each time the helper
// goes to sleep, so one nudge for each value is enough.
inline constexpr u64 kPolling = 0;

struct ExposedRegion {
  u32 key;  // stored last; 0 for none
  u32 pd;
  u32 access;
  u32 reserved;
  alignas(8) u64 iova;
  u64 length;
  u64 address;
};

struct ExportLayout {
  static constexpr u32 kPages = 2 * NDV_MAX_QP / NDV_QPN_BLOCK;

  alignas(kWriterSpacing) u64 attention;
  // A writable byte at a random address, which no other program is likely to have mapped.
  alignas(kWriterSpacing) u64 guard;
  u64 capture;  // tells the files apart in which processes record their frames; 0 for none
  std::array<u8, fabric::kBlocks> page_of_block;  // from 1; 0 for a block without one
  alignas(8) std::array<std::array<u64, NDV_QPN_BLOCK>, kPages> qps;
  std::array<ExposedRegion, NDV_KEY_SLOTS> regions;
};

// The address in the board's owner at which a write or read starts, if all of it is allowed. For a
// send, whose dest_qpn is then the sender's QP, it is that of the payload.
std::optional<u64> find_exposed(const ExportLayout& board, const ndv_frame_header& request);

// The owner's side.
class ExportTable {
 public:
  // A process that captures exposes nothing, so that all its traffic comes as frames.
  explicit ExportTable(u64 capture = 0);

  int file() const { return file_.get(); }

  const ExportLayout& view() const { return *memory_.as<ExportLayout>(); }
  void set_attention(u64 value) { ndv_store(&layout().attention, value); }

  void add_block(u32 block);
  void expose(const ndv_region_view& region);
  void conceal_region(u32 key);
  void expose(const ndv_qp_view& qp);
  void conceal_qp(u32 qpn);

 private:
  ExportLayout& layout() { return *memory_.as<ExportLayout>(); }
  void set_qp(u32 qpn, u64 word);

  fabric::Descriptor file_;
  Mapping memory_;
  Mapping guard_;
  std::atomic<u32> pages_ = 0;
};

// The block of any number that a frame may hold.
inline u32 block_of(u32 qpn) {
  return qpn / NDV_QPN_BLOCK % fabric::kBlocks;
}

}  // namespace ndv::shm
