// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The model of a link with a fault, on a virtual clock.
#include "embedded/host/link_model.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

constexpr u32 kPsnMask = 0xffffff;
constexpr u64 kMicrosecond = 1000;
constexpr u64 kMillisecond = 1'000'000;
constexpr u64 kSecond = 1'000'000'000;

ndv_frame_header write_frame(u32 psn, u32 length) {
  ndv_frame_header header{};
  header.op = NDV_FRAME_WRITE;
  header.transport = NDV_QPT_RC;
  header.psn = psn & kPsnMask;
  header.length = length;
  return header;
}

struct ModelLink {
  struct Flow {
    host::Pace pace;
    u64 frames = 0;
    u64 bytes_by_end = 0;
  };

  host::Passage send(Flow& flow, u32 length) {
    return host::pass_over(fault, std::atomic_ref(busy_until), write_frame(0, length),
                           {1, flow.frames++}, flow.pace, now);
  }

  // The flow sends all that it may.
  void fill(Flow& flow, u32 length, u64 end) {
    while (flow.pace.admits(now)) {
      flow.bytes_by_end += send(flow, length).departure <= end ? length : 0;
    }
  }

  fabric::LinkFault fault;
  alignas(8) uint64_t busy_until = 0;
  u64 now = kSecond;
};

TEST_CASE_METHOD(ModelLink, "a link's latency holds no later frame back") {
  fault.latency_nanoseconds = kMillisecond;
  Flow flow;
  for (int frame = 0; frame < 128; ++frame) {
    REQUIRE(flow.pace.admits(now));
    const host::Passage passage = send(flow, 8);
    CHECK(!passage.is_lost);
    CHECK(passage.arrival >= now + kMillisecond);
    CHECK(passage.arrival < now + kMillisecond + kMicrosecond);
  }
}

TEST_CASE_METHOD(ModelLink, "busy QPs get equal shares of a link's bandwidth") {
  fault.bits_per_second = GENERATE(100'000'000ULL, 1'000'000'000ULL);
  std::vector<Flow> flows(GENERATE(1, 2, 7));
  const u64 end = now + kSecond;
  // The first is always ahead, and asks ten times as often.
  for (u64 step = 0; now < end; ++step, now += 50 * kMicrosecond) {
    for (Flow& flow : std::span(flows).first(step % 10 == 0 ? flows.size() : 1)) {
      fill(flow, 4096, end);
    }
  }
  const double share = static_cast<double>(fault.bits_per_second) / 8 * 4096 /
                       (4096 + host::kFrameOverhead) / static_cast<double>(flows.size());
  for (const Flow& flow : flows) {
    CHECK(static_cast<double>(flow.bytes_by_end) > 0.97 * share);
    CHECK(static_cast<double>(flow.bytes_by_end) < 1.03 * share);
  }
}

TEST_CASE_METHOD(ModelLink, "an idle link saves nothing up, and a QP queues two turns at most") {
  fault.bits_per_second = 8'000'000'000;
  Flow flow;
  for (int burst = 0; burst < 3; ++burst, now += kSecond) {
    CHECK(!flow.pace.is_queueing(now));
    CHECK(send(flow, 1000).departure == now + 1000 + host::kFrameOverhead);
    fill(flow, 4096, 0);
    CHECK(busy_until < now + 2 * host::Pace::kTurn + 10 * kMicrosecond);
    CHECK(flow.pace.is_queueing(now));
  }
}

TEST_CASE_METHOD(ModelLink, "what a link has in flight is bounded") {
  fault.latency_nanoseconds = kSecond;
  Flow flow;
  for (const u64 end = now + kSecond; now < end; now += 500 * kMicrosecond) {
    fill(flow, 4096, end);
  }
  CHECK(flow.bytes_by_end <= host::kMostBytesInFlight);
  CHECK(flow.bytes_by_end > host::kMostBytesInFlight * 9 / 10);
}

TEST_CASE_METHOD(ModelLink, "jitter and loss are as given") {
  fault = {
      .latency_nanoseconds = 50'000, .jitter_nanoseconds = 10'000, .losses_per_million = 10'000};
  Flow flow;
  std::vector<u64> flights;
  int losses = 0;
  for (int frame = 0; frame < 100'000; ++frame, now += kMicrosecond) {
    const host::Passage passage = send(flow, 0);
    flights.push_back(passage.arrival - passage.departure);
    losses += passage.is_lost ? 1 : 0;
  }
  CHECK(std::ranges::min(flights) == 40'000);
  CHECK(std::ranges::max(flights) == 60'000);
  CHECK((std::reduce(flights.begin(), flights.end()) / flights.size() + 100) / 200 == 250);
  CHECK(losses > 900);
  CHECK(losses < 1100);
}

// After each loss the requester goes back, having sent `window` frames more.
std::set<u32> first_tries_lost(u64 key, u32 first_psn, u32 window) {
  constexpr u32 kFrames = 2000;
  host::Sequence sequence;
  sequence.begin({1, 1}, key);
  std::set<u32> lost;
  for (u32 next = 0, tried = 0; next < kFrames;) {
    std::optional<u32> gap;
    for (u32 frame = next; frame < std::min(kFrames, gap.value_or(frame) + window + 1); ++frame) {
      const ndv_frame_header header = write_frame(first_psn + frame, 8);
      if (sequence.dice_for(header).happens(50'000)) {
        gap = gap.value_or(frame);
        lost.insert(frame == tried ? frame : kFrames);
      }
      sequence.pass(header);
      tried = std::max(tried, frame + 1);
    }
    next = gap.value_or(kFrames);
  }
  return lost;
}

TEST_CASE("a connection's losses depend neither on its PSNs nor on what it has repeated") {
  const std::set<u32> lost = first_tries_lost(7, 0, 0);
  CHECK(lost.size() > 70);
  CHECK(first_tries_lost(7, kPsnMask - 1000, 0) == lost);
  CHECK(first_tries_lost(7, 12345, 30) == lost);
  CHECK(first_tries_lost(8, 0, 0) != lost);
}

TEST_CASE("each connection has its own choices, which start afresh with a fault") {
  host::SequenceKeys keys;
  const u64 first = keys.next(1, 1, false);
  const u64 second = keys.next(1, 1, false);
  CHECK(first != second);
  CHECK(keys.next(1, 2, true) != first);
  CHECK(keys.next(1, 2, false) == first);
  CHECK(keys.next(1, 2, false) == second);
}

}  // namespace
}  // namespace ndv::test
