// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <chrono>
#include <cstdint>
#include <ndverbs/nd/connection.hpp>
#include <span>
#include <string>
#include <vector>

struct ibv_context;
struct ibv_pd;

namespace ndv::nd {
inline namespace v0 {

namespace detail {
struct AdapterState;
}

// Sizes are in bytes. Later releases may add members at the end.
struct Limits {
  uint32_t send_buffers = 0;  // in one request
  uint32_t receive_buffers = 0;
  uint32_t read_buffers = 0;
  uint32_t send_depth = 0;
  uint32_t receive_depth = 0;
  uint32_t shared_receive_depth = 0;  // zero if the device has no shared receive queues
  uint32_t completion_queue_size = 0;
  uint32_t transfer_size = 0;
  uint32_t inline_size = 0;
  ReadLimits read_limits;
  uint32_t caller_data = 0;  // private data of connect()
  uint32_t callee_data = 0;  // of accept()
  uint32_t reject_data = 0;
  uint64_t registration_size = 0;
  uint64_t window_size = 0;  // zero if the device has no windows
};

// A device's port at one address, with a protection domain of its own. When the device is removed,
// every pending and later operation fails with std::errc::no_such_device.
class NDV_ND_API Adapter : public detail::Handle<detail::AdapterState> {
 public:
  std::string name() const;
  Address address() const;
  const Limits& limits() const;

  CompletionQueue create_completion_queue(uint32_t size) const;
  SharedReceiveQueue create_shared_receive_queue(uint32_t depth, uint32_t buffers = 1) const;
  QueuePair create_queue_pair(const QueuePairOptions& options) const;
  Operation<MemoryRegion> register_memory(std::span<std::byte> memory, Access access) const;
  MemoryWindow create_memory_window() const;
  Connector create_connector() const;
  // Port 0 takes any free port. Callers are rejected while `backlog` requests wait to be taken.
  Listener listen(uint16_t port = 0, uint32_t backlog = 128) const;

  // Readable from when an operation finishes until the next dispatch(). Only poll it.
  int descriptor() const;
  // Waits up to `limit` for the descriptor, then resumes, on this thread, the coroutines whose
  // operations have finished. Returns how many.
  size_t dispatch(std::chrono::milliseconds limit = {}) const;

  ibv_context* native() const;
  ibv_pd* native_protection_domain() const;
};

class NDV_ND_API Provider {
 public:
  // Those of this machine's addresses that an RDMA device owns.
  static std::vector<Address> addresses();
  // The one from which `peer` is reached. May wait some seconds for the network.
  static Address address_towards(const Address& peer);
  // Ignores the port. Throws std::errc::no_such_device if no device owns the address.
  static Adapter open(const Address& address);
};

}  // namespace v0
}  // namespace ndv::nd
