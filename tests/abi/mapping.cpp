// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "abi/mapping.h"

#include <cstdint>
#include <functional>
#include <set>

#include "tests/support/catch.hpp"

namespace {

constexpr uint32_t kPage = 4096;
constexpr uint64_t kAddress = 0x7f0000010000;

ndv_mapping mapping_of(uint32_t kind, uint32_t access, uint64_t address, uint64_t length) {
  ndv_mapping mapping{};
  mapping.kind = kind;
  mapping.access = access;
  mapping.address = address;
  mapping.length = length;
  return mapping;
}

// A validator and a descriptor that it accepts. Each method returns the verdict on one change.
struct Slot {
  ndv_mapping valid;
  std::function<ndv_mapping_fault(const ndv_mapping*)> check;

  template <class Change>
  ndv_mapping_fault with(Change change) const {
    ndv_mapping changed = valid;
    change(changed);
    return check(&changed);
  }
  ndv_mapping_fault with_access(uint32_t access) const {
    return with([&](ndv_mapping& m) { m.access = access; });
  }
  ndv_mapping_fault with_address(uint64_t address) const {
    return with([&](ndv_mapping& m) { m.address = address; });
  }
  ndv_mapping_fault with_length(uint64_t length) const {
    return with([&](ndv_mapping& m) { m.length = length; });
  }
};

Slot empty_slot() {
  return {{}, ndv_mapping_check_none};
}

Slot ring_slot(uint32_t access = NDV_MAPPING_READ, uint32_t page = kPage) {
  return {mapping_of(NDV_MAPPING_MEMORY, access, kAddress, 1000),
          [=](const ndv_mapping* m) { return ndv_mapping_check_memory(m, access, 1000, page); }};
}

Slot record_slot(uint32_t access = NDV_MAPPING_READ, uint32_t page = kPage) {
  return {mapping_of(NDV_MAPPING_COALESCED, access, kAddress, 8),
          [=](const ndv_mapping* m) { return ndv_mapping_check_coalesced(m, access, 8, page); }};
}

Slot io_slot(uint32_t caching) {
  return {mapping_of(NDV_MAPPING_IO_SPACE, caching, 0, kPage),
          [=](const ndv_mapping* m) { return ndv_mapping_check_io_space(m, caching, kPage); }};
}

Slot unmap_slot() {
  return {mapping_of(NDV_MAPPING_UNMAP, 0, 77, 0),
          [](const ndv_mapping* m) { return ndv_mapping_check_unmap(m, 77); }};
}

}  // namespace

TEST_CASE("each validator takes its own kind, with the reserved field clear") {
  for (const Slot& slot : {empty_slot(), ring_slot(), record_slot(), io_slot(NDV_MAPPING_CACHED),
                           io_slot(NDV_MAPPING_WRITE_COMBINED), unmap_slot()}) {
    for (const uint32_t kind : {0U, 1U, 2U, 3U, 4U, 5U, 0x101U, UINT32_MAX}) {
      CAPTURE(slot.valid.kind, kind);
      CHECK(slot.with([&](ndv_mapping& m) { m.kind = kind; }) ==
            (kind == slot.valid.kind ? NDV_MAPPING_OK : NDV_MAPPING_BAD_KIND));
    }
    for (const uint64_t bits : {1ULL, 1ULL << 63}) {
      CHECK(slot.with([&](ndv_mapping& m) { m.reserved = bits; }) == NDV_MAPPING_BAD_RESERVED);
    }
  }
}

TEST_CASE("an empty slot is all zeros") {
  CHECK(empty_slot().with_access(1) == NDV_MAPPING_BAD_RESERVED);
  CHECK(empty_slot().with_address(kAddress) == NDV_MAPPING_BAD_RESERVED);
  CHECK(empty_slot().with_length(1ULL << 32) == NDV_MAPPING_BAD_RESERVED);
}

TEST_CASE("memory needs exactly the access of its slot") {
  const uint32_t needed = GENERATE(NDV_MAPPING_READ, NDV_MAPPING_WRITE, NDV_MAPPING_MODIFY);
  for (uint32_t access = 0; access < 8; ++access) {
    CAPTURE(needed, access);
    const auto verdict = access == needed ? NDV_MAPPING_OK : NDV_MAPPING_BAD_ACCESS;
    CHECK(ring_slot(needed).with_access(access) == verdict);
    CHECK(record_slot(needed).with_access(access) == verdict);
  }
}

