// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/mman.h>

#include <cstring>
#include <random>

#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

using namespace ndv::host;
using namespace ndv::shm;

constexpr u32 kMaxFramePayload = max_payload_for(kSmallBulk);
using Receipts = std::vector<u64>;

struct BothEnds {
  BothEnds() {
    writer.attach(file, kSmallBulk);
    reader.attach(file, kSmallBulk);
  }

  Receipts retire() {
    Receipts receipts;
    writer.retire(writer.consumed(), [&](u64 receipt) { receipts.push_back(receipt); });
    return receipts;
  }

  bool put(const OwnedFrame& sent) {
    retire();
    return writer.has_room_for(sent.frame) && (test::put(writer, sent.frame), true);
  }

  u32 fill_with(const OwnedFrame& sent) {
    u32 count = 0;
    while (put(sent)) {
      ++count;
    }
    return count;
  }

  std::vector<u8> take(bool accepts = true) {
    must_hold(reader.take(slot) && (payload = reader.payload_of(slot)) != nullptr,
              "taking a frame");
    std::vector<u8> bytes(payload,
                          payload + (has_payload(slot.header.op) ? slot.header.length : 0));
    accepts ? reader.release() : reader.refuse();
    return bytes;
  }

  fabric::Descriptor file = make_shared_file("test", ring_size(kSmallBulk));
  RingWriter writer;
  RingReader reader;
  Slot slot{};
  const u8* payload = nullptr;
};

}  // namespace

TEST_CASE_METHOD(BothEnds, "frames of every kind and size come whole, across many wraps") {
  const auto op = GENERATE(NDV_FRAME_SEND, NDV_FRAME_WRITE, NDV_FRAME_READ_DATA);
  for (u32 count = 0; count < 4 * kSlots; ++count) {
    OwnedFrame sent(op, count % 5 != 0 ? count % 130 : kMaxFramePayload - count);
    ndv_frame_header& header = sent.frame.header;
    header.psn = count;
    header.key = ~count;
    header.address = ~u64{count};
    REQUIRE(put(sent));
    REQUIRE(take() == sent.bytes);
    const size_t used = op == NDV_FRAME_WRITE ? offsetof(ndv_frame_header, operand)
                                              : offsetof(ndv_frame_header, address);
    REQUIRE(std::memcmp(&slot.header, &header, used) == 0);
    REQUIRE(!reader.has_frame());
  }
}

TEST_CASE_METHOD(BothEnds, "a frame without payload keeps all of its header") {
  OwnedFrame sent(GENERATE(NDV_FRAME_READ, NDV_FRAME_COMPARE_SWAP, NDV_FRAME_ATOMIC_DATA), 0);
  sent.frame.header.length = NDV_MAX_MESSAGE;
  sent.frame.header.address = 1;
  sent.frame.header.operand = 2;
  sent.frame.header.compare = 3;
  REQUIRE(put(sent));
  CHECK(take().empty());
  CHECK(std::memcmp(&slot.header, &sent.frame.header, sizeof(ndv_frame_header)) == 0);
}

TEST_CASE_METHOD(BothEnds, "a small frame takes one cache line, and brings the opposite count") {
  const auto op = GENERATE(NDV_FRAME_SEND, NDV_FRAME_WRITE, NDV_FRAME_READ_DATA);
  for (u32 length = 1; length <= (op == NDV_FRAME_WRITE ? 16 : 24); ++length) {
    const OwnedFrame sent(op, length);
    REQUIRE(fits_inline(sent.frame.header));
    writer.put_inline(sent.frame.header, sent.bytes.data(), 0, {length});
    CHECK(take() == sent.bytes);
    CHECK(slot.consumed.word == length);
  }
}

TEST_CASE_METHOD(BothEnds, "each datagram comes with its own path") {
  for (const u8 hop_limit : {0, 5, 5, 6, 5}) {
    OwnedFrame sent(NDV_FRAME_SEND, 20 * hop_limit, NDV_QPT_UD);
    sent.path.hop_limit = hop_limit;
    REQUIRE(put(sent));
    CHECK(take() == sent.bytes);
    CHECK(reader.path().hop_limit == hop_limit);
  }
}

TEST_CASE_METHOD(BothEnds, "a full ring takes NAKs, and a frame for each one read") {
  const u32 length = GENERATE(8U, kMaxFramePayload);
  const OwnedFrame sent(NDV_FRAME_SEND, length);
  const u32 count = fill_with(sent);
  CHECK(count == (length == 8 ? kDataSlots : kSmallBulk / length));
  CHECK(take() == sent.bytes);
  CHECK(fill_with(sent) == 1);
  CHECK(fill_with(OwnedFrame(NDV_FRAME_ACK, 0)) == kSlots - count);
}

TEST_CASE_METHOD(BothEnds,
                 "the count acknowledges each QP's last frame, and none that is refused") {
  constexpr u64 kOne = u64{1} << 40;
  constexpr u64 kOther = u64{2} << 40;
  const OwnedFrame sent(NDV_FRAME_SEND, 8);
  const auto pass = [&](const Receipts& receipts, size_t refused) {
    for (size_t i = 0; i < receipts.size(); ++i) {
      test::put(writer, sent.frame, receipts[i]);
      take(i != refused);
    }
    return retire();
  };
  // Often enough for both counts to wrap.
  for (int round = 0; round < 40000; ++round) {
    if (pass({kOne + 1, kOne + 2, kOther + 7, 0, kOne + 3}, 5) !=
            Receipts{kOne + 2, kOther + 7, kOne + 3} ||
        pass({kOne + 4, kOne + 5}, 1) != Receipts{kOne + 4} || !pass({kOne + 5}, 0).empty() ||
        pass({kOne + 9, kOne + 5}, 2) != Receipts{kOne + 9, kOne + 5}) {
      FAIL("in round " << round);
    }
  }
  CHECK(writer.in_use() == 0);
}

TEST_CASE_METHOD(BothEnds, "a request is held until it is refused, or its receipt is retired") {
  OwnedFrame sent(NDV_FRAME_SEND, 8);
  for (const u32 qpn : {1, 2, 3}) {
    sent.frame.header.src_qpn = qpn;
    test::put(writer, sent.frame, qpn);
  }
  take(false);
  take();
  CHECK(!writer.holds_request_of(1, true));
  CHECK(writer.holds_request_of(2, false));
  CHECK((writer.holds_request_of(3, true) && !writer.holds_request_of(3, false)));
  retire();
  CHECK(!writer.holds_request_of(2, true));
}

TEST_CASE_METHOD(BothEnds, "only an unread response from a QP counts as its response") {
  OwnedFrame request(NDV_FRAME_SEND, 8);
  OwnedFrame response(NDV_FRAME_ACK, 0);
  request.frame.header.src_qpn = 1;
  response.frame.header.src_qpn = 2;
  REQUIRE((put(request) && put(response)));
  CHECK(!reader.has_response_from(1));
  CHECK(reader.has_response_from(2));
  take();
  take();
  CHECK(!reader.has_response_from(2));
}

TEST_CASE_METHOD(BothEnds, "the reader refuses a corrupt slot") {
  REQUIRE(put(OwnedFrame(NDV_FRAME_SEND, 8)));
  Slot& shared = writer.layout()->slots[0];
  CHECK(!reader.is_corrupt());
  SECTION("stamp") {
    shared.stamp = 2;
    CHECK((!reader.has_frame() && reader.is_corrupt()));
  }
  SECTION("length") {
    shared.header.length = kMaxFramePayload + 1;
    CHECK((reader.take(slot) && reader.payload_of(slot) == nullptr));
  }
  SECTION("path") {
    shared.flags = kSlotFlags + 1;
    CHECK((reader.take(slot) && reader.payload_of(slot) == nullptr));
  }
}

TEST_CASE_METHOD(BothEnds, "the writer refuses a count that the reader cannot have") {
  REQUIRE(put(OwnedFrame(NDV_FRAME_SEND, kLineSize)));
  writer.layout()->consumed = {GENERATE(2 * Consumed::kFrame, 1U, ~0U)};
  CHECK(writer.has_news());
  CHECK((retire().empty() && writer.in_use() == 1));
}

TEST_CASE_METHOD(BothEnds, "no slot leads the reader outside the ring") {
  std::mt19937 random(1);
  const u8* end = reinterpret_cast<u8*>(reader.layout()) + ring_size(kSmallBulk);
  for (u32 count = 0; count < 16 * kSlots; ++count) {
    Slot& shared = writer.layout()->slots[count % kSlots];
    shared.stamp = count + 1;
    shared.flags = random() & kSlotFlags;
    shared.header.op = random() % 10;
    shared.header.length = random() % (kMaxFramePayload + 1);
    const size_t length = take().size();
    REQUIRE((length <= 24 || payload + length <= end));
  }
}

TEST_CASE("a ring that is short, or could be made so, is refused") {
  const fabric::Descriptor unsealed(memfd_create("test", MFD_CLOEXEC));
  REQUIRE(ftruncate(unsealed.get(), ring_size(kSmallBulk)) == 0);
  RingReader reader;
  CHECK_THROWS_WITH(reader.attach(unsealed, kSmallBulk), contains("unsealed"));
  CHECK_THROWS_WITH(reader.attach(make_shared_file("test", 4096), kSmallBulk), contains("size"));
  CHECK(!reader.has_frame());
}

}  // namespace ndv::test
