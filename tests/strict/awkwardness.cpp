// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What strict mode must let a right program do, without a report and with the right result.
#include <atomic>
#include <span>
#include <thread>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

TEST_CASE_METHOD(Pair, "The device's own writes to a source are no change", "[strict]") {
  connect();
  const Buffer shared = here.random(4096);
  const Buffer remote = there.random(4096);
  const Buffer word = there.blank(8);
  const ibv_wr_opcode opcode = GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD);
  // The send is refused, and read again, until there is a receive.
  a.post(wr::send(shared));
  REQUIRE(b.perform(opcode == IBV_WR_RDMA_WRITE
                        ? wr::write(remote, shared)
                        : wr::fetch_add(word, shared.first(8), 1)) == done());
  const Buffer sink = b.expect(4096);
  CHECK(a.sent() == done());
  CHECK(b.received() == done());
  CHECK(same(sink, shared));
}

TEST_CASE_METHOD(Pair, "Poison spares what an earlier request has yet to send", "[strict]") {
  connect();
  const Buffer local = here.random(5000);
  const Buffer remote = there.blank(5000);
  const std::vector<uint8_t> original(local.bytes, local.bytes + local.length);
  a.post_list({wr::write(local, remote).unsignalled(), wr::read(local, remote)});
  REQUIRE(a.sent() == done());
  CHECK(std::ranges::equal(original, std::span(remote.bytes, remote.length)));
  CHECK(same(local, remote));
}

TEST_CASE_METHOD(Single, "Poison spares a read onto its own source", "[strict]") {
  Endpoint end(host);
  join(end, end);
  const Buffer bytes = host.random(100);
  const std::vector<uint8_t> original(bytes.bytes, bytes.bytes + bytes.length);
  REQUIRE(end.perform(wr::read(bytes, bytes)) == done());
  CHECK(std::ranges::equal(original, std::span(bytes.bytes, bytes.length)));
}

TEST_CASE_METHOD(Single, "Poison spares what an earlier read has yet to fetch", "[strict]") {
  Endpoint end(host);
  join(end, end);
  const Buffer first = host.random(100);
  const Buffer second = host.random(100);
  const Buffer saved = host.blank(100);
  const std::vector<uint8_t> original(first.bytes, first.bytes + first.length);
  end.post_list(
      {wr::read(saved, first).unsignalled(), wr::read(first, second).with(IBV_SEND_FENCE)});
  REQUIRE(end.sent() == done());
  CHECK(std::ranges::equal(original, std::span(saved.bytes, saved.length)));
  CHECK(same(first, second));
}

TEST_CASE_METHOD(Pair, "A fence covers the requests behind it too", "[strict]") {
  connect();
  const Buffer local = here.blank(200'000);
  const Buffer source = there.random(200'000);
  const Buffer copy = there.blank(200'000);
  a.post_list({wr::read(local, source).unsignalled(),
               wr::write(Buffers{}, copy).with(IBV_SEND_FENCE).unsignalled(),
               wr::write(local, copy)});
  REQUIRE(a.sent() == done());
  CHECK(same(copy, source));
}

TEST_CASE_METHOD(Pair, "As many reads as agreed may be in flight", "[strict]") {
  connect({.reads = 4, .responder_reads = 4});
  const Buffer remote = there.random(16);
  const Buffer local = here.blank(16);
  for (int i = 0; i < 16; ++i) {
    a.post(wr::read(local.slice(i, 1), remote.slice(i, 1)));
  }
  for (int i = 0; i < 16; ++i) {
    REQUIRE(a.sent() == done());
  }
  CHECK(same(local, remote));
}

TEST_CASE_METHOD(Pair, "A program that only watches memory gets its data", "[strict]") {
  connect();
  const Buffer source = here.random(64);
  const Buffer sink = b.expect(64);
  a.post(wr::send(source));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (std::atomic_ref(sink.bytes[63]) != source.bytes[63]) {
    REQUIRE(std::chrono::steady_clock::now() < deadline);
    std::this_thread::yield();
  }
  CHECK(same(sink, source));
}

TEST_CASE_METHOD(Pair, "Relaxed writes have landed, in order, once a send has come", "[strict]") {
  connect();
  const Buffer target = there.blank(3000, full_access | IBV_ACCESS_RELAXED_ORDERING);
  for (int round = 0; round < 20; ++round) {
    const Buffer last = here.random(3000);
    b.receive({});
    a.post_list({wr::write(here.random(3000), target).unsignalled(),
                 wr::write(last, target).unsignalled(), wr::send({})});
    REQUIRE(b.received() == done());
    REQUIRE(same(target, last));
    REQUIRE(a.sent() == done());
  }
}

TEST_CASE_METHOD(Single, "A cache may keep a region for the next owner of its bytes", "[strict]") {
  constexpr uint32_t size = 1000;
  Endpoint end(host);
  join(end, end);
  const Buffer target = host.blank(size);
  ibv_mr* cached = nullptr;
  // Without the quarantine, the allocator would give the same block each time.
  for (int round = 0; round < 10; ++round) {
    const std::unique_ptr<uint8_t[]> block(new uint8_t[size]());
    if (cached == nullptr || cached->addr != block.get()) {
      cached = host.create([&] { return ibv_reg_mr(host.pd, block.get(), size, 0); });
    }
    const Buffer source{block.get(), reinterpret_cast<uintptr_t>(block.get()), size, cached->lkey};
    REQUIRE(end.perform(wr::write(source, target)) == done());
  }
}

TEST_CASE_METHOD(Pair, "Successes that are put off come before a flush", "[strict]") {
  connect();
  const Buffer source = here.random(8);
  for (uint64_t id = 0; id < 12; ++id) {
    b.expect(8);
    a.post(wr::send(source).id(id));
  }
  a.post(wr::write(source, there.blank(8).at(0)).id(12));
  a.post(wr::send(source).id(13));
  for (uint64_t id = 0; id < 12; ++id) {
    REQUIRE(a.sent() == done(id));
  }
  CHECK(a.sent() == failed(IBV_WC_REM_ACCESS_ERR, 12));
  const Completion last = a.sent();
  CHECK(last == flushed(13));
  CHECK(last.qp_num == a.qpn);
  CHECK((last.byte_len | 0x80808080) == 0xdbdbdbdb);
}

}  // namespace
}  // namespace ndv::test
