// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Processes that are killed or stopped, and connections that come and go.
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "tests/reliability/activity.hpp"
#include "tests/reliability/call.hpp"
#include "tests/reliability/machine.hpp"
#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

// librdmacm keeps its device open for good, so the process that runs the cases does not use it: the
// device may be removed later.
struct Station {
  uint16_t port_of(rdma_cm_id* id) {
    return peer.run([=] { return rdma_get_src_port(id); });
  }
  rdma_cm_id* listen(uint16_t number = 0) {
    return peer.run([=] { return cm::listen(number); });
  }
  rdma_cm_id* dial(uint16_t number) {
    return peer.run([=] { return cm::dial(number); });
  }
  rdma_cm_id* answer(rdma_cm_id* listener) {
    return peer.run([=] { return cm::answer(listener); });
  }
  rdma_cm_event_type next_event(rdma_cm_id* id) {
    return peer.run([=] { return cm::next_event(id); });
  }
  void hang_up(rdma_cm_id* id) {
    must_hold(peer.run([=] { return rdma_disconnect(id); }) == 0, "rdma_disconnect");
  }
  void destroy(rdma_cm_id* id) {
    peer.run([=] {
      cm::destroy(id);
      return true;
    });
  }
  Holdings held() {
    return peer.run([] { return holdings(); });
  }

  // The cases leave ids behind, which a leak checker would report at exit.
  ~Station() { peer.kill(); }

  Peer peer;
};

struct Call {
  Call(Station& client, Station& server, rdma_cm_id* listener)
      : caller(client.dial(server.port_of(listener))), callee(server.answer(listener)) {
    REQUIRE(client.next_event(caller) == RDMA_CM_EVENT_ESTABLISHED);
    REQUIRE(server.next_event(callee) == RDMA_CM_EVENT_ESTABLISHED);
  }

  rdma_cm_id* caller;
  rdma_cm_id* callee;
};

// Allocators keep a little in hand, and the CM remembers a connection for a while. A leak of one
// descriptor, mapping, file or page in each round is beyond these bounds.
void check_flat(Station& station, int rounds, const std::function<void()>& round) {
  for (int warm = 0; warm < 3; ++warm) {
    round();
  }
  settle();
  const Holdings before = station.held();
  for (int done = 0; done < rounds; ++done) {
    round();
  }
  Holdings after{};
  const bool flat = eventually([&] {
    settle();
    after = station.held();
    return after.descriptors <= before.descriptors && after.pinned_pages <= before.pinned_pages &&
           after.fabric_files <= before.fabric_files + 2 &&
           after.mappings < before.mappings + std::min(rounds, 50) &&
           after.heap_kib < before.heap_kib + 256 && after.slab_kib < before.slab_kib + 4096;
  });
  std::cout << "before: " << before << "\nafter " << rounds << ": " << after << std::endl;
  CHECK(flat);
}

struct Survivor : Station {
  // The victim dies while it reads, is written to, has a connection, and makes and destroys things.
  void outlive_a_victim() {
    Station victim;
    Host doomed{&victim.peer};
    Endpoint a{host, {.timeout = 12, .retries = 1}};
    Endpoint b{doomed};
    join(a, b);
    const Buffer far = doomed.registered(doomed.run([] {
      static std::array<uint8_t, size> memory;
      return Buffer{nullptr, reinterpret_cast<uint64_t>(memory.data()), size};
    }));
    const Call call{victim, *this, listener};
    {
      const Activity writing{host, Burst{a, wr::write(near, far)}};
      const Activity reading{doomed, Burst{b, wr::read(far, near)}};
      const Activity creating{doomed, [] { churn(); }};
      CHECK((writing.advances() && reading.advances()));
      pause_at_random();
      victim.peer.kill();
      REQUIRE(writing.fails());
    }
    REQUIRE(next_event(call.callee) == RDMA_CM_EVENT_DISCONNECTED);
    destroy(call.callee);
    REQUIRE(host.destroy(a.qp) + host.destroy(a.send_cq) + host.destroy(a.recv_cq) == 0);
  }

  static constexpr uint32_t size = 1 << 16;
  Host host{&peer};
  Buffer near = host.random(size);
  rdma_cm_id* listener = listen();
};

TEST_CASE_METHOD(Survivor, "The peer of a killed process gets errors and goes on") {
  outlive_a_victim();
  Endpoint self{host};
  join(self, self);
  CHECK(delivers(self, self));
}

TEST_CASE_METHOD(Survivor, "Killed processes leave nothing behind", "[alone]") {
  check_flat(*this, 6, [&] { outlive_a_victim(); });
}

TEST_CASE_METHOD(Survivor, "Many kills under traffic", "[.kills]") {
  check_flat(*this, rounds_or(1000), [&] { outlive_a_victim(); });
}

