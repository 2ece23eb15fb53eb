// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device of one process: an engine, its link to the fabric, and what keeps both moving.
#pragma once

#include <memory>

#include "engine/engine.h"
#include "fabric/directory.hpp"

namespace ndv {

// What the device leaves to its creator. engine/host.h says how the first five are called.
struct DeviceServices {
  void (*event)(void* owner, ndv_event event);
  void (*completion_event)(void* cq_owner);
  // The memory is the process's own, so there is nothing to undo.
  int (*pin)(void* context_owner, u64 address, u32 length, ndv_pin* pin);
  int (*create_io_page)(void* context_owner, u64 mmap_offset, ndv_pin* page);
  void (*destroy_io_page)(void* context_owner, ndv_pin* page);
  // Called with engine locks held, from any thread.
  bool (*is_local_gid)(const u8* gid);
};

class Device {
 public:
  // What a provider's direct calls name. It must stay in place for as long as its context.
  struct Caller {
    Device* device;
    ndv_context* context;
  };

  // Joins the fabric and starts the helper thread. Throws std::system_error.
  Device(const fabric::Directory& directory, const DeviceServices& services);
  // Only once the engine's contexts are gone. A process may also exit without it.
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  ndv_device* engine() const;

  // Fills direct_calls and direct_context.
  static void offer_direct_calls(const Caller& caller, ndv_context_response& response);

  // ndv_doorbell(), for the doorbell command.
  int doorbell(ndv_context* context, u32 qpn);

  // The three fork handlers. The child's closes its copies of the descriptors; it inherits no
  // shared mapping. From then on direct calls do nothing there, and the object must be neither
  // used nor destroyed. The child may make a new one.
  void before_fork();
  void after_fork_in_parent();
  void abandon_in_child();

 private:
  class Host;
  std::unique_ptr<Host> host_;
};

}  // namespace ndv
