// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <sys/mman.h>

#include <cstring>
#include <random>

#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

using namespace ndv::host;
using namespace ndv::shm;

struct BothEnds {
  BothEnds() { reader.attach(file, kSmallBulk); }

  bool put(const OwnedFrame& sent) {
    return writer.has_room_for(sent.frame) && (writer.put(sent.frame), true);
  }

  u32 fill_with(const OwnedFrame& sent) {
    u32 count = 0;
    while (put(sent)) {
      ++count;
    }
    return count;
  }

  std::vector<u8> take() {
    must_hold(reader.has_frame() && reader.take(arrival), "taking a frame");
    std::vector<u8> bytes(arrival.span.length);
    ndv_payload_read(&arrival.frame.payload, bytes.data());
    reader.release();
    return bytes;
  }

  fabric::Descriptor file = make_shared_file("test", ring_size(kSmallBulk));
  RingWriter writer{file, kSmallBulk};
  RingReader reader;
  Arrival arrival{};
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
    REQUIRE(std::memcmp(&arrival.frame.header, &header, used) == 0);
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
  CHECK(std::memcmp(&arrival.frame.header, &sent.frame.header, sizeof(ndv_frame_header)) == 0);
}

TEST_CASE_METHOD(BothEnds, "a small frame takes one cache line") {
  const OwnedFrame send(NDV_FRAME_SEND, 24);
  const OwnedFrame write(NDV_FRAME_WRITE, 16);
  REQUIRE((put(send) && put(write)));
  take();
  take();
  CHECK(writer.layout()->consumed == 2);
}

TEST_CASE_METHOD(BothEnds, "each datagram comes with its own path") {
  for (const u8 hop_limit : {0, 5, 5, 6, 5}) {
    OwnedFrame sent(NDV_FRAME_SEND, 20 * hop_limit, NDV_QPT_UD);
    sent.path.hop_limit = hop_limit;
    REQUIRE(put(sent));
    CHECK(take() == sent.bytes);
    CHECK(arrival.frame.path->hop_limit == hop_limit);
  }
}

TEST_CASE_METHOD(BothEnds, "a full ring takes acknowledgements, and a frame for each one read") {
  const u32 length = GENERATE(8U, kMaxFramePayload);
  const OwnedFrame sent(NDV_FRAME_SEND, length);
  const u32 count = fill_with(sent);
  CHECK(count == (length == 8 ? kDataSlots : kSmallBulk / length));
  CHECK(take() == sent.bytes);
  CHECK(fill_with(sent) == 1);
  CHECK(fill_with(OwnedFrame(NDV_FRAME_ACK, 0)) == kSlots - count);
  CHECK(reader.is_backlogged());
}

TEST_CASE_METHOD(BothEnds, "a ticket is held until its frame is released") {
  const OwnedFrame sent(NDV_FRAME_SEND, 8);
  const u32 first = writer.put(sent.frame);
  const u32 second = writer.put(sent.frame);
  take();
  writer.refresh();
  CHECK(!writer.holds(first));
  CHECK(writer.holds(second));
  CHECK(!writer.holds(second + 1));
}

TEST_CASE_METHOD(BothEnds, "only an unread answer from a QP counts as its answer") {
  OwnedFrame request(NDV_FRAME_SEND, 8);
  OwnedFrame answer(NDV_FRAME_ACK, 0);
  request.frame.header.src_qpn = 1;
  answer.frame.header.src_qpn = 2;
  REQUIRE((put(request) && put(answer)));
  CHECK(!reader.has_answer_from(1));
  CHECK(reader.has_answer_from(2));
  take();
  take();
  CHECK(!reader.has_answer_from(2));
}

TEST_CASE_METHOD(BothEnds, "the reader refuses a corrupt slot") {
  REQUIRE(put(OwnedFrame(NDV_FRAME_SEND, 8)));
  Slot& slot = writer.layout()->slots[0];
  SECTION("stamp") {
    slot.stamp = 2;
  }
  SECTION("length") {
    slot.header.length = kMaxFramePayload + 1;
  }
  SECTION("path") {
    slot.flags = kSlotFlags + 1;
  }
  REQUIRE(reader.has_frame());
  CHECK(!reader.take(arrival));
}

TEST_CASE_METHOD(BothEnds, "the writer refuses a position that the reader cannot have") {
  REQUIRE(put(OwnedFrame(NDV_FRAME_SEND, kLineSize)));
  const u64 line = u64{kLineSize} << 32;
  writer.layout()->consumed = GENERATE_COPY(line + 2, 2 * line + 1, u64{1}, ~u64{0});
  writer.refresh();
  CHECK(writer.is_corrupt());
}

TEST_CASE_METHOD(BothEnds, "no slot leads the reader outside the ring") {
  std::mt19937 random(1);
  const auto end = reinterpret_cast<uintptr_t>(reader.layout()) + ring_size(kSmallBulk);
  for (u32 count = 0; count < 16 * kSlots; ++count) {
    Slot& slot = writer.layout()->slots[count % kSlots];
    slot.stamp = count / kSlots + 1;
    slot.flags = random() & kSlotFlags;
    slot.header.op = random() % 10;
    slot.header.length = random() % (kMaxFramePayload + 1);
    take();
    REQUIRE((arrival.span.length <= 24 || arrival.span.offset + arrival.span.length <= end));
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
