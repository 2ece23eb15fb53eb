// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/cm_file.hpp"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <cstring>

#include "embedded/cm/command_text.hpp"
#include "embedded/cm/query.hpp"
#include "embedded/host/call.hpp"
#include "embedded/host/planned_failures.hpp"
#include "embedded/host/run_settings.hpp"
#include "embedded/host/support.hpp"
#include "embedded/uverbs/descriptors.hpp"

namespace ndv::cm {

using uverbs::require;

namespace {

struct WriteEventRequest {
  uint32_t id;
  uint32_t reserved;
  EventType type;
  int32_t status;
  uint64_t argument;  // the start of a union, of which the rest is unused
};

Address sized_address(const __kernel_sockaddr_storage& storage, size_t size) {
  const Address address = Address::from_socket_address(&storage, sizeof(storage));
  require(size != 0 && size == address.size(), EINVAL, "the address has another size");
  return address;
}

}  // namespace

// A request or a response may be shorter than its structure, from a librdmacm that predates the
// rest.
class CmFile::Command {
 public:
  explicit Command(std::span<const std::byte> bytes) {
    require(bytes.size() >= sizeof(header_), EINVAL, "the command has no header");
    std::memcpy(&header_, bytes.data(), sizeof(header_));
    require(header_.in <= bytes.size() - sizeof(header_), EINVAL, "the command is cut short");
    request_ = bytes.subspan(sizeof(header_), header_.in);
    host::Call::name([this] { return text_of_command(header_.cmd, request_); });
    if (!host::run_settings().trial.failures().empty()) {
      uverbs::require_unplanned(host::planned_error(verb_of_command(header_.cmd, request_)));
    }
  }

  uint32_t number() const { return header_.cmd; }

  template <typename Request>
  Request request(size_t shortest = sizeof(Request)) const {
    require(request_.size() >= shortest, EINVAL, "the request is too short");
    Request request{};
    std::memcpy(&request, request_.data(), std::min(request_.size(), sizeof(request)));
    return request;
  }

  // Checks the room for a response, and returns the function that writes it.
  template <typename Response>
  auto responder(uint64_t address, size_t shortest = sizeof(Response)) const {
    require(header_.out >= shortest, ENOSPC, "there is no room for the response");
    require(address != 0, EFAULT, "the response has no address");
    return [address,
            size = std::min<size_t>(header_.out, sizeof(Response))](const Response& response) {
      std::memcpy(reinterpret_cast<void*>(address), &response, size);
    };
  }

 private:
  rdma_ucm_cmd_hdr header_{};
  std::span<const std::byte> request_;
};

int CmFile::open(int flags, uverbs::ShareDevice share_device) {
  auto file = std::make_shared<CmFile>(share_device);
  const int fd = file->channel_.readiness().open();
  ::fcntl(fd, F_SETFL, flags & O_NONBLOCK);
  return uverbs::descriptors::install(fd, std::move(file));
}

CmFile::~CmFile() {
  const host::Uncancellable uncancellable;
  const std::lock_guard guard(*manager_);
  manager_->destroy_ids_of(channel_);
}

bool CmFile::write(std::span<const std::byte> bytes) {
  const Command command(bytes);
  if (command.number() == RDMA_USER_CM_CMD_MIGRATE_ID) {
    migrate_id(command);
    return true;
  }
  if (command.number() == RDMA_USER_CM_CMD_DESTROY_ID) {
    destroy_id(command);
    return true;
  }
  const std::lock_guard guard(*manager_);
  switch (command.number()) {
    case RDMA_USER_CM_CMD_GET_EVENT:
      return get_event(command);
    case kWriteEventCommand:
      write_event(command);
      break;
    case RDMA_USER_CM_CMD_CREATE_ID:
      create_id(command);
      break;
    case RDMA_USER_CM_CMD_SET_OPTION:
      set_option(command);
      break;
    case RDMA_USER_CM_CMD_QUERY:
      query(command);
      break;
    case RDMA_USER_CM_CMD_JOIN_MCAST:
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
      join_group(command);
      break;
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
      leave_group(command);
      break;
    case RDMA_USER_CM_CMD_BIND:
    case RDMA_USER_CM_CMD_BIND_IP:
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
    case RDMA_USER_CM_CMD_RESOLVE_IP:
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
    case RDMA_USER_CM_CMD_LISTEN:
      run_on_address(command);
      break;
    default:
      run_on_connection(command);
  }
  return true;
}

void CmFile::create_id(const Command& command) {
  const auto request = command.request<rdma_ucm_create_id>();
  const auto respond = command.responder<rdma_ucm_create_id_resp>(request.response);
  require(is_port_space(request.ps), EINVAL, "no such port space");
  const uint8_t usual = request.ps == RDMA_PS_TCP ? IB_UVERBS_QPT_RC : IB_UVERBS_QPT_UD;
  Id& made =
      manager_->create_id(channel_, request.ps, request.ps == RDMA_PS_IB ? request.qp_type : usual);
  made.set_user(request.uid);
  respond({made.number()});
}

// A thread that poll() has told of an event would block for ever if that went with its id.
void CmFile::destroy_id(const Command& command) {
  const auto request = command.request<rdma_ucm_destroy_id>();
  const auto respond = command.responder<rdma_ucm_destroy_id_resp>(request.response);
  std::unique_lock guard(*manager_);
  if (channel_.is_next_of(id(request.id))) {
    guard.unlock();
    last_reader_.await(host::now());
    guard.lock();
  }
  respond({manager_->destroy_id(id(request.id))});
}

bool CmFile::get_event(const Command& command) {
  const auto respond = command.responder<rdma_ucm_event_resp>(
      command.request<rdma_ucm_get_event>().response, offsetof(rdma_ucm_event_resp, reserved));
  const auto event = channel_.take();
  last_reader_.note_request(event.has_value());
  if (event) {
    event->id->count_report(*event);
    respond(event->response);
  }
  return event.has_value();
}

void CmFile::write_event(const Command& command) {
  const auto request = command.request<WriteEventRequest>();
  id(request.id).write_event(request.type, request.status, request.argument);
}

// A path cannot be set, since there is nothing to choose.
void CmFile::set_option(const Command& command) {
  const auto request = command.request<rdma_ucm_set_option>();
  Id& target = id(request.id);
  const bool is_path = request.level == RDMA_OPTION_IB && request.optname == RDMA_OPTION_IB_PATH;
  require(request.level == RDMA_OPTION_ID || is_path, ENOSYS, "no such option");
  require(request.optval != 0, EFAULT, "the option has no value");
  const Bytes value{reinterpret_cast<const uint8_t*>(request.optval), request.optlen};
  if (is_path) {
    return target.set_path(value);
  }
  target.set_option(request.optname, value);
}

// This may hold the last reference to the other file, whose destructor takes the lock.
void CmFile::migrate_id(const Command& command) {
  const auto request = command.request<rdma_ucm_migrate_id>();
  const auto respond = command.responder<rdma_ucm_migrate_resp>(request.response);
  const int fd = static_cast<int>(request.fd);
  require(::fcntl(fd, F_GETFD) >= 0, ENOENT, "the descriptor is not open");
  const auto former = std::dynamic_pointer_cast<CmFile>(
      uverbs::descriptors::owns(fd) ? uverbs::descriptors::find(fd) : nullptr);
  require(former != nullptr, EINVAL, "the descriptor is not an event channel");
  const std::lock_guard guard(*manager_);
  Id& moving = former->id(request.id);
  moving.move_to(channel_);
  respond({moving.events_reported()});
}

// One who only sends differs in nothing here, since it is librdmacm that attaches the QP.
void CmFile::join_group(const Command& command) {
  if (command.number() == RDMA_USER_CM_CMD_JOIN_MCAST) {
    const auto request = command.request<rdma_ucm_join_mcast>();
    const auto respond = command.responder<rdma_ucm_create_id_resp>(request.response);
    require(request.join_flags < RDMA_MC_JOIN_FLAG_RESERVED, EINVAL, "no such kind of member");
    return respond(
        {id(request.id).join(sized_address(request.addr, request.addr_size), request.uid)});
  }
  const auto request = command.request<rdma_ucm_join_ip_mcast>();
  const auto respond = command.responder<rdma_ucm_create_id_resp>(request.response);
  respond({id(request.id).join(Address::from_socket_address(&request.addr), request.uid)});
}

void CmFile::leave_group(const Command& command) {
  const auto request = command.request<rdma_ucm_destroy_id>();
  const auto respond = command.responder<rdma_ucm_destroy_id_resp>(request.response);
  Id* member = manager_->owner_of_group(request.id, channel_);
  require(member != nullptr, ENOENT, "no such group");
  respond({member->leave(request.id)});
}

void CmFile::query(const Command& command) {
  const auto request = command.request<rdma_ucm_query>();
  const Id& asked = id(request.id);
  const auto respond = [&](const rdma_ucm_query_addr_resp& response) {
    command.responder<rdma_ucm_query_addr_resp>(
        request.response, offsetof(rdma_ucm_query_addr_resp, ibdev_index))(response);
  };
  switch (request.option) {
    case RDMA_USER_CM_QUERY_ADDR:
      return respond(address_response(asked.route(), asked.source(), asked.destination()));
    case RDMA_USER_CM_QUERY_GID:
      return respond(
          gid_response(asked.route(), asked.port_space(), asked.source(), asked.destination()));
    case RDMA_USER_CM_QUERY_PATH:
      return command.responder<PathResponse>(
          request.response, offsetof(PathResponse, path))(path_response(asked.route()));
    default:
      throw uverbs::Refusal(ENOSYS, "no such query");
  }
}

void CmFile::run_on_address(const Command& command) {
  switch (command.number()) {
    case RDMA_USER_CM_CMD_BIND: {
      const auto request = command.request<rdma_ucm_bind>();
      require(request.reserved == 0, EINVAL, "a reserved field is set");
      return id(request.id).bind(sized_address(request.addr, request.addr_size));
    }
    case RDMA_USER_CM_CMD_RESOLVE_ADDR: {
      const auto request = command.request<rdma_ucm_resolve_addr>();
      require(request.reserved == 0, EINVAL, "a reserved field is set");
      return id(request.id)
          .resolve_address(
              request.src_size != 0 ? sized_address(request.src_addr, request.src_size) : Address{},
              sized_address(request.dst_addr, request.dst_size));
    }
    case RDMA_USER_CM_CMD_BIND_IP: {
      const auto request = command.request<rdma_ucm_bind_ip>();
      return id(request.id).bind(Address::from_socket_address(&request.addr));
    }
    case RDMA_USER_CM_CMD_RESOLVE_IP: {
      const auto request = command.request<rdma_ucm_resolve_ip>();
      return id(request.id)
          .resolve_address(Address::from_socket_address(&request.src_addr),
                           Address::from_socket_address(&request.dst_addr));
    }
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return id(command.request<rdma_ucm_resolve_route>().id).resolve_route();
    case RDMA_USER_CM_CMD_QUERY_ROUTE: {
      const auto request = command.request<rdma_ucm_query>();
      return command.responder<rdma_ucm_query_route_resp>(
          request.response,
          offsetof(rdma_ucm_query_route_resp, ibdev_index))(id(request.id).route());
    }
    default: {
      const auto request = command.request<rdma_ucm_listen>();
      return id(request.id).listen(request.backlog);
    }
  }
}

void CmFile::run_on_connection(const Command& command) {
  switch (command.number()) {
    case RDMA_USER_CM_CMD_CONNECT: {
      const auto request = command.request<rdma_ucm_connect>(offsetof(rdma_ucm_connect, ece));
      return id(request.id).connect(request.conn_param, request.ece);
    }
    case RDMA_USER_CM_CMD_ACCEPT: {
      const auto request = command.request<rdma_ucm_accept>(offsetof(rdma_ucm_accept, ece));
      return id(request.id).accept(request.conn_param, request.ece, request.uid);
    }
    case RDMA_USER_CM_CMD_REJECT: {
      const auto request = command.request<rdma_ucm_reject>();
      return id(request.id)
          .reject(request.reason != 0 ? Reason{request.reason} : Reason::kConsumer,
                  {request.private_data, request.private_data_len});
    }
    case RDMA_USER_CM_CMD_DISCONNECT:
      return id(command.request<rdma_ucm_disconnect>().id).disconnect();
    case RDMA_USER_CM_CMD_INIT_QP_ATTR: {
      const auto request = command.request<rdma_ucm_init_qp_attr>();
      return command.responder<ib_uverbs_qp_attr>(request.response)(
          id(request.id).qp_attributes(request.qp_state));
    }
    case RDMA_USER_CM_CMD_NOTIFY: {
      const auto request = command.request<rdma_ucm_notify>();
      require(request.event == NDV_EVENT_COMM_EST, EINVAL, "there is no alternate path");
      return id(request.id).assume_established();
    }
    default:
      throw uverbs::Refusal(command.number() < kWriteEventCommand ? ENOSYS : EINVAL,
                            "the connection manager lacks that command");
  }
}

}  // namespace ndv::cm
