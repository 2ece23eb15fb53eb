// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "abi/geometry.h"

#include <bit>
#include <cstdint>
#include <vector>

#include "abi/doorbell.h"
#include "tests/support/catch.hpp"

namespace {

// Every size at which rounding can change, from 1 up to `limit`.
std::vector<uint32_t> sizes_up_to(uint32_t limit) {
  std::vector<uint32_t> sizes{limit};
  for (uint32_t power = 2; power <= limit; power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, ndv_min(power + 1, limit)});
  }
  return sizes;
}

// Sizes past `limit`, some of which would wrap to small ones if they were scaled or rounded first.
std::vector<uint32_t> sizes_past(uint32_t limit) {
  return {limit + 1, 1U << 26, 1U << 28, 1U << 31, (1U << 31) + 1, UINT32_MAX - 3, UINT32_MAX};
}

uint64_t exact_bytes(ndv_ring_geometry ring) {
  return uint64_t{ring.entries} << ring.shift;
}

// Whether the send entries of `g` hold all that its capacities promise.
bool send_entries_fit(ndv_qp_type type, const ndv_qp_geometry& g) {
  const size_t entry = 1U << g.send.shift;
  const size_t control = sizeof(ndv_wqe_ctrl_seg);
  const size_t header = control + (ndv_qp_is_datagram(type) ? sizeof(ndv_wqe_datagram_seg)
                                                            : sizeof(ndv_wqe_raddr_seg));
  const size_t longest = header + ndv_max(g.caps.max_send_sge * sizeof(ndv_wqe_data_seg),
                                          sizeof(ndv_wqe_inline_seg) + g.caps.max_inline_data);
  const size_t atomic =
      control + sizeof(ndv_wqe_raddr_seg) + sizeof(ndv_wqe_atomic_seg) + sizeof(ndv_wqe_data_seg);
  return longest <= entry && longest <= NDV_WQE_SIZE_MASK * NDV_WQE_UNIT && atomic <= entry &&
         control + sizeof(ndv_wqe_bind_seg) <= entry &&
         control + sizeof(ndv_wqe_inval_seg) <= entry;
}

// Whether what was asked for fits, and asking for what was granted gives the same entries.
bool send_queue_is_sound(ndv_qp_type type, const ndv_qp_caps& want) {
  ndv_qp_geometry g{};
  ndv_qp_geometry again{};
  return ndv_qp_geometry_for(type, &want, 0, &g) && send_entries_fit(type, g) &&
         g.caps.max_send_sge >= want.max_send_sge &&
         g.caps.max_inline_data >= want.max_inline_data &&
         ndv_qp_geometry_for(type, &g.caps, 0, &again) && again.send.shift == g.send.shift;
}

}  // namespace

TEST_CASE("a count finds its slot across the wrap") {
  const ndv_ring_geometry ring = ndv_ring_for(3, 48);
  CHECK(ndv_ring_bytes(ring) == 4 * 64);
  CHECK(ndv_ring_offset(ring, 3) == 3 * 64);
  CHECK(ndv_ring_offset(ring, 4) == 0);
  CHECK(ndv_ring_offset(ring, UINT32_MAX) == 3 * 64);
}

TEST_CASE("a CQ is the smallest ring that holds what was asked for") {
  const uint32_t entry_size = GENERATE(32, 64);
  for (const uint32_t entries : sizes_up_to(NDV_MAX_CQE)) {
    CAPTURE(entry_size, entries);
    ndv_ring_geometry ring{};
    CHECK(ndv_cq_geometry_for(entries, entry_size, &ring) ==
          uint64_t{std::bit_ceil(entries)} * entry_size);
    CHECK(ring.entries == std::bit_ceil(entries));
  }
}

TEST_CASE("a CQ past its limits is refused") {
  ndv_ring_geometry ring{};
  CHECK(ndv_cq_geometry_for(0, 32, &ring) == 0);
  for (const uint32_t entries : sizes_past(NDV_MAX_CQE)) {
    CHECK(ndv_cq_geometry_for(entries, 32, &ring) == 0);
  }
  for (const uint32_t entry_size : {0, 16, 33, 48, 128}) {
    CHECK(ndv_cq_geometry_for(1, entry_size, &ring) == 0);
  }
}

TEST_CASE("an SRQ holds what was asked for, and a spare entry") {
  for (const uint32_t requests : sizes_up_to(NDV_MAX_SRQ_WR)) {
    for (uint32_t elements = 0; elements <= NDV_MAX_SGE; ++elements) {
      CAPTURE(requests, elements);
      ndv_srq_geometry g{};
      const uint32_t bytes = ndv_srq_geometry_for(requests, elements, &g);
      CHECK(bytes == exact_bytes(g.ring));
      CHECK((g.max_wr >= requests && g.max_wr < g.ring.entries));
      CHECK((g.max_sge >= elements && (g.max_sge + 1) * NDV_WQE_UNIT <= 1U << g.ring.shift));
      // A resize passes the granted sizes back, and needs the same entries.
      ndv_srq_geometry again{};
      CHECK(ndv_srq_geometry_for(g.max_wr, g.max_sge, &again) == bytes);
    }
  }
}

