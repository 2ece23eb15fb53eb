// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One end of a connection, as a state machine. Everything here needs the scheduler's lock.
//
//   caller:  kNew -> kConnecting --------------> kConnected -> kDisconnecting -> kClosed
//   callee:  kRequested -> kAccepting ---------^
//
// Any stage can go straight to kClosed. The queue pair is not the id's own, because it exists first
// and belongs to another context, so its transitions are made here.
#pragma once

#include "nd/objects.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

class Endpoint final : public CmHandler {
 public:
  explicit Endpoint(AdapterState& adapter) : adapter_(adapter) {}
  Endpoint(AdapterState& adapter, CmEvent request);
  ~Endpoint() { abandon(); }

  // These return an errno value. The queue pair has to outlive the endpoint.
  int connect(QueuePairState& pair, const Address& peer, const ConnectOptions& options);
  int accept(QueuePairState& pair, const ConnectOptions& options);
  int reject(std::span<const std::byte> data);
  int disconnect();
  // Ends whatever is under way, without waiting for the peer.
  void abandon();

  void handle(CmEvent event) override;

  const Topic& connected() const { return connected_; }
  const Topic& closed() const { return closed_; }
  bool is_closed() const { return stage_ == Stage::kClosed; }
  rdma_cm_id* id() const { return id_.get(); }
  const std::vector<std::byte>& peer_data() const { return peer_data_; }
  ReadLimits read_limits() const { return read_limits_; }

 private:
  enum class Stage {
    kNew,
    kConnecting,
    kRequested,
    kAccepting,
    kConnected,
    kDisconnecting,
    kClosed
  };

  int take(QueuePairState& pair, const ConnectOptions& options, size_t most_data);
  int advance(const CmEvent& event);
  int confirm();
  void lower_read_limits(ReadLimits most);
  rdma_conn_param parameters() const;
  int start_queue_pair();
  void established();
  void close(int error);

  AdapterState& adapter_;
  Stage stage_ = Stage::kNew;
  CmId id_;
  QueuePairState* pair_ = nullptr;
  bool pair_started_ = false;
  ReadLimits read_limits_;
  std::vector<std::byte> own_data_;
  std::vector<std::byte> peer_data_;
  Topic connected_;
  Topic closed_;
};

struct ConnectorState : Child {
  using Child::Child;
  ~ConnectorState();

  std::shared_ptr<QueuePairState> queue_pair;
  std::unique_ptr<Endpoint> endpoint;  // null until a listener has a request for it
};

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd
