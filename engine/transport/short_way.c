// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/short_way.h"

#include "engine/transport/tap.h"

/* The address of @length bytes, at least one, that a key allows; or NULL. */
static u8 *reach(struct ndv_qp *qp, enum ndv_key_use use, u32 key, u32 access, u64 address,
		 u32 length)
{
	const struct ndv_mr *mr = qp->key_cache.regions[use];

	if (ndv_unlikely(mr->key.value != key)) {
		if (!ndv_key_cache_fill(qp, use, key))
			return NULL;
		mr = qp->key_cache.regions[use];
	}
	if (ndv_unlikely(!ndv_key_covers(&mr->key, access, address, length)))
		return NULL;
	return ndv_memory_map(&mr->memory, address - mr->key.iova);
}

/* Likewise for a data segment, which may lie in a ring. Each of its fields is read once. */
static u8 *reach_segment(struct ndv_qp *qp, enum ndv_key_use use,
			 const struct ndv_wqe_data_seg *seg, u32 access, u32 length)
{
	return reach(qp, use, ndv_from_be32(ndv_load(&seg->lkey)), access,
		     ndv_from_be64(ndv_load(&seg->addr)), length);
}

static u32 length_of(const struct ndv_wqe_data_seg *seg)
{
	return ndv_from_be32(ndv_load(&seg->byte_count));
}

static bool is_one_packet(const struct ndv_qp *qp, u32 length)
{
	return !((length - 1) >> qp->mtu_shift);
}

/* Requester */

enum short_step {
	SHORT_SENT,
	SHORT_WAITS, /* for room in the link, or for a request to complete */
	SHORT_GIVES_UP,
};

/* The payload that starts at @seg, in an entry of @size units of which @lead come before it. */
static void *find_payload(struct ndv_qp *qp, struct ndv_wqe_data_seg *seg, u8 op, u32 lead,
			  u32 size, u32 *length)
{
	const u32 header = sizeof(struct ndv_wqe_inline_seg);

	*length = length_of(seg);
	if (is_one_packet(qp, *length) && size == lead + 1)
		return reach_segment(qp, NDV_KEY_FOR_SEND, seg,
				     op == NDV_FRAME_READ ? NDV_ACCESS_LOCAL_WRITE : 0, *length);
	*length ^= NDV_WQE_INLINE;
	if (op == NDV_FRAME_READ || !is_one_packet(qp, *length) || !ndv_send_entry_holds(qp, size) ||
	    lead * NDV_WQE_UNIT + header + *length > size * NDV_WQE_UNIT)
		return NULL;
	return (u8 *)seg + header;
}

static void take_off(struct ndv_qp *qp, u8 opcode, u8 op, u32 length, bool signalled)
{
	struct ndv_requester *req = &qp->requester;
	const u32 count = req->next;
	const u32 psn = req->psn;

	*ndv_flight_of(qp, count) =
		(struct ndv_flight){ psn, psn + 1, length, opcode, op, signalled };
	req->next = count + 1;
	req->started = count + 1;
	req->psn = psn + 1;
	req->sent_psn = psn + 1;
	req->end_psn = psn + 1;
	req->fetches += op == NDV_FRAME_READ;
}

static ndv_apart enum short_step finish_at_once(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	ndv_completer_advance(qp, req->psn);
	/* Only the long way keeps to a budget, and such requests are not limited by any window. */
	return req->short_link && req->next == req->posted ? SHORT_WAITS : SHORT_GIVES_UP;
}

/* @opcode is a constant wherever this is inlined. A fence is part of @size, and makes it too big. */
static enum short_step send_entry(struct ndv_qp *qp, struct ndv_wqe_ctrl_seg *ctrl, u8 opcode)
{
	const struct ndv_opcode_rule *rule = &ndv_opcode_rules[opcode];
	const struct ndv_wqe_raddr_seg *raddr = (void *)(ctrl + 1);
	struct ndv_requester *req = &qp->requester;
	const u8 op = rule->frame_op;
	struct ndv_frame_header header;
	enum ndv_link_verdict verdict;
	void *bytes;
	u32 flags;

