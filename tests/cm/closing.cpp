// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Taking down a channel that another thread reads.
#include <fcntl.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

using namespace std::chrono_literals;

// To the device, this looks like a wait for a processor.
void be_late() {
  for (const auto end = std::chrono::steady_clock::now() + 1ms;
       std::chrono::steady_clock::now() < end;) {
  }
}

TEST_CASE("a thread that has been told of an event gets it, though its id is going", "[closing]") {
  CmId id;
  REQUIRE(id.resolve(local()) == 0);
  REQUIRE(::fcntl(id.events.get()->fd, F_SETFL, O_NONBLOCK) == 0);

  std::atomic<bool> is_told = false;
  int error = 0;
  std::thread reader([&, routed = static_cast<rdma_cm_id*>(id)] {
    id.events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    must(error_of(rdma_resolve_route(routed, 2000)));
    must(id.events.has_event(60'000) ? 0 : ETIMEDOUT);
    is_told = true;
    be_late();
    rdma_cm_event* event = nullptr;
    error = error_of(rdma_get_cm_event(id.events.get(), &event));
    if (error == 0) {
      rdma_ack_cm_event(event);
    }
  });
  while (!is_told) {
  }
  id.destroy();
  reader.join();
  CHECK(error == 0);
}

TEST_CASE("a thread that is on its way back to a channel is not refused by a close", "[closing]") {
  rdma_event_channel* const made = rdma_create_event_channel();
  REQUIRE(made != nullptr);
  rdma_event_channel copy = *made;
  rdma_cm_id* id = nullptr;
  REQUIRE(rdma_create_id(made, &id, nullptr, RDMA_PS_TCP) == 0);
  REQUIRE(rdma_resolve_addr(id, nullptr, local().get(), 2000) == 0);
  REQUIRE(::fcntl(copy.fd, F_SETFL, O_NONBLOCK) == 0);

  std::atomic<bool> has_read = false;
  int error = 0;
  std::thread reader([&] {
    rdma_cm_event* event = nullptr;
    while (rdma_get_cm_event(&copy, &event) != 0) {
    }
    rdma_ack_cm_event(event);
    has_read = true;
    be_late();
    error = error_of(rdma_get_cm_event(&copy, &event));
  });
  while (!has_read) {
  }
  rdma_destroy_id(id);
  rdma_destroy_event_channel(made);
  reader.join();
  CHECK(error == EAGAIN);
}

}  // namespace
}  // namespace ndv::test
