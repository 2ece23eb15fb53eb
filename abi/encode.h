/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Writes send and receive entries, for the provider and for the kernel's consumers. Opcodes, flags
 * and rights come with the values of the verbs ABI, which are the same for both.
 */
#ifndef NDV_ABI_ENCODE_H
#define NDV_ABI_ENCODE_H

#include <asm/byteorder.h>

#include "abi/geometry.h"

enum ndv_wr_opcode {
	NDV_WR_WRITE,
	NDV_WR_WRITE_IMM,
	NDV_WR_SEND,
	NDV_WR_SEND_IMM,
	NDV_WR_READ,
	NDV_WR_COMPARE_SWAP,
	NDV_WR_FETCH_ADD,
	NDV_WR_LOCAL_INVAL,
	NDV_WR_BIND,
	NDV_WR_SEND_INVAL,
	NDV_WR_OPCODES,
};

enum ndv_send_flag {
	NDV_SEND_FENCE = 1 << 0,
	NDV_SEND_SIGNALLED = 1 << 1,
	NDV_SEND_SOLICITED = 1 << 2,
};

enum ndv_payload_form {
	NDV_NO_PAYLOAD,
	NDV_ELEMENTS,
	NDV_ELEMENTS_OR_INLINE,
};

struct ndv_send_operation {
	__u8 opcode;  /* enum ndv_wqe_opcode */
	__u8 payload; /* enum ndv_payload_form */
};

/* @wr_opcode is less than NDV_WR_OPCODES. */
static inline struct ndv_send_operation ndv_send_operation_of(__u32 wr_opcode)
{
	static const struct ndv_send_operation operations[NDV_WR_OPCODES] = {
		{ NDV_WQE_WRITE, NDV_ELEMENTS_OR_INLINE },
		{ NDV_WQE_WRITE_IMM, NDV_ELEMENTS_OR_INLINE },
		{ NDV_WQE_SEND, NDV_ELEMENTS_OR_INLINE },
		{ NDV_WQE_SEND_IMM, NDV_ELEMENTS_OR_INLINE },
		{ NDV_WQE_READ, NDV_ELEMENTS },
		{ NDV_WQE_COMPARE_SWAP, NDV_ELEMENTS },
		{ NDV_WQE_FETCH_ADD, NDV_ELEMENTS },
		{ NDV_WQE_LOCAL_INVAL, NDV_NO_PAYLOAD },
		{ NDV_WQE_BIND, NDV_NO_PAYLOAD },
		{ NDV_WQE_SEND_INVAL, NDV_ELEMENTS_OR_INLINE },
	};

	return operations[wr_opcode];
}

/* Both struct ibv_sge and the kernel's struct ib_sge are read as this. */
struct __attribute__((__may_alias__)) ndv_element {
	__u64 addr;
	__u32 length;
	__u32 lkey;
};

#define NDV_SAME_FIELD(type, field) \
	(__builtin_offsetof(type, field) == __builtin_offsetof(struct ndv_element, field))
#define NDV_IS_ELEMENT(type)                                                         \
	(sizeof(type) == sizeof(struct ndv_element) && NDV_SAME_FIELD(type, addr) && \
	 NDV_SAME_FIELD(type, length) && NDV_SAME_FIELD(type, lkey))

/* Single segments */

static inline void ndv_encode_control(struct ndv_wqe_ctrl_seg *seg, __u32 opcode, int odd_pass,
				      __u32 send_flags, __u8 units)
{
	static const __u8 completion_flags[8] = {
		0,
		0,
		NDV_WQE_SIGNALLED,
		NDV_WQE_SIGNALLED,
		NDV_WQE_SOLICITED,
		NDV_WQE_SOLICITED,
		NDV_WQE_SIGNALLED | NDV_WQE_SOLICITED,
		NDV_WQE_SIGNALLED | NDV_WQE_SOLICITED,
	};

	seg->owner_opcode =
		odd_pass ? __cpu_to_be32(opcode | NDV_WQE_OWNER) : __cpu_to_be32(opcode);
	seg->reserved[0] = seg->reserved[1] = seg->reserved[2] = 0;
	seg->fence_size = (__u8)((send_flags & NDV_SEND_FENCE ? NDV_WQE_FENCE : 0) | units);
	seg->flags = __cpu_to_be32(completion_flags[send_flags % sizeof(completion_flags)]);
	seg->imm = 0;
}

static inline void ndv_encode_remote(struct ndv_wqe_raddr_seg *seg, __u64 address, __u32 key)
{
	seg->raddr = __cpu_to_be64(address);
	seg->rkey = __cpu_to_be32(key);
	seg->reserved = 0;
}

static inline void ndv_encode_element(struct ndv_wqe_data_seg *seg, __u64 address, __u32 length,
				      __u32 key)
{
	seg->byte_count = __cpu_to_be32(length);
	seg->lkey = __cpu_to_be32(key);
	seg->addr = __cpu_to_be64(address);
}

