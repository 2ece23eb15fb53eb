// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device of one process: an engine, its links, and what keeps them moving. It serves all the
// devices and ports of the process's shape.
#pragma once

#include <functional>
#include <memory>

#include "embedded/udp/mad_port.hpp"
#include "engine/engine.h"
#include "engine/link.h"
#include "fabric/membership.hpp"
#include "fabric/roster.hpp"
#include "fabric/shape.hpp"

namespace ndv {

// What the device leaves to its creator. engine/host.h says how the first five are called.
struct DataPathServices {
  void (*event)(void* owner, ndv_event event);
  void (*completion_event)(void* cq_owner);
  // The memory is the process's own, so there is nothing to undo.
  int (*pin)(void* context_owner, u64 address, u32 length, ndv_pin* pin);
  int (*create_io_page)(void* context_owner, u64 mmap_offset, ndv_pin* page);
  void (*destroy_io_page)(void* context_owner, ndv_pin* page);
  // These are called with engine locks held, from any thread.
  unsigned (*device_of)(void* qp_owner);
  std::function<bool(const fabric::Gid& gid)> is_local_address;
  std::function<bool(const fabric::Gid& gid)> is_in_fabric;  // in another network namespace
};

class DataPath {
 public:
  // What a provider's direct calls name. It must stay in place for as long as its context.
  struct Caller {
    DataPath* device;
    ndv_context* context;
  };

  // Joins the fabric and starts the helper thread. Throws std::system_error.
  DataPath(const fabric::Directory& directory, const fabric::Shape& shape,
           DataPathServices services);
  // Only once the engine's contexts are gone. A process may also exit without it.
  ~DataPath();
  DataPath(const DataPath&) = delete;
  DataPath& operator=(const DataPath&) = delete;

  ndv_device* engine() const;
  const fabric::Membership& membership() const;
  // Null without a netdev.
  udp::MadPort* mad_port() const;

  void set_conditions(const fabric::Conditions& conditions);
  // Handles the frames that other processes have sent so far.
  void catch_up() const;
  // Makes the link to QP `qpn` ahead of the first post.
  void prepare_path(const ndv_path& path, u32 qpn) noexcept;
  // Takes the acknowledgements that have come.
  void collect() noexcept;
  // Adds a management datagram to the capture, if there is one.
  void capture_mad(const ndv_path& path, udp::Mad mad) const;

  // Fills direct_calls and direct_context.
  static void offer_direct_calls(const Caller& caller, ndv_context_response& response);

  // ndv_doorbell(), for the doorbell command.
  int doorbell(ndv_context* context, u32 qpn);

  // The three fork handlers. The child inherits no shared mapping. Direct calls do nothing there,
  // and the object must be neither used nor destroyed. The child may make a new one.
  void before_fork();
  void after_fork_in_parent();
  void abandon_in_child();

 private:
  class Host;
  std::unique_ptr<Host> host_;
};

}  // namespace ndv
