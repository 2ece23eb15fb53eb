// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cstddef>
#include <cstdint>
#include <ndverbs/nd/address.hpp>
#include <ndverbs/nd/queues.hpp>
#include <span>
#include <vector>

struct rdma_cm_id;

namespace ndv::nd {
inline namespace v0 {

namespace detail {
struct ConnectorState;
struct ListenerState;
}  // namespace detail

// How many reads may be unfinished at a time.
struct ReadLimits {
  uint32_t inbound = 0;
  uint32_t outbound = 0;

  bool operator==(const ReadLimits&) const = default;
};

struct ConnectOptions {
  std::span<const std::byte> private_data{};  // copied by the call
  ReadLimits read_limits{16, 16};             // lowered to what the adapter and the peer allow
};

// Makes one connection, and ends it when destroyed. It keeps its queue pair alive.
class NDV_ND_API Connector : public detail::Handle<detail::ConnectorState> {
 public:
  // Fails with std::errc::connection_refused if the peer rejects or nobody listens. The queue pair
  // can then be given to a new connector.
  Operation<> connect(const QueuePair& queue_pair, const Address& peer,
                      const ConnectOptions& options = {}) const;

  // The two answers for a connector that came from a listener. If the caller has given up,
  // accept() fails with std::errc::connection_aborted.
  Operation<> accept(const QueuePair& queue_pair, const ConnectOptions& options = {}) const;
  void reject(std::span<const std::byte> private_data = {}) const;

  // The end of a connection flushes the queue pairs on both sides.
  Operation<> disconnect() const;
  Operation<> notify_disconnect() const;

  // Of the peer's request, acceptance or rejection. The transport may pad it with zeros.
  std::vector<std::byte> private_data() const;
  // Before accept(), the most that the caller allows. Once connected, what was agreed.
  ReadLimits read_limits() const;
  Address local_address() const;
  Address peer_address() const;

  // Null before connect(), and after connect() or accept() was cancelled.
  rdma_cm_id* native() const;
};

class NDV_ND_API Listener : public detail::Handle<detail::ListenerState> {
 public:
  // With the port that was chosen.
  Address address() const;
  Operation<Connector> next_request() const;

  rdma_cm_id* native() const;
};

}  // namespace v0
}  // namespace ndv::nd
