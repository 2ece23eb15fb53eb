// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/channel.hpp"

namespace ndv::cm {

void Channel::post(const Event& event) {
  events_.push_back(event);
  readiness_.raise();
}

void Channel::adopt(Events events) {
  if (!events.empty()) {
    events_.splice(events_.end(), events);
    readiness_.raise();
  }
}

std::optional<Event> Channel::take() {
  std::optional<Event> event;
  if (!events_.empty()) {
    event = events_.front();
    events_.pop_front();
  }
  if (events_.empty()) {
    readiness_.clear();
  }
  return event;
}

Events Channel::withdraw(const std::function<bool(const Event&)>& matches) {
  Events withdrawn;
  for (auto next = events_.begin(); next != events_.end();) {
    if (const auto event = next++; matches(*event)) {
      withdrawn.splice(withdrawn.end(), events_, event);
    }
  }
  if (!withdrawn.empty() && events_.empty()) {
    readiness_.clear();
  }
  return withdrawn;
}

}  // namespace ndv::cm
