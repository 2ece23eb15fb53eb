// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/reliability/activity.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <random>

#include "tests/support/catch.hpp"

namespace ndv::test {

Repeater::Repeater(std::function<void()> step)
    : thread_([this, step = std::move(step)] {
        try {
          for (; !ending_; ++steps_) {
            step();
            // On a machine with few processors, the test itself has to get a turn.
            std::this_thread::yield();
          }
        } catch (const std::exception&) {
          failed_ = true;
        }
      }) {}

Repeater::~Repeater() {
  ending_ = true;
  thread_.join();
}

Activity::~Activity() {
  try {
    if (host_.is_alive()) {
      host_.run([repeater = repeater_] {
        delete repeater;
        return true;
      });
    }
  } catch (const std::exception& exception) {
    report_failure(exception.what());
  }
}

bool Activity::advances() const {
  return host_.run([repeater = repeater_] {
    const uint64_t before = repeater->steps();
    return eventually([&] { return repeater->steps() > before || repeater->has_failed(); }) &&
           !repeater->has_failed();
  });
}

bool Activity::fails() const {
  return host_.run(
      [repeater = repeater_] { return eventually([&] { return repeater->has_failed(); }); });
}

void Burst::operator()() const {
  constexpr uint64_t length = 8;
  int error = 0;
  uint64_t posted = 0;
  while (posted < length && error == 0) {
    Request next = request.id(posted);
    ibv_send_wr* bad = nullptr;
    error = ibv_post_send(qp, next.prepared(), &bad);
    posted += error == 0 ? 1 : 0;
  }
  for (uint64_t id = 0; id < posted; ++id) {
    ibv_wc completion{};
    if (!eventually([&] { return ibv_poll_cq(cq, 1, &completion) == 1; }) ||
        completion.wr_id != id) {
      fputs("a request did not complete in its turn\n", stderr);
      abort();
    }
    error = completion.status == IBV_WC_SUCCESS ? error : ECOMM;
  }
  must(error, "a burst");
}

void churn() {
  static std::array<uint8_t, 20000> memory;
  Host host;
  host.registered({memory.data(), reinterpret_cast<uint64_t>(memory.data()), memory.size()});
  host.create_window(IBV_MW_TYPE_2);
  Endpoint self{host,
                {.recv_cq = host.create_cq(8, host.create_channel()), .srq = host.create_srq(4)}};
  join(self, self);
}

int in_child(const std::function<int()>& function) {
  const pid_t child = fork();
  if (child == 0) {
    // A child may be expected to crash, and needs no report or core file for it.
    signal(SIGSEGV, [](int number) { _exit(128 + number); });
    alarm(patience.count());
    try {
      _exit(function());
    } catch (const std::exception& exception) {
      fprintf(stderr, "in the child: %s\n", exception.what());
      _exit(1);
    }
  }
  int status = -1;
  must_hold(child > 0 && waitpid(child, &status, 0) == child, "fork");
  return status;
}

void pause_at_random() {
  static std::minstd_rand random{Catch::rngSeed()};
  std::this_thread::sleep_for(std::chrono::microseconds{random() % 2000});
}

}  // namespace ndv::test
