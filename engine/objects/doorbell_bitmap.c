// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/doorbell_bitmap.h"

static u32 bit_of(const struct ndv_qp *qp)
{
	return qp->qpn % NDV_UAR_BUSY_BITS;
}

u32 ndv_doorbell_bit_attach(struct ndv_qp *qp)
{
	struct ndv_context *context = qp->pd->context;

	ndv_leaf_lock(&context->bitmap_lock);
	qp->next_on_bit = context->doorbell_bitmap[bit_of(qp)];
	context->doorbell_bitmap[bit_of(qp)] = qp;
	ndv_leaf_unlock(&context->bitmap_lock);
	return bit_of(qp);
}

void ndv_doorbell_bit_detach(struct ndv_qp *qp)
{
	struct ndv_context *context = qp->pd->context;
	struct ndv_qp **link = &context->doorbell_bitmap[bit_of(qp)];

	ndv_leaf_lock(&context->bitmap_lock);
	while (*link != qp)
		link = &(*link)->next_on_bit;
	*link = qp->next_on_bit;
	ndv_leaf_unlock(&context->bitmap_lock);
}

/* A bit is only a hint, and is shared, so it costs a worker's turn only where work is posted. */
static bool has_news(const struct ndv_qp *qp)
{
	const struct ndv_producer_record *record = qp->mapped[NDV_QP_SEND_RECORD].address;

	return ndv_read_record(&record->posted) != ndv_load(&qp->requester.posted) ||
	       ndv_load(&qp->state) == NDV_QPS_ERR;
}

static void schedule_bit(struct ndv_context *context, u32 bit)
{
	ndv_leaf_lock(&context->bitmap_lock);
	for (const struct ndv_qp *qp = context->doorbell_bitmap[bit]; qp; qp = qp->next_on_bit)
		if (has_news(qp))
			ndv_qp_schedule(qp);
	ndv_leaf_unlock(&context->bitmap_lock);
}

static void count_workers(struct ndv_context *context, int change)
{
	struct ndv_uar *uar = context->uar.address;

	ndv_leaf_lock(&context->bitmap_lock);
	context->awake_workers += change;
	ndv_store(&uar->state, context->awake_workers ? NDV_UAR_AWAKE : NDV_UAR_ASLEEP);
	ndv_leaf_unlock(&context->bitmap_lock);
}

void ndv_context_wake(struct ndv_context *context)
{
	count_workers(context, 1);
}

void ndv_context_sleep(struct ndv_context *context)
{
	struct ndv_uar *uar = context->uar.address;

	count_workers(context, -1);
	/* Either the provider sees the device asleep and calls, or this sees the provider's bit. */
	ndv_full_barrier();
	for (u32 word = 0; word < NDV_UAR_BUSY_WORDS; word++) {
		/* NOLINTNEXTLINE(bugprone-branch-clone): inside the kernel's macro */
		u32 bits = ndv_load(&uar->busy[word]) ? ndv_exchange(&uar->busy[word], 0) : 0;

		for (; bits; bits &= bits - 1)
			schedule_bit(context, word * 32 + (u32)__builtin_ctz(bits));
	}
}
