// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One uverbs command: its request and response, each with a core part and a driver's part.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>

#include <memory>

#include "embedded/uverbs/attributes.hpp"
#include "embedded/uverbs/context.hpp"

namespace ndv::uverbs {

// A handler reads its request and makes room for its response before it changes anything.
class Command {
 public:
  Command(const Attributes& attributes, OpenDevice& opened)
      : attributes_(attributes), opened_(opened) {}

  const OpenDevice& opened() const { return opened_; }
  const Attributes& attributes() const { return attributes_; }

  bool has_context() const { return opened_.context != nullptr; }
  void set_context(std::unique_ptr<Context> context) const { opened_.context = std::move(context); }
  Context& context() const {
    require(has_context(), EINVAL, "the file has no context yet");
    return *opened_.context;
  }
  HandleTable& objects() const { return context().objects(); }

  template <typename Request>
  Request request() const {
    return read<Request>(UVERBS_ATTR_CORE_IN, ENOSPC, EOPNOTSUPP);
  }
  template <typename Request>
  Request driver_request() const {
    return read<Request>(UVERBS_ATTR_UHW_IN, EINVAL, EINVAL);
  }

  // These return a zeroed response.
  template <typename Response>
  Response response(std::size_t shortest = sizeof(Response)) const {
    require_room(UVERBS_ATTR_CORE_OUT, shortest, ENOSPC);
    return {};
  }
  template <typename Response>
  Response driver_response() const {
    require_room(UVERBS_ATTR_UHW_OUT, sizeof(Response), EINVAL);
    return {};
  }

  template <typename Response>
  void respond(const Response& response) const {
    attributes_.write(UVERBS_ATTR_CORE_OUT, response);
  }
  template <typename Response>
  void respond_as_driver(const Response& response) const {
    attributes_.write(UVERBS_ATTR_UHW_OUT, response);
  }

 private:
  template <typename Request>
  Request read(std::uint16_t id, int error_if_short, int error_if_long) const {
    Request request;
    read_bytes(id, std::as_writable_bytes(std::span(&request, 1)), error_if_short, error_if_long);
    return request;
  }

  void read_bytes(std::uint16_t id, std::span<std::byte> request, int error_if_short,
                  int error_if_long) const;
  void require_room(std::uint16_t id, std::size_t size, int error) const;

  const Attributes& attributes_;
  OpenDevice& opened_;
};

}  // namespace ndv::uverbs
