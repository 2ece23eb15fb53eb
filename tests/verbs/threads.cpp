// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Eight threads share QPs, an SRQ and a CQ. A program of its own keeps the ThreadSanitizer build
// small.
#include <atomic>
#include <cstring>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t thread_count = 8;
constexpr uint32_t qp_count = 4;
constexpr uint32_t messages_per_thread = 400;
constexpr uint32_t message_count = thread_count * messages_per_thread;
constexpr uint32_t slot_count = 32;

struct Message {
  uint32_t number;
  uint32_t copies[15];
};

struct Resources {
  ibv_qp* qps[qp_count];
  ibv_srq* srq;
  ibv_cq* cq;
  Buffer outgoing;
  Buffer slots;
};

struct Totals {
  uint32_t sent;
  uint32_t received_once;
  uint32_t errors;
};

// Each thread sends its share on all QPs, and handles whichever completions it happens to poll.
class Crew {
 public:
  explicit Crew(const Resources& resources) : shared_(resources) {}

  Totals run() {
    for (uint32_t slot = 0; slot < slot_count; ++slot) {
      post_slot(slot);
    }
    std::vector<std::jthread> threads;
    for (uint32_t thread = 0; thread < thread_count; ++thread) {
      threads.emplace_back([this, thread] { work(thread); });
    }
    threads.clear();
    const auto once = std::count(std::begin(arrivals_), std::end(arrivals_), 1);
    return {sent_, static_cast<uint32_t>(once), errors_};
  }

 private:
  static Buffer cell(const Buffer& buffer, uint32_t index) {
    return buffer.slice(int64_t{index} * int64_t{sizeof(Message)}, sizeof(Message));
  }

  void work(uint32_t thread) {
    for (uint32_t i = 0; i < messages_per_thread && errors_ == 0; ++i) {
      const uint32_t number = thread * messages_per_thread + i;
      auto& message = *static_cast<Message*>(cell(shared_.outgoing, number).pointer());
      message.number = number;
      std::fill(std::begin(message.copies), std::end(message.copies), number);
      poll_until([&] { return try_send(number); });
      if (i % 100 == thread) {
        errors_ += ibv_resize_cq(shared_.cq, 256 << (i / 100 % 2)) != 0 ? 1 : 0;
      }
    }
    poll_until([&] { return sent_ == message_count && received_ == message_count; });
  }

  template <class Condition>
  void poll_until(Condition condition) {
    const bool in_time = eventually([&] {
      poll();
      return errors_ > 0 || condition();
    });
    errors_ += in_time ? 0 : 1;
  }

  bool try_send(uint32_t number) {
    Request request =
        wr::send(cell(shared_.outgoing, number)).with(number % 3 == 0 ? IBV_SEND_INLINE : 0);
    ibv_send_wr* bad = nullptr;
    const int error = ibv_post_send(shared_.qps[number % qp_count], request.prepared(), &bad);
    errors_ += error != 0 && error != ENOMEM ? 1 : 0;
    return error == 0;
  }

  void post_slot(uint32_t slot) {
    ibv_sge sge = cell(shared_.slots, slot).sge();
    ibv_recv_wr request{slot, nullptr, &sge, 1};
    ibv_recv_wr* bad = nullptr;
    errors_ += ibv_post_srq_recv(shared_.srq, &request, &bad) != 0 ? 1 : 0;
  }

  void poll() {
    ibv_wc completions[4];
    const int count = ibv_poll_cq(shared_.cq, std::size(completions), completions);
    for (int i = 0; i < count; ++i) {
      if (completions[i].status != IBV_WC_SUCCESS) {
        ++errors_;
      } else if (completions[i].opcode == IBV_WC_SEND) {
        ++sent_;
      } else {
        take(completions[i].wr_id);
      }
    }
  }

  void take(uint32_t slot) {
    const auto message = *static_cast<Message*>(cell(shared_.slots, slot).pointer());
    post_slot(slot);
    if (message.number < message_count &&
        std::count(std::begin(message.copies), std::end(message.copies), message.number) == 15) {
      arrivals_[message.number].fetch_add(1, std::memory_order_relaxed);
    }
    ++received_;
  }

  const Resources shared_;
  std::atomic<uint32_t> sent_ = 0;
  std::atomic<uint32_t> received_ = 0;
  std::atomic<uint32_t> errors_ = 0;
  std::atomic<int> arrivals_[message_count] = {};
};

Resources resources_on(Host& host) {
  return {{},
          host.create_srq(slot_count),
          host.create_cq(256),
          host.blank(message_count * sizeof(Message)),
          host.blank(slot_count * sizeof(Message))};
}

TEST_CASE_METHOD(Pair, "Eight threads share QPs, an SRQ and a CQ") {
  Resources near = resources_on(here);
  Resources far = resources_on(there);
  for (uint32_t i = 0; i < qp_count; ++i) {
    connect({.send_cq = near.cq, .recv_cq = near.cq, .srq = near.srq},
            {.send_cq = far.cq, .recv_cq = far.cq, .srq = far.srq});
    near.qps[i] = a.qp;
    far.qps[i] = b.qp;
  }
  Totals totals[2] = {};
  {
    const std::jthread other{[&] { totals[1] = there.run([=] { return Crew{far}.run(); }); }};
    totals[0] = Crew{near}.run();
  }
  for (const Totals& side : totals) {
    CHECK(side.errors == 0);
    CHECK(side.sent == message_count);
    CHECK(side.received_once == message_count);
  }
}

}  // namespace
}  // namespace ndv::test
