// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Writes the segments of a send entry, for ibv_post_send() and for the ibv_wr_*() calls.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "providers/ndverbs/request.hpp"

namespace ndv::provider {

// A set of operations has the bit 1 << ibv_wr_opcode for each, as in send_ops_flags.
inline constexpr uint32_t kDatagramOperations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
inline constexpr uint32_t kUnreliableOperations = kDatagramOperations | IBV_QP_EX_WITH_RDMA_WRITE |
                                                  IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                                                  IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW;
inline constexpr uint32_t kAtomicOperations =
    IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
inline constexpr uint32_t kReliableOperations = kUnreliableOperations |
                                                IBV_QP_EX_WITH_SEND_WITH_INV |
                                                IBV_QP_EX_WITH_RDMA_READ | kAtomicOperations;

inline constexpr uint32_t kOneSidedOperations = IBV_QP_EX_WITH_RDMA_WRITE |
                                                IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                                                IBV_QP_EX_WITH_RDMA_READ | kAtomicOperations;

// Empty for a type that the device lacks.
constexpr uint32_t operations_of(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_RC:
      return kReliableOperations;
    case IBV_QPT_UC:
      return kUnreliableOperations;
    case IBV_QPT_UD:
      return kDatagramOperations;
    default:
      return 0;
  }
}

enum class Payload : uint8_t { kNone, kElements, kElementsOrInline };

struct SendOperation {
  uint8_t opcode;  // ndv_wqe_opcode
  Payload payload;
};

// Indexed by ibv_wr_opcode.
inline constexpr auto kSendOperations = std::to_array<SendOperation>({
    {NDV_WQE_WRITE, Payload::kElementsOrInline},
    {NDV_WQE_WRITE_IMM, Payload::kElementsOrInline},
    {NDV_WQE_SEND, Payload::kElementsOrInline},
    {NDV_WQE_SEND_IMM, Payload::kElementsOrInline},
    {NDV_WQE_READ, Payload::kElements},
    {NDV_WQE_COMPARE_SWAP, Payload::kElements},
    {NDV_WQE_FETCH_ADD, Payload::kElements},
    {NDV_WQE_LOCAL_INVAL, Payload::kNone},
    {NDV_WQE_BIND, Payload::kNone},
    {NDV_WQE_SEND_INVAL, Payload::kElementsOrInline},
});

// `flags` are ibv_send_flags.
inline void write_control_segment(ndv_wqe_ctrl_seg& control, uint8_t opcode, bool odd_pass,
                                  unsigned flags, uint8_t units) {
  static constexpr auto kFlags = [] {
    std::array<uint8_t, 8> table{};
    for (unsigned i = 0; i < table.size(); ++i) {
      table[i] = (i & IBV_SEND_SIGNALED ? NDV_WQE_SIGNALLED : 0) |
                 (i & IBV_SEND_SOLICITED ? NDV_WQE_SOLICITED : 0);
    }
    return table;
  }();
  control.owner_opcode = odd_pass ? htobe32(opcode | NDV_WQE_OWNER) : htobe32(opcode);
  control.reserved[0] = control.reserved[1] = control.reserved[2] = 0;
  control.fence_size = (flags & IBV_SEND_FENCE ? NDV_WQE_FENCE : 0) | units;
  control.flags = htobe32(kFlags[flags % kFlags.size()]);
  control.imm = 0;
}

inline ndv_wqe_raddr_seg remote_address_segment(uint64_t address, uint32_t key) {
  return {htobe64(address), htobe32(key), 0};
}

// Every entry has room for the fixed segments of its operation. Those that can fail return 0 or an
// errno, and write nothing outside the entry. `verb` is their caller's name for NDV_DEBUG.
class SendEntry {
 public:
  SendEntry() = default;

  // Writes the control segment. `flags` are ibv_send_flags.
  SendEntry(std::byte* memory, uint32_t size, SendOperation operation, bool odd_pass,
            unsigned flags)
      : start_(memory), size_(size), payload_(operation.payload) {
    write_control_segment(control(), operation.opcode, odd_pass, flags, 0);
    extend(sizeof(ndv_wqe_ctrl_seg));
  }

  bool wants_payload() const { return payload_ != Payload::kNone; }

  void set_immediate(__be32 data) { control().imm = data; }
  void set_key_to_invalidate(uint32_t key) { control().imm = htobe32(key); }

  void add_remote_address(uint64_t address, uint32_t key) {
    add(remote_address_segment(address, key));
  }

  void add_atomic(uint64_t swap_or_add, uint64_t compare) {
    add(ndv_wqe_atomic_seg{htobe64(swap_or_add), htobe64(compare)});
  }

