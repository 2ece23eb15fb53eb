// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Holds the queue entries against the ConnectX-3 layout that libmlx4 publishes.
#include <infiniband/mlx4dv.h>

#include <cstddef>
#include <cstdint>

#include "abi/doorbell.h"
#include "abi/queue.h"
#include "tests/support/catch.hpp"

#define SAME_FIELD(ours, our_field, theirs, their_field)                  \
  STATIC_REQUIRE(sizeof(ours) == sizeof(theirs));                         \
  STATIC_REQUIRE(sizeof(ours::our_field) == sizeof(theirs::their_field)); \
  STATIC_REQUIRE(offsetof(ours, our_field) == offsetof(theirs, their_field))
#define SAME_SEGMENT_FIELD(segment, field) \
  SAME_FIELD(ndv_wqe_##segment##_seg, field, mlx4_wqe_##segment##_seg, field)
#define SAME_VALUE(ours, theirs) \
  STATIC_REQUIRE(static_cast<uint32_t>(ours) == static_cast<uint32_t>(theirs))

TEST_CASE("segments have the ConnectX-3 layout") {
  SAME_SEGMENT_FIELD(ctrl, owner_opcode);
  SAME_SEGMENT_FIELD(ctrl, fence_size);
  SAME_SEGMENT_FIELD(ctrl, imm);
  SAME_SEGMENT_FIELD(raddr, raddr);
  SAME_SEGMENT_FIELD(raddr, rkey);
  SAME_SEGMENT_FIELD(atomic, swap_add);
  SAME_SEGMENT_FIELD(atomic, compare);
  SAME_SEGMENT_FIELD(datagram, dqpn);
  SAME_SEGMENT_FIELD(datagram, qkey);
  SAME_SEGMENT_FIELD(data, byte_count);
  SAME_SEGMENT_FIELD(data, lkey);
  SAME_SEGMENT_FIELD(data, addr);
  SAME_SEGMENT_FIELD(inline, byte_count);
  SAME_SEGMENT_FIELD(bind, flags1);
  SAME_SEGMENT_FIELD(bind, flags2);
  SAME_SEGMENT_FIELD(bind, new_rkey);
  SAME_SEGMENT_FIELD(bind, lkey);
  SAME_SEGMENT_FIELD(bind, addr);
  SAME_SEGMENT_FIELD(bind, length);
  SAME_SEGMENT_FIELD(srq_next, next_wqe_index);
  SAME_FIELD(ndv_wqe_ctrl_seg, flags, mlx4_wqe_ctrl_seg, srcrb_flags);
  SAME_FIELD(ndv_wqe_inval_seg, key, mlx4_wqe_local_inval_seg, mem_key);
}

TEST_CASE("completions have the ConnectX-3 layout") {
  SAME_FIELD(ndv_cqe, my_qpn, mlx4_cqe, vlan_my_qpn);
  SAME_FIELD(ndv_cqe, imm_inval, mlx4_cqe, immed_rss_invalid);
  SAME_FIELD(ndv_cqe, g_mlpath_rqpn, mlx4_cqe, g_mlpath_rqpn);
  SAME_FIELD(ndv_cqe, sl_vid, mlx4_cqe, sl_vid);
  SAME_FIELD(ndv_cqe, rlid, mlx4_cqe, rlid);
  SAME_FIELD(ndv_cqe, status, mlx4_cqe, status);
  SAME_FIELD(ndv_cqe, byte_cnt, mlx4_cqe, byte_cnt);
  SAME_FIELD(ndv_cqe, wqe_index, mlx4_cqe, wqe_index);
  SAME_FIELD(ndv_cqe, owner_sr_opcode, mlx4_cqe, owner_sr_opcode);
  SAME_FIELD(ndv_cqe, vendor_err, mlx4_err_cqe, vendor_err);
  SAME_FIELD(ndv_cqe, syndrome, mlx4_err_cqe, syndrome);
}

TEST_CASE("opcodes have the ConnectX-3 values") {
  SAME_VALUE(NDV_WQE_SEND_INVAL, MLX4_OPCODE_SEND_INVAL);
  SAME_VALUE(NDV_WQE_WRITE, MLX4_OPCODE_RDMA_WRITE);
  SAME_VALUE(NDV_WQE_WRITE_IMM, MLX4_OPCODE_RDMA_WRITE_IMM);
  SAME_VALUE(NDV_WQE_SEND, MLX4_OPCODE_SEND);
  SAME_VALUE(NDV_WQE_SEND_IMM, MLX4_OPCODE_SEND_IMM);
  SAME_VALUE(NDV_WQE_READ, MLX4_OPCODE_RDMA_READ);
  SAME_VALUE(NDV_WQE_COMPARE_SWAP, MLX4_OPCODE_ATOMIC_CS);
  SAME_VALUE(NDV_WQE_FETCH_ADD, MLX4_OPCODE_ATOMIC_FA);
  SAME_VALUE(NDV_WQE_BIND, MLX4_OPCODE_BIND_MW);
  SAME_VALUE(NDV_WQE_FAST_REG, MLX4_OPCODE_FMR);
  SAME_VALUE(NDV_WQE_LOCAL_INVAL, MLX4_OPCODE_LOCAL_INVAL);
  SAME_VALUE(NDV_CQE_RECV_WRITE_IMM, MLX4_RECV_OPCODE_RDMA_WRITE_IMM);
  SAME_VALUE(NDV_CQE_RECV_SEND, MLX4_RECV_OPCODE_SEND);
  SAME_VALUE(NDV_CQE_RECV_SEND_IMM, MLX4_RECV_OPCODE_SEND_IMM);
  SAME_VALUE(NDV_CQE_RECV_SEND_INVAL, MLX4_RECV_OPCODE_SEND_INVAL);
  SAME_VALUE(NDV_CQE_ERROR, MLX4_CQE_OPCODE_ERROR);
}

TEST_CASE("syndromes have the ConnectX-3 values") {
  SAME_VALUE(NDV_LOCAL_LENGTH_ERR, MLX4_CQE_SYNDROME_LOCAL_LENGTH_ERR);
  SAME_VALUE(NDV_LOCAL_QP_OP_ERR, MLX4_CQE_SYNDROME_LOCAL_QP_OP_ERR);
  SAME_VALUE(NDV_LOCAL_PROT_ERR, MLX4_CQE_SYNDROME_LOCAL_PROT_ERR);
  SAME_VALUE(NDV_WR_FLUSH_ERR, MLX4_CQE_SYNDROME_WR_FLUSH_ERR);
  SAME_VALUE(NDV_MW_BIND_ERR, MLX4_CQE_SYNDROME_MW_BIND_ERR);
  SAME_VALUE(NDV_BAD_RESP_ERR, MLX4_CQE_SYNDROME_BAD_RESP_ERR);
  SAME_VALUE(NDV_LOCAL_ACCESS_ERR, MLX4_CQE_SYNDROME_LOCAL_ACCESS_ERR);
  SAME_VALUE(NDV_REMOTE_INVAL_REQ_ERR, MLX4_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
  SAME_VALUE(NDV_REMOTE_ACCESS_ERR, MLX4_CQE_SYNDROME_REMOTE_ACCESS_ERR);
  SAME_VALUE(NDV_REMOTE_OP_ERR, MLX4_CQE_SYNDROME_REMOTE_OP_ERR);
  SAME_VALUE(NDV_RETRY_EXC_ERR, MLX4_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
  SAME_VALUE(NDV_RNR_RETRY_EXC_ERR, MLX4_CQE_SYNDROME_RNR_RETRY_EXC_ERR);
}

TEST_CASE("flags have the ConnectX-3 values") {
  SAME_VALUE(NDV_WQE_FENCE, MLX4_WQE_CTRL_FENCE);
  SAME_VALUE(NDV_WQE_SOLICITED, MLX4_WQE_CTRL_SOLICIT);
  SAME_VALUE(NDV_WQE_SIGNALLED, MLX4_WQE_CTRL_CQ_UPDATE);
  SAME_VALUE(NDV_WQE_BIND_REMOTE_READ, MLX4_WQE_MW_REMOTE_READ);
  SAME_VALUE(NDV_WQE_BIND_REMOTE_WRITE, MLX4_WQE_MW_REMOTE_WRITE);
  SAME_VALUE(NDV_WQE_BIND_ATOMIC, MLX4_WQE_MW_ATOMIC);
  SAME_VALUE(NDV_WQE_BIND_ZERO_BASED, MLX4_WQE_BIND_ZERO_BASED);
  SAME_VALUE(NDV_WQE_BIND_TYPE_2, MLX4_WQE_BIND_TYPE_2);
  SAME_VALUE(NDV_WQE_INLINE, MLX4_INLINE_SEG);
  SAME_VALUE(NDV_END_OF_LIST_KEY, MLX4_INVALID_LKEY);
  SAME_VALUE(NDV_CQE_OWNER, MLX4_CQE_OWNER_MASK);
  SAME_VALUE(NDV_CQE_IS_SEND, MLX4_CQE_IS_SEND_MASK);
  SAME_VALUE(NDV_CQE_OPCODE_MASK, MLX4_CQE_OPCODE_MASK);
  SAME_VALUE(NDV_QPN_MASK, MLX4_CQE_QPN_MASK);
  SAME_VALUE(NDV_CQ_ARM_SOLICITED, MLX4_CQ_DB_REQ_NOT_SOL);
  SAME_VALUE(NDV_CQ_ARM_NEXT, MLX4_CQ_DB_REQ_NOT);
}