TEST_CASE("a ring starts a page") {
  const uint32_t page = GENERATE(4096, 65536);
  const Slot slot = ring_slot(NDV_MAPPING_READ, page);
  CHECK(slot.with_address(page) == NDV_MAPPING_OK);
  CHECK(slot.with_address(0) == NDV_MAPPING_BAD_ADDRESS);
  CHECK(slot.with_address(kAddress + 1) == NDV_MAPPING_BAD_ADDRESS);
  CHECK(slot.with_address(kAddress + page / 2) == NDV_MAPPING_BAD_ADDRESS);
}

TEST_CASE("a ring is long enough, and does not wrap") {
  CHECK(ring_slot().with_length(0) == NDV_MAPPING_BAD_LENGTH);
  CHECK(ring_slot().with_length(999) == NDV_MAPPING_BAD_LENGTH);
  CHECK(ring_slot().with_length(1ULL << 32) == NDV_MAPPING_OK);
  CHECK(ring_slot().with_length(UINT64_MAX - kAddress) == NDV_MAPPING_OK);
  CHECK(ring_slot().with_length(UINT64_MAX - kAddress + 1) == NDV_MAPPING_BAD_LENGTH);
}

TEST_CASE("a record is aligned words inside one page") {
  const uint32_t page = GENERATE(4096, 65536);
  const Slot slot = record_slot(NDV_MAPPING_READ, page);
  CHECK(slot.with_address(kAddress + 4) == NDV_MAPPING_OK);
  CHECK(slot.with_address(kAddress + page - 8) == NDV_MAPPING_OK);
  CHECK(slot.with_address(kAddress + page - 4) == NDV_MAPPING_CROSSES_PAGE);
  CHECK(slot.with_address(UINT64_MAX - 3) == NDV_MAPPING_CROSSES_PAGE);
  CHECK(slot.with_address(kAddress + 2) == NDV_MAPPING_BAD_ADDRESS);
  CHECK(slot.with_address(0) == NDV_MAPPING_BAD_ADDRESS);
  CHECK(slot.with_address(page - 8) == NDV_MAPPING_BAD_ADDRESS);
}

TEST_CASE("a record has its exact length") {
  for (const uint64_t length : {0ULL, 4ULL, 12ULL, (1ULL << 32) + 8}) {
    CHECK(record_slot().with_length(length) == NDV_MAPPING_BAD_LENGTH);
  }
}

TEST_CASE("the cached and the write-combining page have their caching and exact length") {
  const uint32_t needed = GENERATE(NDV_MAPPING_CACHED, NDV_MAPPING_WRITE_COMBINED);
  const Slot slot = io_slot(needed);
  for (uint32_t caching = 0; caching < 4; ++caching) {
    CHECK(slot.with([&](ndv_mapping& m) { m.caching = caching; }) ==
          (caching == needed ? NDV_MAPPING_OK : NDV_MAPPING_BAD_CACHING));
  }
  for (const uint64_t length : {0ULL, kPage - 1ULL, kPage * 2ULL, (1ULL << 32) + kPage}) {
    CHECK(slot.with_length(length) == NDV_MAPPING_BAD_LENGTH);
  }
  CHECK(slot.with_address(kAddress) == NDV_MAPPING_BAD_RESERVED);
}

TEST_CASE("an unmap names the mapping that it replaces, and nothing else") {
  for (const uint64_t id : {0ULL, 76ULL, (1ULL << 32) + 77}) {
    CHECK(unmap_slot().with([&](ndv_mapping& m) { m.id = id; }) == NDV_MAPPING_NOT_OWNED);
  }
  CHECK(unmap_slot().with_access(NDV_MAPPING_READ) == NDV_MAPPING_BAD_RESERVED);
  CHECK(unmap_slot().with_length(kPage) == NDV_MAPPING_BAD_RESERVED);
}

TEST_CASE("mmap offsets are distinct, and aligned for 64 KiB pages") {
  std::set<uint64_t> offsets;
  for (const ndv_mmap_type type : {NDV_MMAP_UAR, NDV_MMAP_BLUEFLAME}) {
    for (const uint16_t key : {0, 1, 0x8000, 0xffff}) {
      const uint64_t offset = ndv_mmap_offset(type, key);
      CHECK(offset % 65536 == 0);
      CHECK(offsets.insert(offset).second);
    }
  }
}
