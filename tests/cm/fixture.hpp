// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Owning handles for the public librdmacm, so that the same cases run on either host.
#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <memory>
#include <string>

namespace ndv::test {

// 0, or the errno of a call that has failed.
int error_of(int result);

class SocketAddress {
 public:
  explicit SocketAddress(const std::string& host, std::uint16_t port = 0);
  explicit SocketAddress(const sockaddr* address);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  bool is_ipv4() const { return storage_.ss_family == AF_INET; }
  // Such as "192.0.2.1 7471".
  std::string text() const;

 private:
  sockaddr_storage storage_{};
};

// An address of the device under test: $NDV_CM_ADDRESS, or 127.0.0.1.
std::string local_host();
SocketAddress local(std::uint16_t port = 0);
SocketAddress wildcard(std::uint16_t port = 0);

// A copy of an event, which has been acknowledged.
struct CmEvent {
  rdma_cm_event raw;
  std::string private_data;
};

class CmChannel {
 public:
  CmChannel();

  rdma_event_channel* get() const { return channel_.get(); }
  bool has_event(int milliseconds = 0) const;
  // Throws unless the next event is of this type.
  CmEvent expect(rdma_cm_event_type type) const;

 private:
  std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel_;
};

// An id, with a channel to itself. The methods that return nothing throw on failure.
class CmId {
 public:
  explicit CmId(rdma_port_space space = RDMA_PS_TCP);
  // Takes over the id of a connection request.
  explicit CmId(const CmEvent& request);
  ~CmId() { destroy(); }
  CmId(const CmId&) = delete;
  CmId& operator=(const CmId&) = delete;

  operator rdma_cm_id*() const { return id_; }
  rdma_cm_id* operator->() const { return id_; }
  std::uint16_t port() const;

  int bind(SocketAddress address) const;
  int resolve(SocketAddress destination) const;
  void listen(SocketAddress address = local(), int backlog = 0) const;
  void find_route(const SocketAddress& destination) const;
  // Without a QP, these two make up a number for one.
  int connect(const std::string& private_data = {}, rdma_conn_param param = {}) const;
  int accept(const std::string& private_data = {}, rdma_conn_param param = {}) const;
  void create_qp() const;
  void destroy();

  template <typename Value>
  int set_option(int name, Value value) const {
    return error_of(rdma_set_option(id_, RDMA_OPTION_ID, name, &value, sizeof(value)));
  }

  CmChannel events;

 private:
  rdma_cm_id* id_ = nullptr;
};

// A listener, and a client that has a route to it.
struct Rendezvous {
  explicit Rendezvous(rdma_port_space space = RDMA_PS_TCP);

  // Connects the client, and returns what the listener hears.
  CmEvent request(const std::string& private_data = {}, const rdma_conn_param& param = {}) const;
  void establish(const CmId& server) const;

  CmId listener;
  CmId client;
};

// Throws unless `error` is 0.
void must(int error);

// The argument that makes the test program connect to a port, and then wait to be killed.
inline constexpr const char* kPeerArgument = "--connect-to";
// In each round but the last it closes its channel at once.
pid_t start_client(const CmId& listener, int rounds = 1);

}  // namespace ndv::test
