// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Writes the segments of a send entry, for ibv_post_send() and for the ibv_wr_*() calls.
#pragma once

#include <cerrno>
#include <span>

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

// Every entry has room for the fixed segments of its operation. Those that can fail return 0 or an
// errno, and write nothing outside the entry. `verb` is their caller's name for NDV_DEBUG.
class SendEntry {
 public:
  SendEntry() = default;

  // Writes the control segment. `flags` are ibv_send_flags.
  SendEntry(std::byte* memory, uint32_t size, ndv_send_operation operation, bool odd_pass,
            unsigned flags)
      : writer_(ndv_send_begin(memory, size, operation.opcode, odd_pass, flags)),
        payload_(operation.payload) {}

  bool wants_payload() const { return payload_ != NDV_NO_PAYLOAD; }

  void set_immediate(__be32 data) const { writer_.control->imm = data; }
  void set_key_to_invalidate(uint32_t key) { ndv_send_set_key_to_invalidate(&writer_, key); }

  void add_remote_address(uint64_t address, uint32_t key) {
    ndv_send_add_remote(&writer_, address, key);
  }

  void add_atomic(uint64_t swap_or_add, uint64_t compare) {
    ndv_send_add_atomic(&writer_, swap_or_add, compare);
  }

  void add_flush(uint32_t flags, uint32_t length) { ndv_send_add_flush(&writer_, flags, length); }
  void add_invalidate(uint32_t key) { ndv_send_add_invalidate(&writer_, key); }
  void reserve_destination() { ndv_send_add_datagram(&writer_); }

  void set_destination(uint32_t ah, uint32_t qpn, uint32_t qkey) {
    ndv_send_set_destination(&writer_, ah, qpn, qkey);
  }

  int add_bind(const char* verb, const ibv_mw* window, uint32_t key, const ibv_mw_bind_info& info) {
    if (!window || (!info.mr && info.length)) {
      return refuse(verb, EINVAL, "a bind needs mw, and mr unless its length is 0");
    }
    // The caller chooses only the low byte of a key. The rest must name this window and no other.
    const ndv_grant grant{(window->rkey & ~0xffU) | (key & 0xffU), info.mw_access_flags, info.addr,
                          info.length};
    ndv_send_add_bind(&writer_, &grant, window->type == IBV_MW_TYPE_2, info.mr ? info.mr->lkey : 0);
    return 0;
  }

  // An entry takes one payload: these elements, or the inline data below.
  int add_elements(const char* verb, std::span<const ibv_sge> elements) {
    if (!wants_payload()) {
      return refuse(verb, EINVAL, "the request takes no more data");
    }
    payload_ = NDV_NO_PAYLOAD;
    if (!ndv_send_add_elements(&writer_, as_elements(elements.data()), elements.size()))
        [[unlikely]] {
      return refuse(verb, EINVAL, "%zu elements are too many for this opcode", elements.size());
    }
    return 0;
  }

  // Takes ibv_sge or ibv_data_buf. `limit` bytes must fit the entry.
  template <class Buffer>
  int add_inline(const char* verb, std::span<const Buffer> buffers, uint32_t limit) {
    if (payload_ != NDV_ELEMENTS_OR_INLINE) {
      return refuse(verb, EINVAL, "the request takes no inline data");
    }
    payload_ = NDV_NO_PAYLOAD;
    ndv_inline_data data{limit, 0};
    for (const Buffer& buffer : buffers) {
      if (!ndv_send_gather(&writer_, &data, address_in(buffer), buffer.length)) [[unlikely]] {
        return refuse(verb, EINVAL, "inline data of at least %llu B is over max_inline_data, %u",
                      static_cast<unsigned long long>(buffer.length) + data.length, limit);
      }
    }
    ndv_send_add_inline(&writer_, data);
    return 0;
  }

 private:
  static uint64_t address_in(const ibv_sge& element) { return element.addr; }
  static uint64_t address_in(const ibv_data_buf& buffer) {
    return reinterpret_cast<uintptr_t>(buffer.addr);
  }

  ndv_send_writer writer_{};
  uint8_t payload_ = NDV_NO_PAYLOAD;
};

}  // namespace ndv::provider
