// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Completes the requests that a removed device has left behind. The device marks itself as removed
// only once it writes no more, so the provider can take its place as the producer.
#include "providers/ndverbs/cq.hpp"
#include "providers/ndverbs/qp.hpp"

namespace ndv::provider {

// An unsignalled request that had succeeded is flushed too, since nothing says that it did.
[[gnu::noinline]] void flush_after_removal(Cq& cq) {
  const std::lock_guard table_guard(cq.owner->qps_mutex);
  const std::lock_guard guard(cq.lock);
  if (cq.ring.front()) {
    return;
  }
  uint32_t written = 0;
  const auto flush = [&](const Qp& qp, const WorkQueue& queue, const __be32& posted, uint8_t kind) {
    ndv_cqe entry{};
    entry.my_qpn = htobe32(qp.verbs().qp_num);
    entry.syndrome = NDV_WR_FLUSH_ERR;
    entry.owner_sr_opcode = NDV_CQE_ERROR | kind;
    for (uint32_t count = queue.tail(); count != be32toh(load_acquire(posted));
         ++count, ++written) {
      entry.wqe_index = htobe16(count);
      if (!cq.ring.produce(written, entry)) {
        return;
      }
    }
  };
  cq.owner->qps.for_each([&](const Qp& qp) {
    if (&Cq::from(qp.verbs().send_cq) == &cq) {
      flush(qp, qp.send, qp.send_record->posted, NDV_CQE_IS_SEND);
    }
    if (&Cq::from(qp.verbs().recv_cq) == &cq && !qp.shared_receives) {
      flush(qp, qp.receive, qp.receive_record->posted, 0);
    }
  });
}

}  // namespace ndv::provider
