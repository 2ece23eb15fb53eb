// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/channel.hpp"

#include <algorithm>

namespace ndv::cm {

void Channel::post(const Event& event) {
  events_.push_back(event);
  readiness_.raise();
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

std::deque<Event> Channel::withdraw(const std::function<bool(const Event&)>& matches) {
  std::deque<Event> withdrawn;
  std::ranges::copy_if(events_, std::back_inserter(withdrawn), matches);
  if (std::erase_if(events_, matches) != 0 && events_.empty()) {
    readiness_.clear();
  }
  return withdrawn;
}

}  // namespace ndv::cm
