// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The ibv_wr_*() calls. They cannot fail one by one, so the first error waits for
// ibv_wr_complete().
#include "providers/ndverbs/qp.hpp"

namespace ndv::provider {
namespace {

constexpr const char* kBuilders = "ibv_wr_*";

int check_destination(const Qp& qp) {
  return qp.batch.lacks_destination
             ? refuse("ibv_wr_set_ud_addr", EINVAL, "a request lacks this call")
             : 0;
}

// Runs `step` unless the batch has failed, and keeps its error.
template <class Step>
void continue_batch(ibv_qp_ex* extended, Step step) {
  Qp& qp = Qp::from(extended);
  if (!qp.batch.error) {
    qp.batch.error = step(qp);
  }
}

// Begins the next request, and returns its entry unless the batch has failed.
template <class Opcode>
SendEntry* build(ibv_qp_ex* extended, Opcode opcode) {
  continue_batch(extended, [&](Qp& qp) {
    if (const int error = check_destination(qp)) {
      return error;
    }
    if (const int error = qp.begin_send(kBuilders, opcode, extended->wr_flags, qp.batch.entry)) {
      return error;
    }
    qp.send.push(extended->wr_id);
    qp.batch.lacks_destination = qp.is_datagram();
    return 0;
  });
  SendBatch& batch = Qp::from(extended).batch;
  return batch.error ? nullptr : &batch.entry;
}

template <class Opcode>
SendEntry* build_remote(ibv_qp_ex* qp, Opcode opcode, uint32_t key, uint64_t address) {
  SendEntry* entry = build(qp, opcode);
  if (entry) {
    entry->add_remote_address(address, key);
  }
  return entry;
}

void wr_start(ibv_qp_ex* extended) {
  Qp& qp = Qp::from(extended);
  qp.send_lock.lock();
  qp.batch = {{}, qp.send.head(), qp.check_state("ibv_wr_start", IBV_QPS_RTS), false};
}

void wr_abort(ibv_qp_ex* extended) {
  Qp& qp = Qp::from(extended);
  qp.send.rewind(qp.batch.first);
  qp.send_lock.unlock();
}

int wr_complete(ibv_qp_ex* extended) {
  continue_batch(extended, check_destination);
  continue_batch(extended, [](Qp& qp) { return qp.doorbell().planned_error("ibv_wr_complete"); });
  Qp& qp = Qp::from(extended);
  const int error = qp.batch.error;
  if (error) {
    wr_abort(extended);
  } else {
    qp.finish_sends(qp.batch.first);
  }
  return error;
}

void wr_send(ibv_qp_ex* qp) {
  build(qp, IBV_WR_SEND);
}

void wr_send_imm(ibv_qp_ex* qp, __be32 data) {
  if (SendEntry* entry = build(qp, IBV_WR_SEND_WITH_IMM)) {
    entry->set_immediate(data);
  }
}

void wr_send_inv(ibv_qp_ex* qp, uint32_t key) {
  if (SendEntry* entry = build(qp, IBV_WR_SEND_WITH_INV)) {
    entry->set_key_to_invalidate(key);
  }
}

void wr_rdma_read(ibv_qp_ex* qp, uint32_t key, uint64_t address) {
  build_remote(qp, IBV_WR_RDMA_READ, key, address);
}

void wr_rdma_write(ibv_qp_ex* qp, uint32_t key, uint64_t address) {
  build_remote(qp, IBV_WR_RDMA_WRITE, key, address);
}

void wr_rdma_write_imm(ibv_qp_ex* qp, uint32_t key, uint64_t address, __be32 data) {
  if (SendEntry* entry = build_remote(qp, IBV_WR_RDMA_WRITE_WITH_IMM, key, address)) {
    entry->set_immediate(data);
  }
}

void wr_atomic_cmp_swp(ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t compare,
                       uint64_t swap) {
  if (SendEntry* entry = build_remote(qp, IBV_WR_ATOMIC_CMP_AND_SWP, key, address)) {
    entry->add_atomic(swap, compare);
  }
}

void wr_atomic_fetch_add(ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t add) {
  if (SendEntry* entry = build_remote(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, key, address)) {
    entry->add_atomic(add, 0);
  }
}

// These two are for RC alone, and ibv_post_send() has no form for them.
SendEntry* build_newer(ibv_qp_ex* extended, const char* verb, ndv_wqe_opcode opcode, uint32_t key,
                       uint64_t address) {
  continue_batch(extended, [&](Qp& qp) {
    return qp.verbs().qp_type == IBV_QPT_RC ? 0 : refuse(verb, EINVAL, "only an RC QP takes it");
  });
  return build_remote(extended, ndv_send_operation{static_cast<uint8_t>(opcode), NDV_NO_PAYLOAD},
                      key, address);
}

void wr_atomic_write(ibv_qp_ex* qp, uint32_t key, uint64_t address, const void* bytes) {
  if (SendEntry* entry =
          build_newer(qp, "ibv_wr_atomic_write", NDV_WQE_ATOMIC_WRITE, key, address)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof(word));
    entry->add_atomic(word, 0);
  }
}

// A flush of the whole region has no use for its length.
void wr_flush(ibv_qp_ex* qp, uint32_t key, uint64_t address, size_t length, uint8_t type,
              uint8_t level) {
  constexpr const char* kVerb = "ibv_wr_flush";
  continue_batch(qp, [&](Qp&) {
    if (type == 0 || type & ~(NDV_FLUSH_GLOBAL | NDV_FLUSH_PERSISTENT) || level > 1) {
      return refuse(kVerb, EINVAL, "type %#x or level %u is unknown", type, level);
    }
    return level == 0 && length > UINT32_MAX
               ? refuse(kVerb, EINVAL, "len %zu is over 32 bits", length)
               : 0;
  });
  if (SendEntry* entry = build_newer(qp, kVerb, NDV_WQE_FLUSH, key, address)) {
    entry->add_flush(type | (level ? NDV_FLUSH_WHOLE_REGION : 0), level ? 0 : length);
  }
}

void set_newer_functions(ibv_qp_ex& qp) {
  const verbs_operation functions[] = {reinterpret_cast<verbs_operation>(wr_atomic_write),
                                       reinterpret_cast<verbs_operation>(wr_flush)};
  constexpr size_t kFirst = offsetof(ibv_qp_ex, wr_abort) + sizeof(verbs_operation);
  std::memcpy(reinterpret_cast<std::byte*>(&qp) + kFirst, static_cast<const void*>(functions),
              qp_mask_offset(loaded_release()) - kFirst);
}

void wr_local_inv(ibv_qp_ex* qp, uint32_t key) {
  if (SendEntry* entry = build(qp, IBV_WR_LOCAL_INV)) {
    entry->add_invalidate(key);
  }
}

void wr_bind_mw(ibv_qp_ex* extended, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* info) {
  build(extended, IBV_WR_BIND_MW);
  continue_batch(extended, [&](Qp& qp) {
    return qp.batch.entry.add_bind("ibv_wr_bind_mw", window, key, *info);
  });
}

void wr_set_ud_addr(ibv_qp_ex* extended, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
  continue_batch(extended, [&](Qp& qp) {
    if (qp.send.head() == qp.batch.first) {
      return refuse("ibv_wr_set_ud_addr", EINVAL, "no request has been begun");
    }
    qp.batch.lacks_destination = false;
    return qp.set_destination("ibv_wr_set_ud_addr", qp.batch.entry, ah, qpn, qkey);
  });
}

void wr_set_sge_list(ibv_qp_ex* extended, size_t count, const ibv_sge* elements) {
  continue_batch(extended, [&](Qp& qp) {
    return count > qp.max_send_sge
               ? refuse("ibv_wr_set_sge_list", EINVAL,
                        "num_sge %zu is over the queue's limit of %u", count, qp.max_send_sge)
               : qp.batch.entry.add_elements("ibv_wr_set_sge", {elements, count});
  });
}

void wr_set_sge(ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
  const ibv_sge element{address, length, key};
  wr_set_sge_list(qp, 1, &element);
}

void wr_set_inline_data_list(ibv_qp_ex* extended, size_t count, const ibv_data_buf* buffers) {
  continue_batch(extended, [&](Qp& qp) {
    return qp.batch.entry.add_inline("ibv_wr_set_inline_data", std::span(buffers, count),
                                     qp.max_inline_data);
  });
}

void wr_set_inline_data(ibv_qp_ex* qp, void* address, size_t length) {
  const ibv_data_buf buffer{address, length};
  wr_set_inline_data_list(qp, 1, &buffer);
}

}  // namespace

void set_post_functions(ibv_qp_ex& qp) {
  qp.wr_start = wr_start;
  qp.wr_complete = wr_complete;
  qp.wr_abort = wr_abort;
  qp.wr_send = wr_send;
  qp.wr_send_imm = wr_send_imm;
  qp.wr_send_inv = wr_send_inv;
  qp.wr_rdma_read = wr_rdma_read;
  qp.wr_rdma_write = wr_rdma_write;
  qp.wr_rdma_write_imm = wr_rdma_write_imm;
  qp.wr_atomic_cmp_swp = wr_atomic_cmp_swp;
  qp.wr_atomic_fetch_add = wr_atomic_fetch_add;
  qp.wr_local_inv = wr_local_inv;
  qp.wr_bind_mw = wr_bind_mw;
  qp.wr_set_ud_addr = wr_set_ud_addr;
  qp.wr_set_sge = wr_set_sge;
  qp.wr_set_sge_list = wr_set_sge_list;
  qp.wr_set_inline_data = wr_set_inline_data;
  qp.wr_set_inline_data_list = wr_set_inline_data_list;
  set_newer_functions(qp);
}

}  // namespace ndv::provider