TEST_CASE("an SRQ past its limits is refused") {
  ndv_srq_geometry g{};
  CHECK(ndv_srq_geometry_for(0, 1, &g) == 0);
  for (const uint32_t requests : sizes_past(NDV_MAX_SRQ_WR)) {
    CHECK(ndv_srq_geometry_for(requests, 1, &g) == 0);
  }
  for (const uint32_t elements : sizes_past(NDV_MAX_SGE)) {
    CHECK(ndv_srq_geometry_for(1, elements, &g) == 0);
  }
}

TEST_CASE("a send entry holds any number of elements and inline bytes within the limits") {
  const ndv_qp_type type = GENERATE(NDV_QPT_GSI, NDV_QPT_RC, NDV_QPT_UC, NDV_QPT_UD);
  for (uint32_t elements = 0; elements <= NDV_MAX_SGE; ++elements) {
    uint32_t bytes = 0;
    while (bytes <= NDV_MAX_INLINE && send_queue_is_sound(type, {1, 1, elements, 1, bytes})) {
      ++bytes;
    }
    CAPTURE(type, elements);
    CHECK(bytes == NDV_MAX_INLINE + 1);
  }
}

TEST_CASE("a QP's queues hold what was asked for") {
  for (const uint32_t depth : sizes_up_to(NDV_MAX_QP_WR)) {
    for (const uint32_t elements : sizes_up_to(NDV_MAX_SGE)) {
      CAPTURE(depth, elements);
      const ndv_qp_caps want{depth, depth, elements, elements, NDV_MAX_INLINE};
      ndv_qp_geometry g{};
      const uint32_t bytes = ndv_qp_geometry_for(NDV_QPT_UD, &want, 0, &g);
      CHECK(bytes == exact_bytes(g.send) + exact_bytes(g.recv));
      CHECK((g.send.entries == std::bit_ceil(depth) && g.caps.max_send_wr == g.send.entries));
      CHECK((g.recv.entries == std::bit_ceil(depth) && g.caps.max_recv_wr == g.recv.entries));
      CHECK(g.caps.max_recv_sge == std::bit_ceil(elements));
      CHECK(g.caps.max_recv_sge * NDV_WQE_UNIT == 1U << g.recv.shift);
    }
  }
}

TEST_CASE("a QP that asks for nothing still has one entry in each queue") {
  const ndv_qp_caps nothing{};
  ndv_qp_geometry g{};
  CHECK(ndv_qp_geometry_for(NDV_QPT_RC, &nothing, 0, &g) == NDV_MIN_SEND_ENTRY + NDV_WQE_UNIT);
}

TEST_CASE("a QP past any limit is refused") {
  const std::pair<uint32_t ndv_qp_caps::*, uint32_t> limits[] = {
      {&ndv_qp_caps::max_send_wr, NDV_MAX_QP_WR},
      {&ndv_qp_caps::max_recv_wr, NDV_MAX_QP_WR},
      {&ndv_qp_caps::max_send_sge, NDV_MAX_SGE},
      {&ndv_qp_caps::max_recv_sge, NDV_MAX_SGE},
      {&ndv_qp_caps::max_inline_data, NDV_MAX_INLINE}};
  for (const auto& [field, limit] : limits) {
    for (const uint32_t size : sizes_past(limit)) {
      ndv_qp_caps want{};
      want.*field = size;
      ndv_qp_geometry g{};
      CHECK(ndv_qp_geometry_for(NDV_QPT_RC, &want, 0, &g) == 0);
    }
  }
}

TEST_CASE("a QP on an SRQ has no receive queue, whatever it asks for") {
  const ndv_qp_caps want{4, UINT32_MAX, 1, UINT32_MAX, 0};
  ndv_qp_geometry g{};
  CHECK(ndv_qp_geometry_for(NDV_QPT_RC, &want, 1, &g) == 4 * NDV_MIN_SEND_ENTRY);
  CHECK(g.caps.max_recv_wr == 0);
  CHECK(g.caps.max_recv_sge == 0);
}

TEST_CASE("the counts in entries and records span the largest queues") {
  STATIC_REQUIRE(NDV_MAX_QP_WR <= UINT16_MAX);
  STATIC_REQUIRE(NDV_MAX_SRQ_WR <= UINT16_MAX);
  STATIC_REQUIRE(NDV_MAX_CQE <= NDV_CQ_COUNT_MASK);
  STATIC_REQUIRE(NDV_MAX_MESSAGE < NDV_MAX_SEG_LENGTH);
}
