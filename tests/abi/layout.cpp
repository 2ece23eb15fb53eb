// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Pins every ABI structure. These checks are made by the compiler, so that a cross compiler can
// make them too.
#include <cstddef>
#include <type_traits>

#include "abi/commands.h"
#include "abi/doorbell.h"
#include "abi/queue.h"

// A structure has unique representations only if it has no padding.
#define SIZE(type, bytes) \
  static_assert(sizeof(type) == (bytes) && std::has_unique_object_representations_v<type>)
#define FIELD(type, field, offset) static_assert(offsetof(type, field) == (offset))

static_assert(NDV_ABI_VERSION == 5, "review every line below for a new version");

SIZE(ndv_wqe_fast_reg_seg, 48);
SIZE(ndv_wqe_flush_seg, 16);

SIZE(ndv_mapping, 32);
FIELD(ndv_mapping, kind, 0);
FIELD(ndv_mapping, access, 4);
FIELD(ndv_mapping, caching, 4);
FIELD(ndv_mapping, address, 8);
FIELD(ndv_mapping, id, 8);
FIELD(ndv_mapping, length, 16);
FIELD(ndv_mapping, reserved, 24);

SIZE(ndv_mapping_result, 16);
FIELD(ndv_mapping_result, id, 0);
FIELD(ndv_mapping_result, value, 8);

SIZE(ndv_context_request, 72);
FIELD(ndv_context_request, abi_version, 0);
FIELD(ndv_context_request, reserved, 4);
FIELD(ndv_context_request, mappings, 8);

SIZE(ndv_context_response, 56);
FIELD(ndv_context_response, abi_version, 0);
FIELD(ndv_context_response, blueflame_size, 4);
FIELD(ndv_context_response, direct_calls, 8);
FIELD(ndv_context_response, direct_context, 16);
FIELD(ndv_context_response, results, 24);

SIZE(ndv_cq_request, 104);
FIELD(ndv_cq_request, entry_size, 0);
FIELD(ndv_cq_request, reserved, 4);
FIELD(ndv_cq_request, mappings, 8);

SIZE(ndv_cq_response, 48);
FIELD(ndv_cq_response, results, 0);

SIZE(ndv_resize_request, 64);
FIELD(ndv_resize_request, mappings, 0);

SIZE(ndv_resize_response, 40);
FIELD(ndv_resize_response, results, 0);
FIELD(ndv_resize_response, producer, 32);
FIELD(ndv_resize_response, reserved, 36);

SIZE(ndv_qp_request, 96);
FIELD(ndv_qp_request, mappings, 0);

SIZE(ndv_qp_response, 56);
FIELD(ndv_qp_response, results, 0);
FIELD(ndv_qp_response, doorbell_bit, 48);
FIELD(ndv_qp_response, reserved, 52);

SIZE(ndv_srq_request, 64);
FIELD(ndv_srq_request, mappings, 0);

SIZE(ndv_srq_response, 32);
FIELD(ndv_srq_response, results, 0);

SIZE(ndv_ah_response, 8);
FIELD(ndv_ah_response, number, 0);
FIELD(ndv_ah_response, reserved, 4);

SIZE(ndv_uar, 192);
FIELD(ndv_uar, state, 0);
FIELD(ndv_uar, busy, 64);

SIZE(ndv_producer_record, 4);
FIELD(ndv_producer_record, posted, 0);

SIZE(ndv_recv_record, 8);
FIELD(ndv_recv_record, posted, 0);
FIELD(ndv_recv_record, wants_doorbell, 4);

SIZE(ndv_cq_record, 8);
FIELD(ndv_cq_record, consumed, 0);
FIELD(ndv_cq_record, arm, 4);

SIZE(ndv_arm_sequence, 4);
FIELD(ndv_arm_sequence, events, 0);

SIZE(ndv_wqe_ctrl_seg, 16);
FIELD(ndv_wqe_ctrl_seg, owner_opcode, 0);
FIELD(ndv_wqe_ctrl_seg, fence_size, 7);
FIELD(ndv_wqe_ctrl_seg, flags, 8);
FIELD(ndv_wqe_ctrl_seg, imm, 12);

SIZE(ndv_wqe_raddr_seg, 16);
FIELD(ndv_wqe_raddr_seg, raddr, 0);
FIELD(ndv_wqe_raddr_seg, rkey, 8);

SIZE(ndv_wqe_atomic_seg, 16);
FIELD(ndv_wqe_atomic_seg, swap_add, 0);
FIELD(ndv_wqe_atomic_seg, compare, 8);

SIZE(ndv_wqe_datagram_seg, 48);
FIELD(ndv_wqe_datagram_seg, ah, 0);
FIELD(ndv_wqe_datagram_seg, dqpn, 32);
FIELD(ndv_wqe_datagram_seg, qkey, 36);

SIZE(ndv_wqe_data_seg, 16);
FIELD(ndv_wqe_data_seg, byte_count, 0);
FIELD(ndv_wqe_data_seg, lkey, 4);
FIELD(ndv_wqe_data_seg, addr, 8);

SIZE(ndv_wqe_inline_seg, 4);
FIELD(ndv_wqe_inline_seg, byte_count, 0);

SIZE(ndv_wqe_bind_seg, 32);
FIELD(ndv_wqe_bind_seg, flags1, 0);
FIELD(ndv_wqe_bind_seg, flags2, 4);
FIELD(ndv_wqe_bind_seg, new_rkey, 8);
FIELD(ndv_wqe_bind_seg, lkey, 12);
FIELD(ndv_wqe_bind_seg, addr, 16);
FIELD(ndv_wqe_bind_seg, length, 24);

SIZE(ndv_wqe_inval_seg, 32);
FIELD(ndv_wqe_inval_seg, key, 8);

SIZE(ndv_wqe_srq_next_seg, 16);
FIELD(ndv_wqe_srq_next_seg, next_wqe_index, 2);

SIZE(ndv_cqe, 32);
FIELD(ndv_cqe, my_qpn, 0);
FIELD(ndv_cqe, imm_inval, 4);
FIELD(ndv_cqe, g_mlpath_rqpn, 8);
FIELD(ndv_cqe, sl_vid, 12);
FIELD(ndv_cqe, rlid, 14);
FIELD(ndv_cqe, status, 16);
FIELD(ndv_cqe, byte_cnt, 20);
FIELD(ndv_cqe, wqe_index, 24);
FIELD(ndv_cqe, vendor_err, 26);
FIELD(ndv_cqe, syndrome, 27);
FIELD(ndv_cqe, owner_sr_opcode, 31);

SIZE(ndv_timed_cqe, 64);
FIELD(ndv_timed_cqe, timestamp, 0);
FIELD(ndv_timed_cqe, cqe, 32);

#undef SIZE
#undef FIELD
