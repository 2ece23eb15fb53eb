// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A real-time process that spins gives its processor to no thread of the same or a lower priority.
// That could starve a machine, so the case is hidden, and runs only in a guest.
#include <sched.h>

#include <atomic>
#include <future>

#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

// For the calling thread, and the threads that it starts later.
bool take_first_processor() {
  cpu_set_t first{};
  CPU_SET(0, &first);
  const sched_param priority{10};
  return sched_setaffinity(0, sizeof(first), &first) == 0 &&
         sched_setscheduler(0, SCHED_FIFO, &priority) == 0;
}

// Never sleeps or yields, and ends before the kernel would report a stall.
bool spins_until_changed(uint64_t& word, uint64_t& is_spinning) {
  const auto deadline = std::chrono::steady_clock::now() + patience / 2;
  std::atomic_ref(is_spinning).store(1);
  while (std::atomic_ref(word).load() == 0 && std::chrono::steady_clock::now() < deadline) {
  }
  return std::atomic_ref(word).load() != 0;
}

}  // namespace

TEST_CASE("a real-time process that spins on memory gets a write", "[.real-time]") {
  REQUIRE(std::filesystem::exists("/run/guest"));
  const std::string placement = GENERATE("--unset=NDV_NO_PLACEMENT", "NDV_NO_PLACEMENT=1");
  const bool from_the_start = GENERATE(true, false);
  CAPTURE(placement, from_the_start);
  Peer spinner({"env", placement});
  Peer writer({"env", placement, "taskset", "--cpu-list", "1"});
  REQUIRE((!from_the_start || spinner.run([] { return take_first_processor(); })));
  Host near(&writer);
  Host far(&spinner);
  Endpoint a(near);
  Endpoint b(far);
  join(a, b);
  REQUIRE(spinner.run([] { return take_first_processor(); }));
  // The first write of a connection, a later one, and one that is too long to go directly.
  for (const uint32_t length : {8U, 8U, 1U << 20}) {
    CAPTURE(length);
    const Buffer source = near.random(length);
    const Buffer target = far.blank(length);
    const Buffer last = target.from(length - sizeof(uint64_t));
    const Buffer flag = far.unregistered(sizeof(uint64_t));
    last.set_word(0);
    flag.set_word(0);
    auto arrived = std::async(std::launch::async, [&] {
      return spinner.run([=] {
        return spins_until_changed(*static_cast<uint64_t*>(last.pointer()),
                                   *static_cast<uint64_t*>(flag.pointer()));
      });
    });
    REQUIRE(eventually([&] { return flag.word() != 0; }));
    a.post(wr::write(source, target));
    REQUIRE(arrived.get());
    REQUIRE(a.sent() == done());
    CHECK(same(source, target));
  }
}

}  // namespace ndv::test
