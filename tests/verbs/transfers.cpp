// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Sends, writes and reads that succeed.
#include <atomic>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

// Around each multiple of the smallest and largest MTU, and around sizes at which a device is
// likely to change its method.
std::vector<uint32_t> awkward_sizes() {
  std::vector<uint32_t> sizes{1, 2, 3, 7, 8, 9};
  for (const uint32_t edge : {64, 256, 512, 1024, 2048, 3072, 4096, 8192, 16384, 65536}) {
    sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
  }
  return sizes;
}

TEST_CASE_METHOD(Pair, "A send lands in the receive, and both sides learn of it") {
  connect({.type = each_transport()});
  const Buffer message = here.random(100);
  const Buffer sink = b.expect(200, 0xfedcba9876543210);
  const Completion sent = a.perform(wr::send(message).id(0x0123456789abcdef));
  REQUIRE(sent == done(0x0123456789abcdef));
  CHECK(sent.opcode == IBV_WC_SEND);
  CHECK(sent.qp_num == a.qpn);
  const Completion received = b.received();
  REQUIRE(received == done(0xfedcba9876543210));
  CHECK(received.opcode == IBV_WC_RECV);
  CHECK(received.qp_num == b.qpn);
  CHECK(received.byte_len == b.header() + 100);
  CHECK(!received.has(IBV_WC_WITH_IMM | IBV_WC_WITH_INV));
  CHECK(same(sink.first(100), message));
  CHECK(sink.from(100).is_blank());
}

TEST_CASE_METHOD(Pair, "A send carries immediate data") {
  connect({.type = each_transport()});
  const Buffer message = here.random(100);
  const Buffer sink = b.expect(100);
  REQUIRE(a.perform(wr::send(message).immediate(0x01020304)) == done());
  const Completion received = b.received();
  REQUIRE(received == done());
  CHECK(received.opcode == IBV_WC_RECV);
  CHECK(received.has(IBV_WC_WITH_IMM));
  CHECK(received.immediate() == 0x01020304);
  CHECK(same(sink, message));
}

TEST_CASE_METHOD(Pair, "A write needs nothing from its target") {
  connect({.type = each_connected_transport()});
  const Buffer message = here.random(3000);
  const Buffer target = there.blank(3000);
  b.expect(8);
  const Completion sent = a.perform(wr::write(message, target));
  REQUIRE(sent == done());
  CHECK(sent.opcode == IBV_WC_RDMA_WRITE);
  CHECK(eventually([&] { return same(target, message); }));
  CHECK(b.receives_nothing());
}