	if (ndv_unlikely(!ndv_requester_has_room(qp, op)))
		return SHORT_WAITS;
	bytes = find_payload(qp, (void *)(ctrl + 1 + rule->units), op, 1 + rule->units,
			     ndv_load(&ctrl->fence_size), &header.length);
	if (ndv_unlikely(!bytes))
		return SHORT_GIVES_UP;
	flags = ndv_from_be32(ndv_load(&ctrl->flags));
	header.op = op;
	header.flags = NDV_FRAME_FIRST | NDV_FRAME_WANTS_ACK | ndv_last_flags(rule, flags);
	header.transport = NDV_QPT_RC;
	header.mtu_shift = (u8)qp->mtu_shift;
	header.dest_qpn = qp->attr.dest_qpn;
	header.src_qpn = qp->qpn;
	header.psn = req->psn & NDV_PSN_MASK;
	header.total = header.length;
	header.imm = rule->last_flags ? ndv_from_be32(ndv_load(&ctrl->imm)) : 0;
	header.key = 0;
	if (op != NDV_FRAME_SEND) {
		header.flags |= req->unacked == req->psn ? NDV_FRAME_OLDEST : 0;
		header.key = ndv_from_be32(ndv_load(&raddr->rkey));
		header.address = ndv_from_be64(ndv_load(&raddr->raddr));
	}
	verdict = req->short_link->ops->send_short(
		req->short_link, &header, bytes,
		op == NDV_FRAME_READ ? 0 : ndv_receipt_for(req, header.psn));
	req->link_full = verdict == NDV_LINK_FULL;
	if (ndv_unlikely(verdict == NDV_LINK_FULL || verdict == NDV_LINK_BUSY))
		return req->link_full ? SHORT_WAITS : SHORT_GIVES_UP;
	take_off(qp, opcode, op, header.length, qp->signal_all || (flags & NDV_WQE_SIGNALLED));
	if (op != NDV_FRAME_SEND && verdict == NDV_LINK_DONE)
		return finish_at_once(qp);
	if (ndv_unlikely(!req->deadline))
		ndv_completer_start_timer(qp);
	return SHORT_SENT;
}

static enum short_step send_next(struct ndv_qp *qp)
{
	struct ndv_wqe_ctrl_seg *ctrl = ndv_send_entry(qp, qp->requester.next);
	const u32 opcode = ndv_from_be32(ndv_load(&ctrl->owner_opcode)) & NDV_WQE_OPCODE_MASK;

	if (opcode == NDV_WQE_SEND)
		return send_entry(qp, ctrl, NDV_WQE_SEND);
	if (opcode == NDV_WQE_WRITE)
		return send_entry(qp, ctrl, NDV_WQE_WRITE);
	if (opcode == NDV_WQE_READ)
		return send_entry(qp, ctrl, NDV_WQE_READ);
	if (opcode == NDV_WQE_SEND_IMM)
		return send_entry(qp, ctrl, NDV_WQE_SEND_IMM);
	if (opcode == NDV_WQE_WRITE_IMM)
		return send_entry(qp, ctrl, NDV_WQE_WRITE_IMM);
	return SHORT_GIVES_UP;
}

bool ndv_send_short(struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;

	if (ndv_unlikely(ndv_tap_of(qp) || !ndv_requester_look(qp)))
		return false;
	while (req->next != req->posted) {
		const enum short_step step = send_next(qp);

		if (ndv_unlikely(step != SHORT_SENT))
			return step == SHORT_WAITS;
	}
	return true;
}

static bool take_read_data(struct ndv_qp *qp, const struct ndv_frame_header *header,
			   const void *bytes)
{
	const struct ndv_requester *req = &qp->requester;
	const struct ndv_flight *flight = ndv_flight_of(qp, req->completed);
	const struct ndv_wqe_ctrl_seg *ctrl = ndv_send_entry(qp, req->completed);
	const struct ndv_wqe_data_seg *seg = (const void *)(ctrl + 2);
	const u32 length = header->length;
	u8 *sink;

	if (req->completed == req->started || header->psn != (req->unacked & NDV_PSN_MASK) ||
	    flight->opcode != NDV_WQE_READ || flight->length != length)
		return false;
	if ((ndv_from_be32(ndv_load(&ctrl->owner_opcode)) & NDV_WQE_OPCODE_MASK) != NDV_WQE_READ ||
	    ndv_load(&ctrl->fence_size) != 3 || length_of(seg) != length)
		return false;
	sink = reach_segment(qp, NDV_KEY_FOR_SEND, seg, NDV_ACCESS_LOCAL_WRITE, length);
	if (!sink)
		return false;
	ndv_copy_arrived(sink, bytes, length);
	ndv_completer_fetched(qp, req->unacked + 1);
	ndv_requester_resume(qp);
	return true;
}

/* Responder */

static void accept(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	ndv_expect_psn(qp, header->psn + 1);
	ndv_responder_count(qp, header->length, true);
}

/* An SRQ's entry cannot be looked at without taking it, so the long way may find it held. */
static ndv_apart const struct ndv_wqe_data_seg *hold_shared_recv(struct ndv_qp *qp)
{
	const struct ndv_recv *recv = &qp->responder.recv;

	return ndv_responder_hold_recv(qp) == NDV_TAKEN && recv->count ? recv->segs : NULL;
}

