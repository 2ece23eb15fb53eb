// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A verbs context: the engine's own, and all that the program has created in it.
#pragma once

#include <memory>
#include <vector>

#include "embedded/uverbs/handle_table.hpp"
#include "embedded/uverbs/host.hpp"
#include "embedded/uverbs/io_pages.hpp"

namespace ndv::uverbs {

class Context {
 public:
  Context(const ndv_context_request& request, ndv_context_response& response);
  ~Context();

  const Host& host() const { return host_; }
  ndv_context* engine() const { return caller_.context; }
  HandleTable& objects() { return objects_; }
  IoPages& pages() { return pages_; }
  const std::shared_ptr<EventQueue>& async_events() const { return async_events_; }

  // Returns the completion channel's descriptor.
  int create_channel();
  // EBADF unless `fd` is a channel of this context.
  std::shared_ptr<EventQueue> channel(int fd) const;

 private:
  Host host_;
  IoPages pages_;
  std::shared_ptr<EventQueue> async_events_;
  std::vector<std::weak_ptr<EventQueue>> channels_;
  Device::Caller caller_;
  HandleTable objects_;
};

}  // namespace ndv::uverbs
