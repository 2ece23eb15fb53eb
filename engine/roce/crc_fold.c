// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * x^300 + x^155 + x^117 + x^89 + 1 is a multiple of the CRC's polynomial (Sam Russell, "Chorba: A
 * novel CRC32 implementation", 2024). So the CRC stays the same if a bit is cleared, and is added
 * to those 145, 183, 211 and 300 places on instead. That clears all but the last words, with no
 * table.
 */
#include "engine/roce/crc_fold.h"

#define FOLD_WORDS 5U			 /* that one word reaches into */
#define FOLD_SPAN ((FOLD_WORDS + 1) * 8) /* in bytes, with that word */

static u64 load_le64(const u8 *bytes)
{
	__le64 word;

	memcpy(&word, bytes, sizeof(word));
	return ndv_from_le64(word);
}

u32 ndv_crc32_folded(u32 crc, const void *bytes, size_t length)
{
	/* What is to be added to the next words. */
	u64 first = (u32)~crc, second = 0, third = 0, fourth = 0, fifth = 0;
	__le64 rest[FOLD_WORDS + 1];
	const u8 *at = bytes;

	if (length < FOLD_SPAN)
		return ndv_crc32(crc, bytes, length);
	for (; length >= FOLD_SPAN; length -= sizeof(u64), at += sizeof(u64)) {
		const u64 word = load_le64(at) ^ first;

		first = second;
		second = third ^ word << 17 ^ word << 55;
		third = fourth ^ word >> 47 ^ word >> 9 ^ word << 19;
		fourth = fifth ^ word >> 45 ^ word << 44;
		fifth = word >> 20;
	}
	memcpy(rest, at, length);
	rest[0] ^= ndv_to_le64(first);
	rest[1] ^= ndv_to_le64(second);
	rest[2] ^= ndv_to_le64(third);
	rest[3] ^= ndv_to_le64(fourth);
	rest[4] ^= ndv_to_le64(fifth);
	return ndv_crc32(~0U, rest, length);
}
