// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One request of RDMA netlink, and the replies to it. Refusals are thrown as std::system_error.
#pragma once

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "embedded/sysfs/nldev.hpp"
#include "fabric/shape.hpp"

struct nl_msg;

namespace ndv::sysfs {

class NldevReply {
 public:
  NldevReply(int type, int flags);

  // The attribute's width is part of the protocol, so the caller has to name it.
  template <std::unsigned_integral Number>
  void put(int attribute, std::type_identity_t<Number> value) {
    put_bytes(attribute, &value, sizeof(value));
  }
  void put_text(int attribute, const std::string& text);
  void put_bytes(int attribute, const void* data, std::size_t size);
  void put_device(unsigned device);
  void put_port(fabric::PortId port);
  void nest(int attribute, const std::function<void()>& fill);

  nl_msg* get() const { return message_.get(); }

 private:
  std::unique_ptr<nl_msg, void (*)(nl_msg*)> message_;
};

class NldevCall {
 public:
  // The request has all the bytes that its header claims.
  NldevCall(nlmsghdr& request, std::uint32_t port_id) : request_(request), port_id_(port_id) {}

  // Before any attribute is asked for.
  void parse();
  bool is_dump() const { return (request_.nlmsg_flags & NLM_F_DUMP) != 0; }
  const fabric::Shape& shape() const { return shape_; }

  std::optional<std::uint32_t> number(int attribute) const;
  std::string text(int attribute) const;
  // Each is EINVAL unless the request names one that exists.
  unsigned device() const;
  fabric::PortId port() const;
  // All of them for a dump, and otherwise the one that is named.
  std::vector<unsigned> devices() const;

  void reply(const std::function<void(NldevReply&)>& fill);
  // Returns the replies and what ends them. `error` is an errno value, or 0.
  Datagrams finish(int error);

 private:
  bool has(unsigned device) const {
    return device < shape_.devices && (unplugged_ >> device & 1) == 0;
  }
  void queue(const NldevReply& reply);

  nlmsghdr& request_;
  const std::uint32_t port_id_;
  bool is_parsed_ = false;
  fabric::Shape shape_;
  std::uint32_t unplugged_ = 0;
  std::array<nlattr*, RDMA_NLDEV_ATTR_MAX> attributes_{};
  Datagrams replies_;
};

// nldev_devices.cpp
void get_system(NldevCall& call);
void get_devices(NldevCall& call);
void get_ports(NldevCall& call);
void get_character_device(NldevCall& call);
void get_statistics(NldevCall& call);
void get_counter_names(NldevCall& call);

// nldev_resources.cpp
void get_resource_summary(NldevCall& call);
// False if the command is not one that lists resources.
bool get_resources(NldevCall& call, unsigned command);

}  // namespace ndv::sysfs