TEST_CASE_METHOD(Pair, "A write with immediate data uses up a receive, but not its buffer") {
  connect({.type = each_connected_transport()});
  const Buffer message = here.random(3000);
  const Buffer target = there.blank(3000);
  const Buffer unused = b.expect(8, 5);
  REQUIRE(a.perform(wr::write(message, target).immediate(77)) == done());
  const Completion received = b.received();
  REQUIRE(received == done(5));
  CHECK(received.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
  CHECK(received.has(IBV_WC_WITH_IMM));
  CHECK(received.immediate() == 77);
  CHECK(received.byte_len == 3000);
  CHECK(same(target, message));
  CHECK(unused.is_blank());
}

TEST_CASE_METHOD(Pair, "A read needs nothing from its target") {
  connect();
  const Buffer target = there.random(3000, IBV_ACCESS_REMOTE_READ);
  const Buffer sink = here.blank(3000, IBV_ACCESS_LOCAL_WRITE);
  const Completion sent = a.perform(wr::read(sink, target));
  REQUIRE(sent == done());
  CHECK(sent.opcode == IBV_WC_RDMA_READ);
  CHECK(sent.byte_len == 3000);
  CHECK(same(sink, target));
}

TEST_CASE_METHOD(Pair, "Messages of awkward sizes and alignments are in place on completion") {
  connect({.mtu = GENERATE(IBV_MTU_256, device().port.active_mtu)});
  const auto opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
  const Buffer local = here.blank(66000);
  const Buffer remote = there.blank(66000);
  for (const uint32_t size : awkward_sizes()) {
    CAPTURE(opcode, size);
    const Buffer near = local.slice(size % 7, size);
    const Buffer far = remote.slice(size % 11, size);
    const Buffer& sink = opcode == IBV_WR_RDMA_READ ? near : far;
    (opcode == IBV_WR_RDMA_READ ? far : near).randomize();
    if (opcode == IBV_WR_SEND) {
      b.receive(far);
    }
    REQUIRE(a.perform(wr::any(opcode, near, far)) == done());
    REQUIRE(same(near, far));
    REQUIRE((sink.slice(-1, 1).is_blank() && sink.slice(size, 16).is_blank()));
    REQUIRE((opcode != IBV_WR_SEND || b.received().byte_len == size));
    sink.erase();
  }
}

TEST_CASE_METHOD(Pair, "Large messages arrive whole") {
  connect({.type = each_connected_transport()});
  const Buffer message = here.random((1 << 20) + 1);
  const Buffer target = there.blank(message.length);
  const Buffer sink = b.expect(message.length);
  a.post(wr::write(message, target).unsignalled());
  REQUIRE(a.perform(wr::send(message)) == done());
  REQUIRE(b.received() == done());
  CHECK(same(target, message));
  CHECK(same(sink, message));
  if (a.options.type == IBV_QPT_RC) {
    message.erase();
    REQUIRE(a.perform(wr::read(message, target)) == done());
    CHECK(same(message, target));
  }
}

TEST_CASE_METHOD(Pair, "The last byte of a write is visible last") {
  connect();
  const Buffer source = here.blank(300000);
  const Buffer target = there.blank(source.length);
  std::vector<uint32_t> sizes = awkward_sizes();
  sizes.push_back(source.length);
  for (const uint32_t size : sizes) {
    CAPTURE(size);
    source.first(size).randomize();
    target.first(size).erase();
    bool whole = false;
    std::atomic<bool> watching = false;
    std::jthread watcher{[&] {
      const std::atomic_ref last{target.bytes[size - 1]};
      watching = true;
      whole = eventually([&] { return last.load() == source.bytes[size - 1]; }) &&
              same(target.first(size), source.first(size));
    }};
    REQUIRE(eventually([&] { return watching.load(); }));
    REQUIRE(a.perform(wr::write(source.first(size), target)) == done());
    watcher.join();
    REQUIRE(whole);
  }
}

TEST_CASE_METHOD(Pair, "A send gathers and a receive scatters") {
  connect({.type = each_transport(), .sges = 5});
  const Buffers message = pieces(here.random(2000), 5, 200);
  const Buffer memory = there.blank(2000);
  Buffers sink = pieces(memory, 4, 250);
  Buffers receive = sink;
  receive.insert(receive.begin(), b.header() > 0 ? 1 : 0, there.blank(grh_size));
  b.receive(receive);
  REQUIRE(a.perform(wr::send(message)) == done());
  REQUIRE(b.received().byte_len == b.header() + 1000);
  CHECK(same(sink, message));
  for (const Buffer& gap : pieces(memory.from(250), 4, 250)) {
    CHECK(gap.is_blank());
  }
}

TEST_CASE_METHOD(Pair, "A write gathers and a read scatters, across regions") {
  connect();
  const uint32_t unit = GENERATE(1, 700, 40000);
  const Buffers message{here.random(unit), here.random(3 * unit), here.random(2 * unit)};
  const Buffers sink{here.blank(4 * unit), here.blank(1), here.blank(2 * unit - 1)};
  const Buffer target = there.blank(6 * unit);
  REQUIRE(a.perform(wr::write(message, target)) == done());
  CHECK(same(target, message));
  REQUIRE(a.perform(wr::read(sink, target)) == done());
  CHECK(same(sink, message));
}

TEST_CASE_METHOD(Pair, "Empty elements of a list are passed over") {
  connect();
  const Buffer message = here.random(64);
  const Buffer sink = there.blank(64);
  b.receive({sink.first(0), sink.first(10), sink.first(0), sink.from(10)});
  REQUIRE(a.perform(wr::send({message.first(30), message.first(0), message.from(30)})) == done());
  CHECK(b.received().byte_len == 64);
  CHECK(same(sink, message));
}

TEST_CASE_METHOD(Pair, "A send may be empty") {
  connect({.type = each_transport()});
  const Buffer memory = there.blank(grh_size);
  for (const Request& request :
       {wr::send({}), wr::send({}).immediate(1), wr::send({}).with(IBV_SEND_INLINE)}) {
    b.receive(b.header() > 0 ? Buffers{memory} : Buffers{});
    REQUIRE(a.perform(request) == done());
    const Completion received = b.received();
    REQUIRE(received == done());
    CHECK(received.byte_len == b.header());
  }
}

TEST_CASE_METHOD(Pair, "An empty write or read needs no key") {
  connect();
  CHECK(a.perform(wr::write({}, {})) == done());
  CHECK(a.perform(wr::read({}, {})) == done());
  b.receive({});
  CHECK(a.perform(wr::write({}, {}).immediate(9)) == done());
  const Completion received = b.received();
  CHECK(received.immediate() == 9);
  CHECK(received.byte_len == 0);
}

TEST_CASE_METHOD(Pair, "Inline data needs no key, and is copied before the call returns") {
  connect();
  const Buffer message = here.unregistered(64);
  const Buffer copy = here.unregistered(64);
  message.randomize();
  std::copy_n(message.bytes, message.length, copy.bytes);
  const Buffer target = there.blank(64);
  // With no receive posted, both requests stay in the queue.
  a.post(wr::send(message).with(IBV_SEND_INLINE));
  a.post(wr::write(message, target).with(IBV_SEND_INLINE));
  message.erase();
  const Buffer sink = b.expect(64);
  REQUIRE(a.sent() == done());
  REQUIRE(a.sent() == done());
  CHECK(same(sink, copy));
  CHECK(same(target, copy));
}

TEST_CASE_METHOD(Pair, "Several inline buffers of any size arrive whole") {
  connect({.type = each_transport(), .max_inline = 256});
  const Buffer memory = here.random(1024);
  const Buffer sink = there.blank(b.header() + 256);
  for (const uint32_t size : {1, 3, 4, 11, 12, 15, 16, 20, 43, 44, 45, 60, 63, 64}) {
    CAPTURE(size);
    const Buffers message = pieces(memory, 4, size);
    b.receive(sink);
    REQUIRE(a.perform(wr::send(message).with(IBV_SEND_INLINE)) == done());
    REQUIRE(b.received().byte_len == b.header() + 4 * size);
    REQUIRE(same(sink.slice(b.header(), 4 * size), message));
  }
}

TEST_CASE_METHOD(Pair, "Only signalled requests complete, and that frees the earlier ones") {
  connect({.type = each_transport(), .depth = 4});
  const Buffer message = here.random(8);
  const Buffer sink = there.blank(64);
  for (uint64_t round = 0; round < 10; ++round) {
    for (int i = 0; i < 4; ++i) {
      b.receive(sink);
    }
    const Request quiet = wr::send(message).unsignalled();
    a.post_list({quiet, quiet, quiet, wr::send(message).id(round)});
    REQUIRE(a.sent() == done(round));
    for (int i = 0; i < 4; ++i) {
      REQUIRE(b.received() == done());
    }
  }
  CHECK(a.sends_nothing());
}

TEST_CASE_METHOD(Pair, "A QP that signals everything ignores the flag") {
  connect({.signal_all = true});
  CHECK(a.perform(wr::write({}, {}).unsignalled().id(3)) == done(3));
}

TEST_CASE_METHOD(Pair, "Requests of all kinds and sizes take effect in order") {
  connect();
  const Buffer large = here.random(200000);
  const Buffer small = here.random(8);
  const Buffer target = there.blank(large.length);
  const Buffer echo = here.blank(large.length);
  const Buffer sink = b.expect(8);
  a.post_list({wr::write(small, target.from(8)).id(0), wr::write(large, target).id(1),
               wr::write(small, target).id(2), wr::send(small).id(3),
               wr::read(echo, target).id(4)});
  REQUIRE(b.received() == done());
  CHECK(same(sink, small));
  CHECK(same(target, {small, large.from(8)}));
  for (uint64_t id = 0; id < 5; ++id) {
    REQUIRE(a.sent() == done(id));
  }
  CHECK(same(echo, target));
}

TEST_CASE_METHOD(Pair, "A fenced request waits for the reads before it") {
  connect();
  const Buffer original = there.random(100000);
  const Buffer relay = here.blank(original.length);
  const Buffer copy = there.blank(original.length);
  a.post_list(
      {wr::read(relay, original).unsignalled(), wr::write(relay, copy).with(IBV_SEND_FENCE)});
  REQUIRE(a.sent() == done());
  CHECK(same(copy, original));
}

TEST_CASE_METHOD(Pair, "More reads may be posted than may be outstanding") {
  const uint8_t reads = GENERATE(1, 16);
  connect({.depth = 40, .reads = reads, .responder_reads = reads});
  const Buffer target = there.random(40 * 1500);
  const Buffer sink = here.blank(target.length);
  std::vector<Request> requests;
  for (int64_t i = 0; i < 40; ++i) {
    requests.push_back(wr::read(sink.slice(i * 1500, 1500), target.slice(i * 1500, 1500)).id(i));
  }
  a.post_list(requests);
  for (uint64_t i = 0; i < 40; ++i) {
    REQUIRE(a.sent() == done(i));
  }
  CHECK(same(sink, target));
}

TEST_CASE_METHOD(Pair, "Two QPs send to each other at once") {
  connect();
  const uint32_t size = GENERATE(16, 100000);
  const Buffer from_a = here.random(size);
  const Buffer from_b = there.random(size);
  // Nothing has a receive yet, so the two queues fill and then drain together.
  for (uint64_t i = 0; i < 8; ++i) {
    a.post(wr::send(from_a).id(i));
    b.post(wr::send(from_b).id(i));
  }
  Buffers at_a;
  Buffers at_b;
  for (uint64_t i = 0; i < 8; ++i) {
    at_a.push_back(a.expect(size, i));
    at_b.push_back(b.expect(size, i));
  }
  for (uint64_t i = 0; i < 8; ++i) {
    for (const Completion& completion : {a.sent(), b.sent(), a.received(), b.received()}) {
      REQUIRE(completion == done(i));
    }
    REQUIRE((same(at_a[i], from_b) && same(at_b[i], from_a)));
  }
}

TEST_CASE_METHOD(Single, "A QP can be connected to itself") {
  Endpoint self{host, {.type = each_transport()}};
  join(self, self);
  CHECK(delivers(self, self));
  if (self.options.type == IBV_QPT_RC) {
    const Buffer source = host.random(100000);
    const Buffer written = host.blank(source.length);
    const Buffer read = host.blank(source.length);
    CHECK(self.perform(wr::write(source, written)) == done());
    CHECK(self.perform(wr::read(read, written)) == done());
    CHECK(same(read, source));
  }
}

TEST_CASE_METHOD(Pair, "A send waits for a receive that is posted late") {
  connect();
  const Buffer message = here.random(GENERATE(8, 100000));
  const Buffer target = there.blank(message.length);
  const bool writing = GENERATE(false, true);
  a.post(writing ? wr::write(message, target).immediate(1) : wr::send(message));
  CHECK(a.sends_nothing());
  b.receive(target);
  CHECK(a.sent() == done());
  CHECK(b.received() == done());
  CHECK(same(target, message));
}

TEST_CASE_METHOD(Pair, "A request waits for a peer that reaches RTR late") {
  open({.timeout = 15});
  a.advance();
  b.advance(IBV_QPS_INIT);
  const Buffer message = here.random(100);
  const Buffer sink = b.expect(100);
  a.post(wr::any(GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE), message, sink));
  CHECK(a.sends_nothing());
  CHECK(sink.is_blank());
  b.advance(IBV_QPS_RTR);
  CHECK(a.sent() == done());
  CHECK(same(sink, message));
}

}  // namespace
}  // namespace ndv::test
