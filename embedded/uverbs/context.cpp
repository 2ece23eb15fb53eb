// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/context.hpp"

#include <algorithm>

namespace ndv::uverbs {

Context::Context(const ndv_context_request& request, ndv_context_response& response)
    : async_events_(std::make_shared<EventQueue>(EventQueue::Kind::kAsynchronous)),
      caller_{&host_.device(), nullptr} {
  require_success(ndv_context_create(host_.device().engine(), &pages_, false, &request, &response,
                                     &caller_.context));
  Device::offer_direct_calls(caller_, response);
}

// As in the kernel, this ends the wait of a channel's readers, but not of the asynchronous ones.
Context::~Context() {
  objects_.destroy_all();
  ndv_context_destroy(engine());
  for (const auto& channel : channels_) {
    if (const auto queue = channel.lock()) {
      queue->hang_up();
    }
  }
}

int Context::create_channel() {
  std::erase_if(channels_, [](const auto& channel) { return channel.expired(); });
  const auto queue = std::make_shared<EventQueue>(EventQueue::Kind::kCompletion);
  channels_.push_back(queue);
  return EventQueue::open(queue);
}

std::shared_ptr<EventQueue> Context::channel(int fd) const {
  auto queue = EventQueue::behind(fd);
  const auto is_queue = [&](const auto& channel) { return channel.lock() == queue; };
  require(queue && std::any_of(channels_.begin(), channels_.end(), is_queue), EBADF,
          "the descriptor is not a completion channel of this context");
  return queue;
}

}  // namespace ndv::uverbs
