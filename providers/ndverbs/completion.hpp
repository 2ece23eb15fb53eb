// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Turns a completion entry into a work completion.
#pragma once

#include <infiniband/verbs.h>

#include <array>

#include "providers/ndverbs/completion_ring.hpp"

namespace ndv::provider {

constexpr ibv_wc_status status_of(uint8_t syndrome) {
  switch (syndrome) {
    case NDV_LOCAL_LENGTH_ERR:
      return IBV_WC_LOC_LEN_ERR;
    case NDV_LOCAL_QP_OP_ERR:
      return IBV_WC_LOC_QP_OP_ERR;
    case NDV_LOCAL_PROT_ERR:
      return IBV_WC_LOC_PROT_ERR;
    case NDV_WR_FLUSH_ERR:
      return IBV_WC_WR_FLUSH_ERR;
    case NDV_MW_BIND_ERR:
      return IBV_WC_MW_BIND_ERR;
    case NDV_BAD_RESP_ERR:
      return IBV_WC_BAD_RESP_ERR;
    case NDV_LOCAL_ACCESS_ERR:
      return IBV_WC_LOC_ACCESS_ERR;
    case NDV_REMOTE_INVAL_REQ_ERR:
      return IBV_WC_REM_INV_REQ_ERR;
    case NDV_REMOTE_ACCESS_ERR:
      return IBV_WC_REM_ACCESS_ERR;
    case NDV_REMOTE_OP_ERR:
      return IBV_WC_REM_OP_ERR;
    case NDV_RETRY_EXC_ERR:
      return IBV_WC_RETRY_EXC_ERR;
    case NDV_RNR_RETRY_EXC_ERR:
      return IBV_WC_RNR_RETRY_EXC_ERR;
    default:
      return IBV_WC_GENERAL_ERR;
  }
}

constexpr ibv_wc_opcode send_opcode_of(uint8_t opcode) {
  switch (opcode) {
    case NDV_WQE_WRITE:
    case NDV_WQE_WRITE_IMM:
      return IBV_WC_RDMA_WRITE;
    case NDV_WQE_READ:
      return IBV_WC_RDMA_READ;
    case NDV_WQE_COMPARE_SWAP:
      return IBV_WC_COMP_SWAP;
    case NDV_WQE_FETCH_ADD:
      return IBV_WC_FETCH_ADD;
    case NDV_WQE_BIND:
      return IBV_WC_BIND_MW;
    case NDV_WQE_LOCAL_INVAL:
      return IBV_WC_LOCAL_INV;
    default:
      return IBV_WC_SEND;
  }
}

inline void decode_send(uint8_t opcode, ibv_wc& wc) {
  static constexpr auto kOpcodes = [] {
    std::array<uint8_t, NDV_CQE_OPCODE_MASK + 1> table{};
    for (size_t i = 0; i < table.size(); ++i) {
      table[i] = send_opcode_of(i);
    }
    return table;
  }();
  if (opcode == NDV_WQE_SEND) {
    wc.opcode = IBV_WC_SEND;
    return;
  }
  wc.opcode = static_cast<ibv_wc_opcode>(kOpcodes[opcode]);
  if (opcode == NDV_WQE_SEND_IMM || opcode == NDV_WQE_WRITE_IMM) {
    wc.wc_flags = IBV_WC_WITH_IMM;
  } else if (opcode == NDV_WQE_COMPARE_SWAP || opcode == NDV_WQE_FETCH_ADD) {
    wc.byte_len = sizeof(uint64_t);
  }
}

inline void decode_receive(const ndv_cqe& entry, uint8_t opcode, ibv_wc& wc) {
  const uint32_t source = be32toh(entry.g_mlpath_rqpn);
  wc.opcode = IBV_WC_RECV;
  wc.src_qp = source & NDV_QPN_MASK;
  // A connected QP on Ethernet has none of these.
  if (entry.sl_vid || entry.rlid || source & NDV_CQE_GRH) [[unlikely]] {
    wc.slid = be16toh(entry.rlid);
    wc.sl = be16toh(entry.sl_vid) >> NDV_CQE_SL_SHIFT;
    wc.wc_flags = source & NDV_CQE_GRH ? IBV_WC_GRH : 0;
  }
  if (opcode == NDV_CQE_RECV_SEND) {
    return;
  }
  if (opcode == NDV_CQE_RECV_SEND_INVAL) {
    wc.wc_flags |= IBV_WC_WITH_INV;
    wc.invalidated_rkey = be32toh(entry.imm_inval);
    return;
  }
  wc.opcode = opcode == NDV_CQE_RECV_WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
  wc.wc_flags |= IBV_WC_WITH_IMM;
  wc.imm_data = entry.imm_inval;
}

// Sets every field but wr_id, which the entry does not hold.
inline void decode_completion(const ndv_cqe& entry, ibv_wc& wc) {
  const uint8_t opcode = entry.owner_sr_opcode & NDV_CQE_OPCODE_MASK;
  const bool is_send = entry.owner_sr_opcode & NDV_CQE_IS_SEND;
  const uint32_t qpn = qpn_of(entry);
  wc = {};
  wc.qp_num = qpn;
  if (opcode == NDV_CQE_ERROR) [[unlikely]] {
    wc.status = status_of(entry.syndrome);
    wc.vendor_err = entry.vendor_err;
    wc.opcode = is_send ? IBV_WC_SEND : IBV_WC_RECV;
    return;
  }
  wc.byte_len = be32toh(entry.byte_cnt);
  if (is_send) {
    decode_send(opcode, wc);
  } else {
    decode_receive(entry, opcode, wc);
  }
}

}  // namespace ndv::provider