/* The first segment of the next receive, or NULL. */
static const struct ndv_wqe_data_seg *next_recv(struct ndv_qp *qp)
{
	if (qp->srq)
		return hold_shared_recv(qp);
	return ndv_recv_look(qp) == NDV_TAKEN ? ndv_recv_entry(qp) : NULL;
}

static void complete_next_recv(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	const u16 index = qp->srq ? qp->responder.recv.index : (u16)qp->recv_taken++;
	struct ndv_cqe cqe = ndv_recv_completion(qp, header, index, header->length);

	qp->responder.holds_recv = false;
	ndv_qp_complete(qp, qp->recv_cq, &cqe, header->flags & NDV_FRAME_SOLICITED);
	ndv_qp_settle(qp);
}

static u8 *reach_for_peer(struct ndv_qp *qp, const struct ndv_frame_header *header, u32 access)
{
	if (header->total != header->length || !(qp->attr.access & access))
		return NULL;
	return reach(qp, NDV_KEY_FOR_PEER, header->key, access, header->address, header->length);
}

static bool take_send(struct ndv_qp *qp, struct ndv_link *link,
		      const struct ndv_frame_header *header, const void *bytes)
{
	const struct ndv_wqe_data_seg *seg = next_recv(qp);
	u8 *sink;

	if (ndv_unlikely(!seg || length_of(seg) < header->length))
		return false;
	sink = reach_segment(qp, NDV_KEY_FOR_RECV, seg, NDV_ACCESS_LOCAL_WRITE, header->length);
	if (ndv_unlikely(!sink))
		return false;
	ndv_copy_arrived(sink, bytes, header->length);
	accept(qp, header);
	link->ops->acknowledge(link);
	complete_next_recv(qp, header);
	return true;
}

static bool take_write(struct ndv_qp *qp, struct ndv_link *link,
		       const struct ndv_frame_header *header, const void *bytes)
{
	const bool has_imm = header->flags & NDV_FRAME_IMM;
	u8 *target = reach_for_peer(qp, header, NDV_ACCESS_REMOTE_WRITE);

	if (ndv_unlikely(!target || (has_imm && !next_recv(qp))))
		return false;
	ndv_copy_arrived(target, bytes, header->length);
	accept(qp, header);
	link->ops->acknowledge(link);
	if (has_imm)
		complete_next_recv(qp, header);
	return true;
}

static bool take_read(struct ndv_qp *qp, struct ndv_link *link,
		      const struct ndv_frame_header *header)
{
	u8 *source = reach_for_peer(qp, header, NDV_ACCESS_REMOTE_READ);
	struct ndv_frame_header data =
		ndv_response_header(qp, NDV_FRAME_READ_DATA, header->psn, NDV_ACK);

	if (ndv_unlikely(!source || !qp->attr.max_dest_rd_atomic || (header->flags & NDV_FRAME_IMM)))
		return false;
	data.flags = NDV_FRAME_WHOLE;
	data.length = header->length;
	data.imm = (data.imm + 1) & NDV_PSN_MASK;
	if (ndv_unlikely(link->ops->send_short(link, &data, source, 0) != NDV_LINK_TAKEN))
		return false;
	accept(qp, header);
	return true;
}

static bool take_frame(struct ndv_qp *qp, struct ndv_link *link,
		       const struct ndv_frame_header *header, const void *bytes)
{
	const u8 optional = NDV_FRAME_IMM | NDV_FRAME_SOLICITED | NDV_FRAME_OLDEST;

	if (ndv_unlikely(header->transport != NDV_QPT_RC || header->src_qpn != qp->attr.dest_qpn ||
			 header->mtu_shift != qp->mtu_shift || !is_one_packet(qp, header->length)))
		return false;
	if (header->op == NDV_FRAME_READ_DATA)
		return qp->requester.short_link == link && take_read_data(qp, header, bytes);
	if (ndv_unlikely(qp->responder.short_link != link || header->psn != ndv_expected_psn(qp) ||
			 (header->flags & ~optional) != (NDV_FRAME_WHOLE | NDV_FRAME_WANTS_ACK)))
		return false;
	if (header->op == NDV_FRAME_SEND)
		return take_send(qp, link, header, bytes);
	if (header->op == NDV_FRAME_WRITE)
		return take_write(qp, link, header, bytes);
	return header->op == NDV_FRAME_READ && take_read(qp, link, header);
}

ndv_hot bool ndv_receive_short(struct ndv_device *device, struct ndv_link *link,
			       const struct ndv_frame_header *header, const void *bytes)
{
	struct ndv_qp_slot *slot = ndv_qp_slot(device, header->dest_qpn);
	bool taken;

	if (ndv_unlikely(!slot || ndv_load(&device->tap)))
		return false;
	ndv_lock(&slot->lock);
	taken = slot->qp && take_frame(slot->qp, link, header, bytes);
	ndv_unlock(&slot->lock);
	return taken;
}
