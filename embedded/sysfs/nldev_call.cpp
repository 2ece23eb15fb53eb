// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/nldev_call.hpp"

#include <netlink/attr.h>
#include <netlink/msg.h>

#include <cstring>
#include <numeric>

#include "embedded/host/device_index.hpp"
#include "embedded/host/run_settings.hpp"
#include "fabric/standing_faults.hpp"

namespace ndv::sysfs {
namespace {

void require_room(bool has_room) {
  if (!has_room) {
    fabric::fail(EMSGSIZE, "the reply is too long");
  }
}

}  // namespace

NldevReply::NldevReply(int type, int flags)
    : message_(nlmsg_alloc_simple(type, flags), nlmsg_free) {
  if (!message_) {
    throw std::bad_alloc();
  }
}

void NldevReply::put_text(int attribute, const std::string& text) {
  put_bytes(attribute, text.c_str(), text.size() + 1);
}

void NldevReply::put_bytes(int attribute, const void* data, std::size_t size) {
  require_room(nla_put(get(), attribute, static_cast<int>(size), data) == 0);
}

void NldevReply::put_device(unsigned device) {
  put<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX, host::DeviceIndex::of(device));
  put_text(RDMA_NLDEV_ATTR_DEV_NAME, fabric::device_name(device));
}

void NldevReply::put_port(fabric::PortId port) {
  put_device(port.device);
  put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, port.number);
}

// Unlike libnl's own nests, those of Linux's nldev lack NLA_F_NESTED, and are kept when empty.
void NldevReply::nest(int attribute, const std::function<void()>& fill) {
  nlattr* start = nla_reserve(get(), attribute, 0);
  require_room(start != nullptr);
  fill();
  start->nla_len =
      static_cast<char*>(nlmsg_tail(nlmsg_hdr(get()))) - reinterpret_cast<char*>(start);
}

void NldevCall::parse() {
  if (nlmsg_parse(&request_, 0, attributes_.data(), RDMA_NLDEV_ATTR_MAX - 1, nullptr) < 0) {
    fabric::fail(EINVAL, "the attributes are malformed");
  }
  shape_ = host::placed_shape();
  unplugged_ =
      fabric::StandingFaults::read(host::run_settings().open_fabric()).unplugged_on(shape_.node);
  is_parsed_ = true;
}

std::optional<uint32_t> NldevCall::number(int attribute) const {
  const nlattr* found = attributes_.at(attribute);
  if (found != nullptr && nla_len(found) < static_cast<int>(sizeof(uint32_t))) {
    fabric::fail(EINVAL, "an attribute is too short");
  }
  return found != nullptr ? std::optional(nla_get_u32(found)) : std::nullopt;
}

std::string NldevCall::text(int attribute) const {
  const nlattr* found = attributes_.at(attribute);
  if (found == nullptr) {
    fabric::fail(EINVAL, "an attribute is missing");
  }
  const auto* characters = static_cast<const char*>(nla_data(found));
  return {characters, ::strnlen(characters, nla_len(found))};
}

unsigned NldevCall::device() const {
  const auto index = number(RDMA_NLDEV_ATTR_DEV_INDEX);
  const unsigned named = host::DeviceIndex::device_at(index.value_or(0));
  if (!has(named) || index != host::DeviceIndex::of(named)) {
    fabric::fail(EINVAL, "there is no such device");
  }
  return named;
}

fabric::PortId NldevCall::port() const {
  const fabric::PortId named =
      shape_.port(device(), number(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(0));
  if (!shape_.has(named)) {
    fabric::fail(EINVAL, "there is no such port");
  }
  return named;
}

std::vector<unsigned> NldevCall::devices() const {
  std::vector<unsigned> indices(is_dump() ? shape_.devices : 1);
  std::iota(indices.begin(), indices.end(), is_dump() ? 0 : device());
  std::erase_if(indices, [this](unsigned index) { return !has(index); });
  return indices;
}

void NldevCall::reply(const std::function<void(NldevReply&)>& fill) {
  NldevReply message(request_.nlmsg_type, is_dump() ? NLM_F_MULTI : 0);
  fill(message);
  queue(message);
}

void NldevCall::queue(const NldevReply& reply) {
  nlmsghdr* header = nlmsg_hdr(reply.get());
  header->nlmsg_seq = request_.nlmsg_seq;
  header->nlmsg_pid = port_id_;
  const auto* bytes = reinterpret_cast<const std::byte*>(header);
  replies_.emplace_back(bytes, bytes + header->nlmsg_len);
}

// A dump that succeeds is not acknowledged. No answer repeats the request's attributes.
Datagrams NldevCall::finish(int error) {
  const auto end_with = [&](int type, int flags, auto payload) {
    const NldevReply message(type, flags);
    require_room(nlmsg_append(message.get(), &payload, sizeof(payload), NLMSG_ALIGNTO) == 0);
    queue(message);
  };
  if (error != 0) {
    replies_.clear();
  }
  if (error == 0 && is_parsed_ && is_dump()) {
    end_with(NLMSG_DONE, NLM_F_MULTI, 0);
  } else if (error != 0 || (request_.nlmsg_flags & NLM_F_ACK) != 0) {
    end_with(NLMSG_ERROR, NLM_F_CAPPED, nlmsgerr{-error, request_});
  }
  return std::move(replies_);
}

}  // namespace ndv::sysfs
