// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What lies behind the handles. Each names its parents first, so that they are destroyed last.
#pragma once

#include <set>

#include "nd/event_pump.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

using Context = Owned<ibv_context, ibv_close_device>;

struct AdapterState {
  AdapterState(Context opened, uint8_t port, const Address& address);

  const Context context;
  const uint8_t port;
  const Address address;
  const Owned<ibv_pd, ibv_dealloc_pd> pd;
  const Limits limits;
  Scheduler scheduler;
  EventPump pump;
};

struct Child {
  explicit Child(std::shared_ptr<AdapterState> adapter) : adapter(std::move(adapter)) {}

  Scheduler& scheduler() const { return adapter->scheduler; }

  const std::shared_ptr<AdapterState> adapter;
};

// The state of an argument that has to come from `adapter`.
template <typename State>
const std::shared_ptr<State>& child_of(const AdapterState& adapter, const Handle<State>& handle) {
  const auto& state = state_of(handle);
  if (state->adapter.get() != &adapter) {
    fail(EINVAL, "the object belongs to another adapter");
  }
  return state;
}

struct RegionState : Child {
  using Child::Child;
  ~RegionState();

  int deregister();
  void check_range(size_t offset, size_t length) const;

  std::span<std::byte> memory;
  uint32_t local_key = 0;
  uint32_t remote_key = 0;
  std::atomic<ibv_mr*> mr = nullptr;
};

struct CompletionQueueState : Child {
  using Child::Child;
  ~CompletionQueueState();

  Owned<ibv_cq, ibv_destroy_cq> cq;
  Topic notified;
  // Verbs cannot tell whether a CQ is empty without taking an entry, so notify() keeps the one
  // that it took for the next poll(). Both change under the scheduler's lock.
  std::atomic<bool> has_taken = false;
  ibv_wc taken{};
};

struct SharedQueueState : Child {
  using Child::Child;
  ~SharedQueueState();

  Owned<ibv_srq, ibv_destroy_srq> srq;
  Topic low;
};

struct QueuePairState : Child {
  using Child::Child;

  int flush() const;

  std::shared_ptr<CompletionQueueState> send_completions;
  std::shared_ptr<CompletionQueueState> receive_completions;
  std::shared_ptr<SharedQueueState> shared_receives;
  Owned<ibv_qp, ibv_destroy_qp> qp;
  bool has_connector = false;  // under the scheduler's lock
};

// Verbs' own function is static, and so cannot be part of a type that files share.
inline void destroy_window(ibv_mw* mw) {
  ibv_dealloc_mw(mw);
}

struct WindowState : Child {
  using Child::Child;

  // Only a completion tells that a binding has ended, and those are the application's to read. So
  // all that the window was ever bound with is kept.
  std::set<std::shared_ptr<QueuePairState>> queue_pairs;
  std::set<std::shared_ptr<RegionState>> regions;
  Owned<ibv_mw, destroy_window> mw;
};

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd
