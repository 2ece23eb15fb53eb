// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The thread that turns the device's and the connection manager's events into finished operations.
//
// An event is read, acknowledged and handled under the scheduler's lock, and whatever it can name
// is destroyed under that lock. So no event names an object that has gone.
#pragma once

#include <rdma/rdma_cma.h>

#include "nd/scheduler.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

inline constexpr int kResolveMilliseconds = 5000;

using CmId = Owned<rdma_cm_id, rdma_destroy_id>;

// A copy that outlives the acknowledgement, after which the handler may destroy the id.
struct CmEvent {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  ReadLimits read_limits;  // the peer's, already turned to this side's view
  std::vector<std::byte> private_data;
};

// The context of every id. That of a CQ or an SRQ is a Topic.
class CmHandler {
 public:
  virtual void handle(CmEvent event) = 0;

 protected:
  ~CmHandler() = default;
};

class EventPump {
 public:
  EventPump(Scheduler& scheduler, ibv_context* context);
  ~EventPump();

  ibv_comp_channel* completion_channel() const { return completions_.get(); }
  // Null, with errno set, on failure.
  CmId create_id(CmHandler& handler) const;

 private:
  void run();
  bool take_device_event();
  bool take_completion_event();
  bool take_cm_event();

  Scheduler& scheduler_;
  ibv_context* context_;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> completions_;
  Owned<rdma_event_channel, rdma_destroy_event_channel> connections_;
  Flag stop_;
  std::thread thread_;
};

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd
