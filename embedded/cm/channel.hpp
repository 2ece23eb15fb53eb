// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The events that wait on one rdma_cm descriptor. The manager's lock guards it.
#pragma once

#include <rdma/rdma_user_cm.h>

#include <functional>
#include <list>
#include <optional>

#include "embedded/uverbs/readiness.hpp"

namespace ndv::cm {

class Id;

struct Event {
  Id* id;                 // whose count of events it adds to
  Id* newcomer;           // of a connection request; the program knows it only from this event
  uint32_t* group_count;  // of a multicast join
  rdma_ucm_event_resp response;
};

// Events move between lists without allocating, so destroying or migrating an id cannot fail.
using Events = std::list<Event>;

class Channel {
 public:
  uverbs::Readiness& readiness() { return readiness_; }

  void post(const Event& event);
  void adopt(Events events);
  std::optional<Event> take();
  bool is_next_of(const Id& id) const { return !events_.empty() && events_.front().id == &id; }
  // Takes out the events that `matches` chooses, in order.
  Events withdraw(const std::function<bool(const Event&)>& matches);

 private:
  uverbs::Readiness readiness_;
  Events events_;
};

}  // namespace ndv::cm
