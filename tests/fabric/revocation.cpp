// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Calls that take a peer's access away. Nothing lands once one has returned, and none depends on
// the peer to return.
#include <sys/mman.h>
#include <sys/resource.h>

#include <functional>
#include <future>

#include "tests/fabric/fixture.hpp"
#include "tests/fabric/held_write.hpp"
#include "tests/reliability/activity.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t kTargetSize = 1 << 20;
constexpr uint32_t kLoneWrite = 4096;

enum class Call {
  qp_rights,
  qp_error,
  qp_reset,
  qp_destroy,
  deregister,
  reregister,
  unmap,
  window_deallocate,
  window_rebind,
};

constexpr std::array kCalls = {Call::qp_rights,  Call::qp_error,          Call::qp_reset,
                               Call::qp_destroy, Call::deregister,        Call::reregister,
                               Call::unmap,      Call::window_deallocate, Call::window_rebind};

bool is_on_window(Call call) {
  return call == Call::window_deallocate || call == Call::window_rebind;
}

uint8_t* map_pages(void* address, int flags) {
  void* pages = mmap(address, kTargetSize, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  must_hold(pages != MAP_FAILED, "mmap");
  return static_cast<uint8_t*>(pages);
}

// A connection on which a peer may write to this process, and the call that ends that.
class Access {
 public:
  Access(Host& here, Host& there, Call call)
      : owner(here, impatient()), writer(there, impatient()), call_(call) {
    join(owner, writer);
    REQUIRE(delivers(writer, owner));
    region_ = here.registered({pages_, reinterpret_cast<uint64_t>(pages_), kTargetSize});
    target = region_;
    if (is_on_window(call)) {
      window_ = here.create_window(IBV_MW_TYPE_1);
      target = bound(remote_access);
    }
  }
  ~Access() { munmap(pages_, kTargetSize); }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  void revoke() {
    Host& host = *owner.host;
    switch (call_) {
      case Call::qp_rights:
        owner.attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ;
        return owner.move(IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS);
      case Call::qp_error:
        return owner.move(IBV_QPS_ERR);
      case Call::qp_reset:
        return owner.move(IBV_QPS_RESET);
      case Call::qp_destroy:
        return must(host.destroy(owner.qp), "ibv_destroy_qp");
      case Call::deregister:
        return must(host.destroy(region_.mr), "ibv_dereg_mr");
      case Call::reregister:
        host.reregistered(region_.mr, region_, IBV_ACCESS_REMOTE_READ);
        return;
      case Call::unmap:
        must_hold(munmap(pages_, kTargetSize) == 0, "munmap");
        map_pages(pages_, MAP_FIXED_NOREPLACE);
        return;
      case Call::window_deallocate:
        return must(host.destroy(window_), "ibv_dealloc_mw");
      case Call::window_rebind:
        bound(IBV_ACCESS_REMOTE_READ);
        return;
    }
  }

  // As a program does that has another use for the memory.
  void take_back() {
    revoke();
    target.erase();
  }

  Endpoint owner;
  Endpoint writer;
  Buffer target;

 private:
  // The peer's next write may end the QP as soon as the old key has gone, but not before.
  Buffer bound(unsigned access) const {
    const Buffer range = owner.post_bind(window_, region_, access);
    must(owner.sent() == done() ? 0 : EIO, "binding a window");
    return range;
  }

  Call call_;
  uint8_t* pages_ = map_pages(nullptr, 0);
  Buffer region_;
  ibv_mw* window_ = nullptr;
};

// One write at a time, with pauses in which the target's process falls asleep.
auto lone_writes(const Endpoint& from, const Request& write) {
  return [write, qp = from.qp, cq = from.send_cq] {
    doze();
    Request copy = write;
    ibv_send_wr* bad = nullptr;
    ibv_wc completion{};
    must(ibv_post_send(qp, copy.prepared(), &bad), "ibv_post_send");
    const bool ended = eventually([&] { return ibv_poll_cq(cq, 1, &completion) == 1; });
    must(ended && completion.status == IBV_WC_SUCCESS ? 0 : ECOMM, "a write");
  };
}

// Makes a call while `halt` keeps the peer still. Ends the halt in any case, so that a call which
// waits for the peer is a failure and not a hang.
template <class Halt>
bool returns_during(std::optional<Halt>& halt, const std::function<void()>& function) {
  auto call = std::async(std::launch::async, function);
  const bool returned = call.wait_for(patience) == std::future_status::ready;
  halt.reset();
  call.get();
  return returned;
}

struct Revoking : Apart {
  Revoking() { connect(); }

  // The writer has ended, and all that it sent has been seen here.
  bool stays_blank(const Access& access) const {
    return delivers(b, a) && access.target.is_blank();
  }

  void revoke_under(const Activity& writes, Access& access, bool stops) {
    REQUIRE(writes.advances());
    pause_at_random();
    std::optional<Stopped> stopped;
    if (stops) {
      stopped.emplace(peer);
    }
    REQUIRE(returns_during(stopped, [&] { access.take_back(); }));
    REQUIRE(writes.fails());
    CHECK(stays_blank(access));
  }

  // False if writes to this process do not go directly.
  bool holds_write(std::optional<HeldWrite>& held, const Access& access) const {
    for (int attempt = 0; attempt < 20 && HeldWrite::is_possible(); ++attempt) {
      settle();
      held.emplace(access.writer, wr::write(source.first(kLoneWrite), access.target));
      if (held->is_held()) {
        return true;
      }
      held.reset();
      REQUIRE(access.writer.sent() == done());
    }
    skip("no direct write can be halted on this machine");
    return false;
  }

  Buffer source = there.random(kTargetSize);
};

long sleeps_of_this_thread() {
  rusage usage{};
  must_hold(getrusage(RUSAGE_THREAD, &usage) == 0, "getrusage");
  return usage.ru_nvcsw;
}

}  // namespace