/* Follows the last element of a receive, unless that fills its entry. */
static inline void ndv_encode_end_of_list(struct ndv_wqe_data_seg *seg)
{
	ndv_encode_element(seg, 0, 0, NDV_END_OF_LIST_KEY);
}

/* A receive's entry, which has @room for at least @count segments. Empty elements are left out. */
static inline void ndv_encode_scatter_list(struct ndv_wqe_data_seg *list, __u32 room,
					   const struct ndv_element *elements, __u32 count)
{
	__u32 used = 0;

	for (__u32 i = 0; i < count; i++)
		if (elements[i].length)
			ndv_encode_element(&list[used++], elements[i].addr, elements[i].length,
					   elements[i].lkey);
	if (used < room)
		ndv_encode_end_of_list(&list[used]);
}

/* A send entry that is being written. Each has room for the fixed segments of its operation. */

struct ndv_send_writer {
	struct ndv_wqe_ctrl_seg *control;
	__u32 size;
	__u32 used;
};

static inline void *ndv_send_at(const struct ndv_send_writer *entry, __u32 offset)
{
	return (__u8 *)entry->control + offset;
}

static inline void *ndv_send_extend(struct ndv_send_writer *entry, __u32 bytes)
{
	void *added = ndv_send_at(entry, entry->used);

	entry->used += bytes;
	entry->control->fence_size += (__u8)(bytes / NDV_WQE_UNIT);
	return added;
}

#define NDV_SEND_ADD(entry, type)                                                        \
	((struct type *)__builtin_memset(ndv_send_extend(entry, sizeof(struct type)), 0, \
					 sizeof(struct type)))

static inline struct ndv_send_writer ndv_send_begin(void *memory, __u32 size, __u32 opcode,
						    int odd_pass, __u32 send_flags)
{
	const struct ndv_send_writer entry = { (struct ndv_wqe_ctrl_seg *)memory, size,
					       sizeof(struct ndv_wqe_ctrl_seg) };

	ndv_encode_control(entry.control, opcode, odd_pass, send_flags, 1);
	return entry;
}

static inline void ndv_send_set_key_to_invalidate(struct ndv_send_writer *entry, __u32 key)
{
	entry->control->imm = __cpu_to_be32(key);
}

static inline void ndv_send_add_remote(struct ndv_send_writer *entry, __u64 address, __u32 key)
{
	ndv_encode_remote(NDV_SEND_ADD(entry, ndv_wqe_raddr_seg), address, key);
}

static inline void ndv_send_add_atomic(struct ndv_send_writer *entry, __u64 swap_or_add,
				       __u64 compare)
{
	struct ndv_wqe_atomic_seg *seg = NDV_SEND_ADD(entry, ndv_wqe_atomic_seg);

	seg->swap_add = __cpu_to_be64(swap_or_add);
	seg->compare = __cpu_to_be64(compare);
}

static inline void ndv_send_add_flush(struct ndv_send_writer *entry, __u32 flags, __u32 length)
{
	struct ndv_wqe_flush_seg *seg = NDV_SEND_ADD(entry, ndv_wqe_flush_seg);

	seg->flags = __cpu_to_be32(flags);
	seg->length = __cpu_to_be32(length);
}

static inline void ndv_send_add_invalidate(struct ndv_send_writer *entry, __u32 key)
{
	NDV_SEND_ADD(entry, ndv_wqe_inval_seg)->key = __cpu_to_be32(key);
}

/* The destination may be set after the payload has been added. */
static inline void ndv_send_add_datagram(struct ndv_send_writer *entry)
{
	(void)NDV_SEND_ADD(entry, ndv_wqe_datagram_seg);
}

static inline void ndv_send_set_destination(struct ndv_send_writer *entry, __u32 ah, __u32 qpn,
					    __u32 qkey)
{
	struct ndv_wqe_datagram_seg *seg =
		(struct ndv_wqe_datagram_seg *)ndv_send_at(entry, sizeof(*entry->control));

	seg->ah = __cpu_to_be32(ah);
	seg->dqpn = __cpu_to_be32(qpn);
	seg->qkey = __cpu_to_be32(qkey);
}

static inline __u32 ndv_remote_rights(__u32 access)
{
	return (access & NDV_ACCESS_REMOTE_READ ? NDV_WQE_BIND_REMOTE_READ : 0) |
	       (access & NDV_ACCESS_REMOTE_WRITE ? NDV_WQE_BIND_REMOTE_WRITE : 0) |
	       (access & NDV_ACCESS_REMOTE_ATOMIC ? NDV_WQE_BIND_ATOMIC : 0);
}

/* What a bind or a fast registration lets a key reach. */
struct ndv_grant {
	__u32 key;
	__u32 access;
	__u64 address;
	__u64 length;
};