  void add_invalidate(uint32_t key) { add(ndv_wqe_inval_seg{0, htobe32(key), {}}); }

  // The destination may be set after the payload has been added.
  void reserve_destination() { extend(sizeof(ndv_wqe_datagram_seg)); }

  void set_destination(uint32_t ah, uint32_t qpn, uint32_t qkey) {
    at<ndv_wqe_datagram_seg>(sizeof(ndv_wqe_ctrl_seg)) = {
        htobe32(ah), {}, htobe32(qpn), htobe32(qkey), {}};
  }

  int add_bind(const char* verb, const ibv_mw* window, uint32_t key, const ibv_mw_bind_info& info) {
    if (!window || (!info.mr && info.length)) {
      return refuse(verb, EINVAL, "a bind needs mw, and mr unless its length is 0");
    }
    const unsigned access = info.mw_access_flags;
    const uint32_t rights = (access & IBV_ACCESS_REMOTE_READ ? NDV_WQE_BIND_REMOTE_READ : 0) |
                            (access & IBV_ACCESS_REMOTE_WRITE ? NDV_WQE_BIND_REMOTE_WRITE : 0) |
                            (access & IBV_ACCESS_REMOTE_ATOMIC ? NDV_WQE_BIND_ATOMIC : 0);
    const uint32_t kind = (access & IBV_ACCESS_ZERO_BASED ? NDV_WQE_BIND_ZERO_BASED : 0) |
                          (window->type == IBV_MW_TYPE_2 ? NDV_WQE_BIND_TYPE_2 : 0);
    // The caller chooses only the low byte of a key. The rest must name this window and no other.
    const uint32_t new_key = (window->rkey & ~0xffU) | (key & 0xffU);
    add(ndv_wqe_bind_seg{htobe32(rights), htobe32(kind), htobe32(new_key),
                         htobe32(info.mr ? info.mr->lkey : 0), htobe64(info.addr),
                         htobe64(info.length)});
    return 0;
  }

  // An entry takes one payload: these elements, or the inline data below.
  int add_elements(const char* verb, std::span<const ibv_sge> elements) {
    if (!wants_payload()) {
      return refuse(verb, EINVAL, "the request takes no more data");
    }
    payload_ = Payload::kNone;
    for (const ibv_sge& element : elements) {
      if (element.length == 0) {
        continue;
      }
      if (used_ == size_) [[unlikely]] {
        return refuse(verb, EINVAL, "%zu elements are too many for this opcode", elements.size());
      }
      // A longer one would read as inline data. The device refuses this length too.
      add(data_segment(element, std::min(element.length, NDV_MAX_SEG_LENGTH)));
    }
    return 0;
  }

  // Takes ibv_sge or ibv_data_buf. `limit` bytes must fit the entry.
  template <class Buffer>
  int add_inline(const char* verb, std::span<const Buffer> buffers, uint32_t limit) {
    if (payload_ != Payload::kElementsOrInline) {
      return refuse(verb, EINVAL, "the request takes no inline data");
    }
    payload_ = Payload::kNone;
    std::byte* data = start_ + used_ + sizeof(ndv_wqe_inline_seg);
    uint32_t total = 0;
    for (const Buffer& buffer : buffers) {
      if (buffer.length > limit - total) [[unlikely]] {
        return refuse(verb, EINVAL, "inline data of at least %llu B is over max_inline_data, %u",
                      static_cast<unsigned long long>(buffer.length) + total, limit);
      }
      if (buffer.length) {
        std::memcpy(data + total, reinterpret_cast<const void*>(buffer.addr), buffer.length);
        total += buffer.length;
      }
    }
    if (total) {
      at<ndv_wqe_inline_seg>(used_).byte_count = htobe32(NDV_WQE_INLINE | total);
      extend((sizeof(ndv_wqe_inline_seg) + total + NDV_WQE_UNIT - 1) & ~(NDV_WQE_UNIT - 1));
    }
    return 0;
  }

 private:
  template <class Segment>
  Segment& at(uint32_t offset) const {
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): it takes a refusal for 0
    return *reinterpret_cast<Segment*>(start_ + offset);
  }

  ndv_wqe_ctrl_seg& control() const { return at<ndv_wqe_ctrl_seg>(0); }

  void extend(uint32_t bytes) {
    used_ += bytes;
    control().fence_size += bytes / NDV_WQE_UNIT;
  }

  template <class Segment>
  void add(const Segment& segment) {
    at<Segment>(used_) = segment;
    extend(sizeof(Segment));
  }

  std::byte* start_ = nullptr;
  uint32_t size_ = 0;
  uint32_t used_ = 0;
  Payload payload_ = Payload::kNone;
};

}  // namespace ndv::provider