void cycle_between(Station& client, Station& server, rdma_cm_id* listener) {
  const Call call{client, server, listener};
  client.hang_up(call.caller);
  REQUIRE(server.next_event(call.callee) == RDMA_CM_EVENT_DISCONNECTED);
  server.hang_up(call.callee);
  REQUIRE(client.next_event(call.caller) == RDMA_CM_EVENT_DISCONNECTED);
  client.destroy(call.caller);
  server.destroy(call.callee);
}

struct Calling {
  // Each process is the client of every other cycle, so what either side leaks is seen.
  void check_cycles(int cycles) {
    rdma_cm_id* const other_listener = client.listen();
    check_flat(server, cycles, [&, reversed = false]() mutable {
      reversed = !reversed;
      cycle_between(reversed ? server : client, reversed ? client : server,
                    reversed ? other_listener : listener);
    });
  }

  Station client;
  Station server;
  rdma_cm_id* listener = server.listen();
};

TEST_CASE_METHOD(Calling, "Connections leave nothing behind", "[alone]") {
  check_cycles(20);
}

TEST_CASE_METHOD(Calling, "Many connections", "[.cycles]") {
  check_cycles(rounds_or(10000));
}

TEST_CASE_METHOD(Calling, "A killed server ends its connections and frees its port", "[alone]") {
  const uint16_t number = server.port_of(listener);
  const Call call{client, server, listener};
  server.peer.kill();
  CHECK(client.next_event(call.caller) == RDMA_CM_EVENT_DISCONNECTED);
  CHECK(client.next_event(client.dial(number)) == RDMA_CM_EVENT_REJECTED);
  Station heir;
  cycle_between(client, heir, heir.listen(number));
}

TEST_CASE_METHOD(Calling, "A request that a killed server had not answered fails") {
  rdma_cm_id* caller = client.dial(server.port_of(listener));
  pause_at_random();
  server.peer.kill();
  const rdma_cm_event_type event = client.next_event(caller);
  CAPTURE(rdma_event_str(event));
  CHECK((event == RDMA_CM_EVENT_REJECTED || event == RDMA_CM_EVENT_UNREACHABLE));
}

TEST_CASE_METHOD(Calling, "A stopped server delays only its own callers") {
  Station other;
  rdma_cm_id* other_listener = other.listen();
  const uint16_t number = server.port_of(listener);
  rdma_cm_id* waiting = nullptr;
  {
    const Stopped stopped{server.peer};
    waiting = client.dial(number);
    cycle_between(client, other, other_listener);
  }
  server.answer(listener);
  CHECK(client.next_event(waiting) == RDMA_CM_EVENT_ESTABLISHED);
}

TEST_CASE_METHOD(Calling, "A server's connections and port outlive its forked child") {
  const Call call{client, server, listener};
  CHECK(server.peer.run([] { return in_child([] { return 0; }); }) == 0);
  cycle_between(client, server, listener);
  client.hang_up(call.caller);
  CHECK(server.next_event(call.callee) == RDMA_CM_EVENT_DISCONNECTED);
}

// Returns once the child has come out of fork().
pid_t fork_sleeper() {
  int ends[2];
  must_hold(pipe(ends) == 0, "pipe");
  const pid_t child = fork();
  close(ends[1]);
  if (child == 0) {
    std::this_thread::sleep_for(3 * patience);
    _exit(0);
  }
  char nothing = 0;
  must_hold(child > 0 && read(ends[0], &nothing, 1) == 0, "fork");
  close(ends[0]);
  return child;
}

TEST_CASE_METHOD(Calling, "A child does not keep its killed parent's objects alive") {
  Host here;
  Host there{&server.peer};
  Endpoint a{here, {.timeout = 12, .retries = 1}};
  Endpoint b{there};
  join(a, b);
  const Request write = wr::write(here.random(64), there.blank(64));
  const Call call{client, server, listener};
  const pid_t child = server.peer.run([] { return fork_sleeper(); });
  server.peer.kill();
  CHECK(a.perform(write) == failed(IBV_WC_RETRY_EXC_ERR));
  // In the kernel, the descriptor of the connection is librdmacm's, which a child does keep.
  if (is_embedded()) {
    CHECK(client.next_event(call.caller) == RDMA_CM_EVENT_DISCONNECTED);
  }
  CHECK(kill(child, SIGKILL) == 0);
}

TEST_CASE_METHOD(Single, "A process that is stopped under traffic delays no other, and goes on") {
  Peer peer;
  Host there{&peer};
  Endpoint a{host};
  Endpoint b{there};
  join(a, b);
  Endpoint c{host};
  Endpoint d{host};
  join(c, d);
  const Buffer near = host.random(1 << 16);
  const Buffer far = there.random(1 << 16);
  const Activity writing{host, Burst{a, wr::write(near, far)}};
  const Activity reading{there, Burst{b, wr::read(far, near)}};
  REQUIRE(reading.advances());
  pause_at_random();
  {
    const Stopped stopped{peer};
    CHECK(delivers(c, d));
  }
  CHECK((writing.advances() && reading.advances()));
}

}  // namespace
}  // namespace ndv::test