static inline void ndv_send_add_bind(struct ndv_send_writer *entry, const struct ndv_grant *grant,
				     int is_type_2, __u32 lkey)
{
	struct ndv_wqe_bind_seg *seg = NDV_SEND_ADD(entry, ndv_wqe_bind_seg);
	const __u32 kind = (grant->access & NDV_ACCESS_ZERO_BASED ? NDV_WQE_BIND_ZERO_BASED : 0) |
			   (is_type_2 ? NDV_WQE_BIND_TYPE_2 : 0);

	seg->flags1 = __cpu_to_be32(ndv_remote_rights(grant->access));
	seg->flags2 = __cpu_to_be32(kind);
	seg->new_rkey = __cpu_to_be32(grant->key);
	seg->lkey = __cpu_to_be32(lkey);
	seg->addr = __cpu_to_be64(grant->address);
	seg->length = __cpu_to_be64(grant->length);
}

static inline void ndv_send_add_fast_reg(struct ndv_send_writer *entry,
					 const struct ndv_grant *grant)
{
	struct ndv_wqe_fast_reg_seg *seg = NDV_SEND_ADD(entry, ndv_wqe_fast_reg_seg);
	const __u32 local =
		grant->access & NDV_ACCESS_LOCAL_WRITE ? NDV_WQE_FAST_REG_LOCAL_WRITE : 0;

	seg->flags = __cpu_to_be32(ndv_remote_rights(grant->access) | local);
	seg->key = __cpu_to_be32(grant->key);
	seg->addr = __cpu_to_be64(grant->access & NDV_ACCESS_ZERO_BASED ? 0 : grant->address);
	seg->length = __cpu_to_be64(grant->length);
}

/* Returns 0 if the entry cannot hold them all. An empty element takes no room. */
static inline int ndv_send_add_elements(struct ndv_send_writer *entry,
					const struct ndv_element *elements, __u32 count)
{
	for (__u32 i = 0; i < count; i++) {
		/* A longer one would read as inline data. The device refuses this length too. */
		const __u32 length = ndv_min(elements[i].length, NDV_MAX_SEG_LENGTH);

		if (!length)
			continue;
		if (entry->used == entry->size)
			return 0;
		ndv_encode_element((struct ndv_wqe_data_seg *)ndv_send_extend(entry, NDV_WQE_UNIT),
				   elements[i].addr, length, elements[i].lkey);
	}
	return 1;
}

/* Inline data that is being gathered behind the segments of an entry. */
struct ndv_inline_data {
	__u32 limit; /* the QP's max_inline_data, which fits the entry */
	__u32 length;
};

/* Returns 0, and copies nothing, if the bytes are more than the limit allows. */
static inline int ndv_send_gather(const struct ndv_send_writer *entry, struct ndv_inline_data *data,
				  __u64 address, __u64 length)
{
	const __u32 end = entry->used + sizeof(struct ndv_wqe_inline_seg) + data->length;

	if (length > data->limit - data->length)
		return 0;
	if (length)
		__builtin_memcpy(ndv_send_at(entry, end), (const void *)(unsigned long)address,
				 length);
	data->length += (__u32)length;
	return 1;
}

/* Once all of it has been gathered. */
static inline void ndv_send_add_inline(struct ndv_send_writer *entry, struct ndv_inline_data data)
{
	const __u32 padded = (sizeof(struct ndv_wqe_inline_seg) + data.length + NDV_WQE_UNIT - 1) &
			     ~(NDV_WQE_UNIT - 1);

	if (data.length)
		((struct ndv_wqe_inline_seg *)ndv_send_extend(entry, padded))->byte_count =
			__cpu_to_be32(NDV_WQE_INLINE | data.length);
}

/*
 * The entries of an SRQ complete in any order, so the free ones form a list. Its tail is never
 * posted: that link is not yet known.
 */

struct ndv_srq_list {
	void *memory;
	struct ndv_ring_geometry ring;
	__u32 head;
	__u32 tail;
};

static inline struct ndv_wqe_srq_next_seg *ndv_srq_link(const struct ndv_srq_list *list, __u32 slot)
{
	return (struct ndv_wqe_srq_next_seg *)((__u8 *)list->memory +
					       ndv_ring_offset(list->ring, slot));
}

static inline void ndv_srq_append(struct ndv_srq_list *list, __u32 slot)
{
	ndv_srq_link(list, list->tail)->next_wqe_index = __cpu_to_be16((__u16)slot);
	list->tail = slot;
}

/* Frees the slots from @first to the ring's end. A new list has slot 0 already. */
static inline void ndv_srq_append_from(struct ndv_srq_list *list, __u32 first)
{
	for (__u32 slot = first; slot < list->ring.entries; slot++)
		ndv_srq_append(list, slot);
}

static inline int ndv_srq_is_full(const struct ndv_srq_list *list)
{
	return list->head == list->tail;
}

static inline __u32 ndv_srq_segments(const struct ndv_srq_list *list)
{
	return (1U << list->ring.shift) / NDV_WQE_UNIT - 1;
}

/* Takes the slot at the head, and returns its scatter list. */
static inline struct ndv_wqe_data_seg *ndv_srq_claim(struct ndv_srq_list *list)
{
	struct ndv_wqe_srq_next_seg *link = ndv_srq_link(list, list->head);

	list->head = __be16_to_cpu(link->next_wqe_index);
	return (struct ndv_wqe_data_seg *)(link + 1);
}

#endif
