// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/payload.h"

#include "engine/objects/keys.h"

u64 ndv_sg_length(struct ndv_sg_list list)
{
	u64 length = 0;

	for (u32 i = 0; i < list.count; i++)
		length += ndv_from_be32(list.segs[i].byte_count);
	return length;
}

u32 ndv_sg_rest(struct ndv_sg_list list, u32 length)
{
	for (u32 i = 0; i < list.count; i++) {
		const u32 bytes = ndv_from_be32(list.segs[i].byte_count);

		if (length <= bytes)
			return bytes - length;
		length -= bytes;
	}
	return 0;
}

static bool resolve_span(const struct ndv_pd *pd, u32 lkey, u64 address, u32 length, u32 access,
			 struct ndv_span *span)
{
	const struct ndv_mr *mr;

	if (ndv_unlikely(lkey == NDV_DMA_KEY)) {
		*span = (struct ndv_span){ .offset = address, .length = length };
		return pd->context->privileged;
	}
	mr = ndv_mr_get(pd, lkey, access, address, length);
	if (ndv_unlikely(!mr))
		return ndv_fast_mr_resolve(
			pd, &(struct ndv_remote){ lkey, access, address, length }, span);
	*span = (struct ndv_span){ &mr->memory, address - mr->key.iova, length,
				   ndv_key_slot(lkey) };
	return true;
}

bool ndv_payload_resolve(const struct ndv_pd *pd, struct ndv_sg_list list, u32 offset, u32 length,
			 u32 access, struct ndv_payload *payload)
{
	payload->count = 0;
	for (u32 i = 0; i < list.count && length; i++) {
		const struct ndv_wqe_data_seg *seg = &list.segs[i];
		u32 bytes = ndv_from_be32(seg->byte_count);

		if (offset >= bytes) {
			offset -= bytes;
			continue;
		}
		bytes = ndv_min(bytes - offset, length);
		if (!resolve_span(pd, ndv_from_be32(seg->lkey), ndv_from_be64(seg->addr) + offset,
				  bytes, access, &payload->spans[payload->count]))
			break;
		payload->count++;
		length -= bytes;
		offset = 0;
	}
	if (ndv_unlikely(length))
		ndv_payload_release(pd->context->device, payload);
	return !length;
}

void ndv_payload_release(struct ndv_device *device, struct ndv_payload *payload)
{
	for (u32 i = 0; i < payload->count; i++)
		if (payload->spans[i].held_slot)
			ndv_table_put(&device->keys, payload->spans[i].held_slot);
	payload->count = 0;
}

ndv_apart bool ndv_sg_allows(const struct ndv_pd *pd, struct ndv_sg_list list, u32 length,
			     u32 access)
{
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_payload payload = { spans, 0 };
	bool allowed = ndv_payload_resolve(pd, list, 0, length, access, &payload);

	ndv_payload_release(pd->context->device, &payload);
	return allowed;
}

bool ndv_sg_scatter(const struct ndv_pd *pd, struct ndv_sg_list list, u32 offset,
		    struct ndv_source from, u32 length)
{
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_payload to = { spans, 0 };
	bool copied;

	if (!ndv_payload_resolve(pd, list, offset, length, NDV_ACCESS_LOCAL_WRITE, &to))
		return false;
	copied = ndv_payload_copy(&to, from, length);
	ndv_payload_release(pd->context->device, &to);
	return copied;
}

struct cursor {
	const struct ndv_span *span;
	u32 done; /* in that span */
};

/* Returns the next byte's offset in its memory, and trims @length to the run that starts there. */
static u64 seek(struct cursor *cursor, u32 *length)
{
	const struct ndv_span *span;
	u64 offset;

	/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): no caller goes past the last span */
	while (cursor->done >= cursor->span->length) {
		cursor->done -= cursor->span->length;
		cursor->span++;
	}
	span = cursor->span;
	offset = span->offset + cursor->done;
	*length = ndv_min(*length, span->length - cursor->done);
	if (span->memory)
		*length = ndv_min(*length, ndv_memory_run(span->memory, offset));
	return offset;
}

static u8 *map_at(const struct ndv_span *span, u64 offset)
{
	return span->memory ? ndv_memory_map(span->memory, offset) : (u8 *)(uintptr_t)offset;
}

static u8 *map_next(struct cursor *cursor, u32 *length)
{
	const u64 offset = seek(cursor, length);

	return map_at(cursor->span, offset);
}

static void unmap_and_advance(struct cursor *cursor, u8 *address, u32 length)
{
	if (cursor->span->memory)
		ndv_memory_unmap(address);
	cursor->done += length;
}

