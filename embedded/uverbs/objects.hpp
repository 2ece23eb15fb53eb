// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a handle names: an object of the engine, with what the kernel's uverbs layer adds to it.
#pragma once

#include <set>
#include <utility>

#include "embedded/host/memory_watch.hpp"
#include "embedded/host/quota.hpp"
#include "embedded/uverbs/event_queue.hpp"
#include "engine/engine.h"
#include "fabric/shape.hpp"

namespace ndv::uverbs {

struct Object {
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  // Destroys the engine's object, or returns a negative errno value.
  virtual int destroy() = 0;

  const ndv_pd* domain = nullptr;  // of a window, address handle, SRQ or QP
  mutable u32 listed_as = 0;       // its number in reports, once it has been in one
};

// The engine knows it as its object's owner.
struct EventObject : Object {
  EventObject(std::shared_ptr<EventQueue> queue, u64 handle, host::Observer* its_observer)
      : events(std::move(queue), handle), user_handle(handle), observer(its_observer) {}
  ~EventObject() override {
    if (observer != nullptr) {
      observer->queue_destroyed(user_handle);
    }
  }

  void* as_owner() { return this; }

  EventSource events;
  const u64 user_handle;
  host::Observer* const observer;
};

struct Pd final : Object {
  int destroy() override { return ndv_pd_destroy(pd); }

  ndv_pd* pd = nullptr;
};

struct Mr final : Object {
  int destroy() override { return watch->destroy_region(); }

  ndv_mr* mr = nullptr;
  ndv_mr_attr attr{};
  std::unique_ptr<host::MemoryWatch> watch;
  host::Quota::Share locked;
};

struct Mw final : Object {
  int destroy() override {
    ndv_mw_destroy(mw);
    return 0;
  }

  ndv_mw* mw = nullptr;
};

struct Ah final : Object {
  int destroy() override {
    ndv_ah_destroy(ah);
    return 0;
  }

  ndv_ah* ah = nullptr;
};

struct Cq final : EventObject {
  Cq(std::shared_ptr<EventQueue> queue, std::shared_ptr<EventQueue> channel, u64 handle,
     host::Observer* its_observer)
      : EventObject(std::move(queue), handle, its_observer),
        completions(std::move(channel), handle) {}

  int destroy() override { return ndv_cq_destroy(cq); }

  ndv_cq* cq = nullptr;
  u32 entries = 0;
  EventSource completions;
};

struct Srq final : EventObject {
  using EventObject::EventObject;

  int destroy() override { return ndv_srq_destroy(srq); }

  ndv_srq* srq = nullptr;
};

struct Qp final : EventObject {
  using EventObject::EventObject;

  // A program has to detach it first. Closing the context does not.
  int destroy() override {
    for (const auto& [gid, lid] : std::exchange(groups, {})) {
      ndv_qp_detach_group(qp, gid.data());
    }
    if (observer != nullptr) {
      observer->qp_destroying(ndv_qp_number(qp));
    }
    return ndv_qp_destroy(qp);
  }

  ndv_qp* qp = nullptr;
  unsigned device = 0;
  host::Quota::Share counted;
  std::set<std::pair<fabric::Gid, u16>> groups;
};

}  // namespace ndv::uverbs
