// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The ring of a CQ, with the test in the device's place.
#include <numeric>
#include <vector>

#include "providers/ndverbs/cq.hpp"
#include "tests/support/catch.hpp"

namespace ndv::provider {
namespace {

// Each completion carries its count, in the entry and in the timestamp if there is one.
struct TestCq {
  TestCq(uint32_t entries, uint32_t entry_size, uint32_t consumer)
      : geometry(ndv_ring_for(entries, entry_size)),
        memory(ndv_ring_bytes(geometry)),
        ring(memory.data(), geometry, &record, consumer),
        producer(consumer) {}

  bool is_timed() const { return ring.entry_size() == sizeof(ndv_timed_cqe); }

  void complete(uint32_t qpn) {
    ndv_timed_cqe entry{};
    entry.timestamp = entry.cqe.byte_cnt = producer;
    entry.cqe.my_qpn = htobe32(qpn);
    entry.cqe.owner_sr_opcode =
        (producer & geometry.entries ? NDV_CQE_OWNER : 0) | opcode(producer);
    std::memcpy(&memory[ndv_ring_offset(geometry, producer++)],
                is_timed() ? static_cast<void*>(&entry) : &entry.cqe, ring.entry_size());
  }

  static uint8_t opcode(uint32_t count) { return count & ~NDV_CQE_OWNER; }

  std::vector<uint32_t> drain() {
    std::vector<uint32_t> counts;
    while (const ndv_cqe* entry = ring.front()) {
      const uint32_t count = entry->byte_cnt;
      const bool is_whole =
          opcode(entry->owner_sr_opcode) == opcode(count) &&
          (!is_timed() || reinterpret_cast<const ndv_timed_cqe*>(entry - 1)->timestamp == count);
      REQUIRE(is_whole);
      counts.push_back(count);
      ring.pop();
    }
    return counts;
  }

  ndv_ring_geometry geometry;
  std::vector<std::byte> memory;
  ndv_cq_record record{};
  CompletionRing ring;
  uint32_t producer;
};

std::vector<uint32_t> counts_from(uint32_t first, uint32_t number) {
  std::vector<uint32_t> counts(number);
  std::iota(counts.begin(), counts.end(), first);
  return counts;
}

// Bit n of `pattern` says whether completion n belongs to the QP that is swept.
void check_sweep(TestCq& cq, uint32_t filled, uint32_t pattern) {
  std::vector<uint32_t> kept;
  for (uint32_t n = 0; n < filled; ++n) {
    const bool swept = pattern >> n & 1;
    if (!swept) {
      kept.push_back(cq.producer);
    }
    cq.complete(swept ? 7 : 8);
  }
  REQUIRE(cq.ring.gather(7) == filled - kept.size());
  for (size_t left = filled - kept.size(); left > 0; --left) {
    REQUIRE((cq.ring.front() && ndv_cqe_qpn(cq.ring.front()) == 7));
    cq.ring.pop();
  }
  REQUIRE(cq.drain() == kept);
}

}  // namespace

TEST_CASE("a ring gives each completion once, across every wrap") {
  const uint32_t entries = GENERATE(1, 2, 8);
  TestCq cq(entries, GENERATE(32, 64), GENERATE(0U, NDV_CQ_COUNT_MASK - 2, UINT32_MAX - 2));
  CHECK(cq.drain().empty());
  for (unsigned pass = 0; pass < 4; ++pass) {
    const uint32_t first = cq.producer;
    for (uint32_t n = 0; n < entries; ++n) {
      cq.complete(1);
    }
    CHECK(cq.drain() == counts_from(first, entries));
    CHECK(be32toh(cq.record.consumed) == (cq.producer & NDV_CQ_COUNT_MASK));
  }
}

TEST_CASE("a sweep takes one QP's completions and keeps the others in order") {
  const uint32_t entry_size = GENERATE(32, 64);
  for (const uint32_t start : counts_from(UINT32_MAX - 4, 9)) {
    for (uint32_t filled = 0; filled <= 4; ++filled) {
      for (uint32_t pattern = 0; pattern < 1U << filled; ++pattern) {
        CAPTURE(entry_size, start, filled, pattern);
        TestCq cq(4, entry_size, start);
        check_sweep(cq, filled, pattern);
        check_sweep(cq, filled, pattern);
      }
    }
  }
}

TEST_CASE("a resize keeps the order, while wrapped and while the device goes on") {
  const uint32_t entry_size = GENERATE(32, 64);
  const uint32_t new_entries = GENERATE(2, 4, 16);
  for (const uint32_t start : counts_from(UINT32_MAX - 16, 34)) {
    for (uint32_t waiting = 0; waiting <= std::min(4U, new_entries); ++waiting) {
      CAPTURE(entry_size, new_entries, start, waiting);
      TestCq old(4, entry_size, start);
      TestCq resized(new_entries, entry_size, start);
      while (old.producer != start + waiting) {
        old.complete(1);
      }
      resized.producer = old.producer;
      const uint32_t total = std::min(waiting + 1, new_entries);
      if (total > waiting) {
        resized.complete(1);
      }
      resized.ring.take_over(old.ring, old.producer);
      REQUIRE(resized.drain() == counts_from(start, total));
    }
  }
}

TEST_CASE("arming for solicited events does not undo arming for all") {
  const uint32_t all = next_arm_word(0, 5, false);
  CHECK(all == (1U << NDV_CQ_ARM_SEQUENCE_SHIFT | NDV_CQ_ARM_NEXT));
  CHECK(next_arm_word(all, 5, true) == all);
  const uint32_t after_an_event = next_arm_word(all, 6, true);
  CHECK(after_an_event == (2U << NDV_CQ_ARM_SEQUENCE_SHIFT | NDV_CQ_ARM_SOLICITED));
  CHECK(next_arm_word(after_an_event, 6, false) ==
        (2U << NDV_CQ_ARM_SEQUENCE_SHIFT | NDV_CQ_ARM_NEXT));
  CHECK(next_arm_word(0, 0, true) == NDV_CQ_ARM_SOLICITED);
}

}  // namespace ndv::provider
