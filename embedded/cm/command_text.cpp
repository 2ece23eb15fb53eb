// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/command_text.hpp"

#include <netdb.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace ndv::cm {
namespace {

template <typename Request>
Request padded_request(std::span<const std::byte> bytes) {
  Request request{};
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof(request))),
                    reinterpret_cast<std::byte*>(&request));
  return request;
}

template <typename SocketAddress>
std::string text_of_address(const SocketAddress& given) {
  const auto* address = reinterpret_cast<const sockaddr*>(&given);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if ((address->sa_family != AF_INET && address->sa_family != AF_INET6) ||
      ::getnameinfo(address, sizeof(given), host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return address->sa_family == AF_UNSPEC
               ? "no address"
               : "an address of family " + std::to_string(address->sa_family);
  }
  return std::string(host.data()) + " port " + port.data();
}

template <typename Request>
std::string text_of_resolving(std::span<const std::byte> bytes) {
  const auto request = padded_request<Request>(bytes);
  return "rdma_resolve_addr(from " + text_of_address(request.src_addr) + " to " +
         text_of_address(request.dst_addr) + ")";
}

template <typename Request>
std::string with_address(const char* verb, std::span<const std::byte> bytes) {
  return std::string(verb) + "(" + text_of_address(padded_request<Request>(bytes).addr) + ")";
}

std::string with_number(const char* verb, const char* field, uint32_t value) {
  return std::string(verb) + "(" + field + " " + std::to_string(value) + ")";
}

std::string text_of_option(const rdma_ucm_set_option& request) {
  return "rdma_set_option(level " + std::to_string(request.level) + ", optname " +
         std::to_string(request.optname) + ", optlen " + std::to_string(request.optlen) + ")";
}

}  // namespace

std::string text_of_command(uint32_t number, std::span<const std::byte> request) {
  constexpr const char* kLength = "private_data_len";
  switch (number) {
    case RDMA_USER_CM_CMD_CREATE_ID:
      return with_number("rdma_create_id", "ps", padded_request<rdma_ucm_create_id>(request).ps);
    case RDMA_USER_CM_CMD_DESTROY_ID:
      return "rdma_destroy_id";
    case RDMA_USER_CM_CMD_BIND_IP:
      return with_address<rdma_ucm_bind_ip>("rdma_bind_addr", request);
    case RDMA_USER_CM_CMD_BIND:
      return with_address<rdma_ucm_bind>("rdma_bind_addr", request);
    case RDMA_USER_CM_CMD_RESOLVE_IP:
      return text_of_resolving<rdma_ucm_resolve_ip>(request);
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
      return text_of_resolving<rdma_ucm_resolve_addr>(request);
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return "rdma_resolve_route";
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
    case RDMA_USER_CM_CMD_QUERY:
      return "a query of an rdma_cm id";
    case RDMA_USER_CM_CMD_CONNECT:
      return with_number("rdma_connect", kLength,
                         padded_request<rdma_ucm_connect>(request).conn_param.private_data_len);
    case RDMA_USER_CM_CMD_LISTEN:
      return "rdma_listen";
    case RDMA_USER_CM_CMD_ACCEPT:
      return with_number("rdma_accept", kLength,
                         padded_request<rdma_ucm_accept>(request).conn_param.private_data_len);
    case RDMA_USER_CM_CMD_REJECT:
      return with_number("rdma_reject", kLength,
                         padded_request<rdma_ucm_reject>(request).private_data_len);
    case RDMA_USER_CM_CMD_DISCONNECT:
      return "rdma_disconnect";
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
      return with_number("rdma_init_qp_attr", "qp_state",
                         padded_request<rdma_ucm_init_qp_attr>(request).qp_state);
    case RDMA_USER_CM_CMD_GET_EVENT:
      return "rdma_get_cm_event";
    case RDMA_USER_CM_CMD_SET_OPTION:
      return text_of_option(padded_request<rdma_ucm_set_option>(request));
    case RDMA_USER_CM_CMD_NOTIFY:
      return with_number("rdma_notify", "event", padded_request<rdma_ucm_notify>(request).event);
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
      return with_address<rdma_ucm_join_ip_mcast>("rdma_join_multicast", request);
    case RDMA_USER_CM_CMD_JOIN_MCAST:
      return with_address<rdma_ucm_join_mcast>("rdma_join_multicast", request);
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
      return "rdma_leave_multicast";
    case RDMA_USER_CM_CMD_MIGRATE_ID:
      return "rdma_migrate_id";
    case kWriteEventCommand:
      return "rdma_write_cm_event";
    default:
      return "rdma_cm's command " + std::to_string(number);
  }
}

// The library tries AF_IB when it starts, and accepts the reply to each of its own requests.
std::string verb_of_command(uint32_t number, std::span<const std::byte> request) {
  if ((number == RDMA_USER_CM_CMD_CREATE_ID &&
       padded_request<rdma_ucm_create_id>(request).ps == RDMA_PS_IB) ||
      (number == RDMA_USER_CM_CMD_BIND &&
       padded_request<rdma_ucm_bind>(request).addr.ss_family == AF_IB) ||
      (number == RDMA_USER_CM_CMD_ACCEPT &&
       padded_request<rdma_ucm_accept>(request).conn_param.valid == 0)) {
    return {};
  }
  const std::string text = text_of_command(number, request);
  return text.substr(0, text.find('('));
}

}  // namespace ndv::cm