TEST_CASE_METHOD(Revoking, "nothing of a stream of writes lands after access is taken away") {
  const bool stops = GENERATE(false, true);
  const uint32_t length = GENERATE(8U, kTargetSize);
  for (const Call call : kCalls) {
    CAPTURE(stops, length, call);
    Access access(here, there, call);
    const Request write = wr::write(source.first(length), access.target);
    revoke_under(Activity(there, Burst(access.writer, write)), access, stops);
  }
}

TEST_CASE_METHOD(Revoking, "no lone write lands after access is taken away") {
  const bool stops = GENERATE(false, true);
  for (const Call call : kCalls) {
    CAPTURE(stops, call);
    Access access(here, there, call);
    const Request write = wr::write(source.first(kLoneWrite), access.target);
    revoke_under(Activity(there, lone_writes(access.writer, write)), access, stops);
  }
}

TEST_CASE_METHOD(Revoking, "a halted direct write neither blocks a revocation nor lands after it") {
  // A write through a window never goes directly.
  const Call call = GENERATE(filter(std::not_fn(is_on_window), from_range(kCalls)));
  CAPTURE(call);
  Access access(here, there, call);
  std::optional<HeldWrite> held;
  if (!holds_write(held, access)) {
    return;
  }
  REQUIRE(returns_during(held, [&] { access.take_back(); }));
  CHECK(access.writer.sent().status != IBV_WC_SUCCESS);
  CHECK(stays_blank(access));
}

// A thread can sleep for other reasons, such as a page fault, but not in each of several attempts.
TEST_CASE_METHOD(Revoking, "a halted direct write makes no call on other objects wait") {
  const Access used(here, there, Call::deregister);
  for (const Call call : kCalls) {
    CAPTURE(call);
    bool has_slept = true;
    for (int attempt = 0; attempt < 5 && has_slept; ++attempt) {
      Access unrelated(here, there, call);
      used.target.erase();
      std::optional<HeldWrite> held;
      if (!holds_write(held, used)) {
        return;
      }
      REQUIRE(returns_during(held, [&] {
        const long before = sleeps_of_this_thread();
        unrelated.revoke();
        has_slept = sleeps_of_this_thread() > before;
      }));
      REQUIRE(used.writer.sent() == done());
      REQUIRE(same(used.target.first(kLoneWrite), source.first(kLoneWrite)));
    }
    CHECK(!has_slept);
  }
}

}  // namespace ndv::test