/* A process may send from the very buffer that it receives into. */
static void copy_bytes(u8 *to, const u8 *from, u32 length, bool from_link)
{
	if (!length)
		return;
	if (from_link)
		ndv_copy_from_link(to, from, length);
	else if (ndv_unlikely((uintptr_t)to - (uintptr_t)from + length < 2 * (uintptr_t)length))
		memmove(to, from, length);
	else
		memcpy(to, from, length);
}

/*
 * Programs poll the end of a buffer to learn that all of it has arrived. So the end is one
 * release store, of a whole word where the buffer ends with one.
 */
#define COPY_ENDING_WITH(type, to, from, length, from_link)     \
	do {                                                    \
		const u32 body = (length) - (u32)sizeof(type);  \
		type last;                                      \
                                                                \
		memcpy(&last, (from) + body, sizeof(last));     \
		copy_bytes(to, from, body, from_link);          \
		ndv_store_release((type *)((to) + body), last); \
	} while (0)

static bool ends_with_word(const u8 *to, u32 length, u32 size)
{
	return length >= size && !((uintptr_t)(to + length) & (size - 1));
}

static void copy_last_run(u8 *to, const u8 *from, u32 length, bool from_link)
{
	if (ndv_likely(ends_with_word(to, length, sizeof(unsigned long))))
		COPY_ENDING_WITH(unsigned long, to, from, length, from_link);
	else if (ends_with_word(to, length, sizeof(u32)))
		COPY_ENDING_WITH(u32, to, from, length, from_link);
	else
		COPY_ENDING_WITH(u8, to, from, length, from_link);
}

void ndv_copy_arrived(void *to, const void *from, u32 length)
{
	copy_last_run(to, from, length, true);
}

static u8 *hold_next(struct cursor *cursor, u32 *length, bool writes, struct ndv_hold *hold)
{
	const u64 offset = seek(cursor, length);

	if (!ndv_span_is_on_demand(cursor->span))
		return map_at(cursor->span, offset);
	return ndv_memory_hold(cursor->span->memory, offset, writes, hold);
}

static void step_past(struct cursor *cursor, u8 *address, u32 length)
{
	if (ndv_span_is_on_demand(cursor->span))
		cursor->done += length;
	else
		unmap_and_advance(cursor, address, length);
}

static ndv_hot bool copy_on_demand(const struct ndv_payload *to, struct ndv_source from, u32 length)
{
	struct cursor sink = { to->spans, 0 };
	struct cursor source = { from.payload->spans, from.offset };
	struct ndv_hold sink_hold = { 0 }, source_hold = { 0 };
	bool copied = true;

	while (length && copied) {
		u32 run = length;
		u8 *sink_bytes = hold_next(&sink, &run, true, &sink_hold);
		u8 *source_bytes = hold_next(&source, &run, false, &source_hold);

		copied = sink_bytes && source_bytes && ndv_try_copy(sink_bytes, source_bytes, run);
		step_past(&source, source_bytes, run);
		step_past(&sink, sink_bytes, run);
		length -= run;
	}
	ndv_memory_let_go(&source_hold);
	ndv_memory_let_go(&sink_hold);
	return copied;
}

bool ndv_payload_copy(const struct ndv_payload *to, struct ndv_source from, u32 length)
{
	struct cursor sink = { to->spans, 0 };
	struct cursor source = { from.payload->spans, from.offset };

	if (ndv_payload_is_on_demand(to) || ndv_payload_is_on_demand(from.payload))
		return copy_on_demand(to, from, length);
	while (length) {
		u32 run = length;
		u8 *sink_bytes = map_next(&sink, &run);
		u8 *source_bytes = map_next(&source, &run);

		length -= run;
		if (length)
			copy_bytes(sink_bytes, source_bytes, run, !source.span->memory);
		else
			copy_last_run(sink_bytes, source_bytes, run, !source.span->memory);
		unmap_and_advance(&source, source_bytes, run);
		unmap_and_advance(&sink, sink_bytes, run);
	}
	return true;
}

static ndv_apart bool read_on_demand(const struct ndv_payload *payload, void *to)
{
	struct ndv_span span = ndv_span_of(to, 0);
	const struct ndv_payload sink = { &span, 1 };

	for (u32 i = 0; i < payload->count; i++)
		span.length += payload->spans[i].length;
	return copy_on_demand(&sink, (struct ndv_source){ payload, 0 }, span.length);
}

bool ndv_payload_read(const struct ndv_payload *payload, void *to)
{
	u8 *sink = to;

	if (ndv_payload_is_on_demand(payload))
		return read_on_demand(payload, to);
	for (u32 i = 0; i < payload->count; i++) {
		struct cursor source = { &payload->spans[i], 0 };

		while (source.done < payload->spans[i].length) {
			u32 run = payload->spans[i].length;
			u8 *bytes = map_next(&source, &run);

			memcpy(sink, bytes, run);
			unmap_and_advance(&source, bytes, run);
			sink += run;
		}
	}
	return true;
}
