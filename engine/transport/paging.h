/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a QP does when a page of an on-demand region is missing. It asks its host for the page, and
 * tries again later; nobody calls it back. The QP's lock is held.
 *
 * A requester that lacks its source pauses. One that lacks a sink asks for the response again. An
 * RC responder answers "not ready", and one that owes the data of a read pauses. Datagrams wait in
 * a backlog. UC loses the message.
 */
#ifndef NDV_ENGINE_PAGING_H
#define NDV_ENGINE_PAGING_H

#include "engine/objects/qp.h"

/* These ask for span after span, until one is not served. The request's @ahead is the last's. */
enum ndv_paging ndv_serve_payload(const struct ndv_qp *qp, const struct ndv_payload *payload,
				  struct ndv_page_request *request);
/* Also fails if a key forbids the access. */
enum ndv_paging ndv_serve_list(const struct ndv_qp *qp, const struct ndv_pd *pd,
			       struct ndv_sg_list list, u32 offset, u32 length,
			       struct ndv_page_request *request);

/* When to try again, for pages that have been @waited for. */
u64 ndv_paging_delay(u64 waited);
/* The NAK with which to put off the request that needs them. */
u8 ndv_paging_nak(const struct ndv_qp *qp, u64 waited);

/* Keeps a datagram that has to wait for pages. */
void ndv_backlog_keep(struct ndv_qp *qp, const struct ndv_frame *datagram, u64 waited);
/* For a QP that has a backlog: keeps a new datagram behind it. False for its own first one. */
bool ndv_backlog_takes(struct ndv_qp *qp, const struct ndv_frame *datagram);
void ndv_backlog_deliver(struct ndv_qp *qp);
void ndv_backlog_empty(struct ndv_qp *qp);

#endif
