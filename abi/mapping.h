/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Mapping descriptors: how provider and device name the memory that they share. */
#ifndef NDV_ABI_MAPPING_H
#define NDV_ABI_MAPPING_H

#include <linux/types.h>

enum ndv_mapping_kind {
	NDV_MAPPING_NONE, /* an optional slot left empty: all zeros */
	NDV_MAPPING_MEMORY,
	NDV_MAPPING_COALESCED,
	NDV_MAPPING_IO_SPACE,
	NDV_MAPPING_UNMAP,
};

/* What the device does with the memory. */
enum ndv_mapping_access {
	NDV_MAPPING_READ = 1,
	NDV_MAPPING_WRITE = 2,
	NDV_MAPPING_MODIFY = NDV_MAPPING_READ | NDV_MAPPING_WRITE,
};

enum ndv_mapping_caching {
	NDV_MAPPING_CACHED = 1,
	NDV_MAPPING_WRITE_COMBINED = 2,
};

struct ndv_mapping {
	__u32 kind;
	union {
		__u32 access;  /* memory, coalesced memory */
		__u32 caching; /* I/O space */
	};
	union {
		__aligned_u64 address; /* memory, coalesced memory */
		__aligned_u64 id;      /* unmap */
	};
	__aligned_u64 length;
	__aligned_u64 reserved;
};

/* All zeros where nothing was mapped. */
struct ndv_mapping_result {
	__aligned_u64 id;
	__aligned_u64 value; /* I/O space: the mmap offset */
};

/* Why a descriptor is refused. Every fault is EINVAL to the caller. */
enum ndv_mapping_fault {
	NDV_MAPPING_OK,
	NDV_MAPPING_BAD_KIND,
	NDV_MAPPING_BAD_RESERVED,
	NDV_MAPPING_BAD_ACCESS,
	NDV_MAPPING_BAD_CACHING,
	NDV_MAPPING_BAD_ADDRESS,
	NDV_MAPPING_BAD_LENGTH,
	NDV_MAPPING_CROSSES_PAGE,
	NDV_MAPPING_NOT_OWNED,
};

static inline enum ndv_mapping_fault ndv_mapping_check_kind(const struct ndv_mapping *m, __u32 kind)
{
	if (m->kind != kind)
		return NDV_MAPPING_BAD_KIND;
	return m->reserved ? NDV_MAPPING_BAD_RESERVED : NDV_MAPPING_OK;
}

static inline enum ndv_mapping_fault ndv_mapping_check_none(const struct ndv_mapping *m)
{
	if (m->kind == NDV_MAPPING_NONE && (m->access || m->address || m->length))
		return NDV_MAPPING_BAD_RESERVED;
	return ndv_mapping_check_kind(m, NDV_MAPPING_NONE);
}

/* A ring starts a page and holds at least @needed bytes. The device pins no more than those. */
static inline enum ndv_mapping_fault
ndv_mapping_check_memory(const struct ndv_mapping *m, __u32 access, __u64 needed, __u32 page_size)
{
	enum ndv_mapping_fault fault = ndv_mapping_check_kind(m, NDV_MAPPING_MEMORY);

	if (fault)
		return fault;
	if (m->access != access)
		return NDV_MAPPING_BAD_ACCESS;
	if (!m->address || (m->address & (page_size - 1)))
		return NDV_MAPPING_BAD_ADDRESS;
	if (m->length < needed || m->address + m->length < m->address)
		return NDV_MAPPING_BAD_LENGTH;
	return NDV_MAPPING_OK;
}

/* A record is exactly @length bytes of aligned 32-bit words inside one page. */
static inline enum ndv_mapping_fault ndv_mapping_check_coalesced(const struct ndv_mapping *m,
								 __u32 access, __u32 length,
								 __u32 page_size)
{
	enum ndv_mapping_fault fault = ndv_mapping_check_kind(m, NDV_MAPPING_COALESCED);

	if (fault)
		return fault;
	if (m->access != access)
		return NDV_MAPPING_BAD_ACCESS;
	if (m->address < page_size || (m->address & (sizeof(__u32) - 1)))
		return NDV_MAPPING_BAD_ADDRESS;
	if (m->length != length)
		return NDV_MAPPING_BAD_LENGTH;
	if ((m->address & (page_size - 1)) + length > page_size)
		return NDV_MAPPING_CROSSES_PAGE;
	return NDV_MAPPING_OK;
}

static inline enum ndv_mapping_fault ndv_mapping_check_io_space(const struct ndv_mapping *m,
								__u32 caching, __u32 length)
{
	enum ndv_mapping_fault fault = ndv_mapping_check_kind(m, NDV_MAPPING_IO_SPACE);

	if (fault)
		return fault;
	if (m->address)
		return NDV_MAPPING_BAD_RESERVED;
	if (m->caching != caching)
		return NDV_MAPPING_BAD_CACHING;
	return m->length == length ? NDV_MAPPING_OK : NDV_MAPPING_BAD_LENGTH;
}

/* @owned is the id of the mapping that the command replaces. Ids are unique in a device. */
static inline enum ndv_mapping_fault ndv_mapping_check_unmap(const struct ndv_mapping *m,
							     __u64 owned)
{
	enum ndv_mapping_fault fault = ndv_mapping_check_kind(m, NDV_MAPPING_UNMAP);

	if (fault)
		return fault;
	if (m->access || m->length)
		return NDV_MAPPING_BAD_RESERVED;
	return m->id == owned ? NDV_MAPPING_OK : NDV_MAPPING_NOT_OWNED;
}

enum ndv_mmap_type {
	NDV_MMAP_UAR = 1,
	NDV_MMAP_BLUEFLAME = 2,
};

/* Aligned for pages of up to 64 KiB. To the provider an offset is opaque. */
static inline __u64 ndv_mmap_offset(enum ndv_mmap_type type, __u16 key)
{
	return (__u64)type << 32 | (__u64)key << 16;
}

#endif
