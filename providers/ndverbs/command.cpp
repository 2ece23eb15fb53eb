// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/command.hpp"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include <cstring>

namespace ndv::provider {
namespace {

// One call of a uverbs method: a header, and then its attributes.
class MethodCall {
 public:
  // The kernel takes input of up to eight bytes from the attribute itself.
  void add_input(uint16_t id, std::span<const std::byte> input) {
    uint64_t data = address_of(input.data());
    if (!input.empty() && input.size() <= sizeof(data)) {
      data = 0;
      std::memcpy(&data, input.data(), input.size());
    }
    add(id, input.size(), data);
  }

  void add_output(uint16_t id, std::span<std::byte> output) {
    add(id, output.size(), address_of(output.data()));
  }

  void add_handle(uint16_t id, uint32_t handle) { append(id, 0, handle); }

  // The device puts a new descriptor into the attribute itself.
  void add_new_descriptor(uint16_t id) { append(id, 0, 0); }

  int last_descriptor() const {
    ib_uverbs_attr attribute;
    std::memcpy(&attribute, buffer_ + length_ - sizeof(attribute), sizeof(attribute));
    return static_cast<int>(attribute.data_s64);
  }

  int invoke(int fd, uint16_t object, uint16_t method) {
    ib_uverbs_ioctl_hdr header{};
    header.length = length_;
    header.object_id = object;
    header.method_id = method;
    header.num_attrs = (length_ - sizeof(header)) / sizeof(ib_uverbs_attr);
    header.driver_id = RDMA_DRIVER_UNKNOWN;
    std::memcpy(buffer_, &header, sizeof(header));
    return ioctl(fd, RDMA_VERBS_IOCTL, buffer_) ? errno : 0;
  }

 private:
  static constexpr size_t kMaxAttributes = 5;

  void add(uint16_t id, size_t size, uint64_t data) {
    if (size != 0) {
      append(id, size, data);
    }
  }

  void append(uint16_t id, size_t size, uint64_t data) {
    ib_uverbs_attr attribute{};
    attribute.attr_id = id;
    attribute.len = size;
    attribute.flags = UVERBS_ATTR_F_MANDATORY;
    attribute.data = data;
    std::memcpy(buffer_ + length_, &attribute, sizeof(attribute));
    length_ += sizeof(attribute);
  }

  alignas(ib_uverbs_ioctl_hdr)
      std::byte buffer_[sizeof(ib_uverbs_ioctl_hdr) + kMaxAttributes * sizeof(ib_uverbs_attr)];
  uint16_t length_ = sizeof(ib_uverbs_ioctl_hdr);
};

}  // namespace

int invoke_command(int fd, uint32_t command, const CommandBuffers& buffers) {
  const uint64_t constant = command;
  MethodCall call;
  call.add_input(UVERBS_ATTR_WRITE_CMD, bytes_of(constant));
  call.add_input(UVERBS_ATTR_CORE_IN, buffers.request);
  call.add_output(UVERBS_ATTR_CORE_OUT, buffers.response);
  call.add_input(UVERBS_ATTR_UHW_IN, buffers.driver_request);
  call.add_output(UVERBS_ATTR_UHW_OUT, buffers.driver_response);
  return call.invoke(fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
}

int invoke_get_context(int fd, const ndv_context_request& request, ndv_context_response& response,
                       ContextFacts& facts) {
  MethodCall context;
  context.add_output(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, bytes_of(facts.num_comp_vectors));
  context.add_input(UVERBS_ATTR_UHW_IN, bytes_of(request));
  context.add_output(UVERBS_ATTR_UHW_OUT, bytes_of(response));
  if (const int error = context.invoke(fd, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT)) {
    return error;
  }
  MethodCall events;
  events.add_new_descriptor(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE);
  const int error = events.invoke(fd, UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC);
  facts.async_fd = events.last_descriptor();
  return error;
}

int invoke_advise_mr(int fd, uint32_t pd, uint64_t advice, uint32_t flags,
                     std::span<const ibv_sge> elements) {
  MethodCall call;
  call.add_handle(UVERBS_ATTR_ADVISE_MR_PD_HANDLE, pd);
  call.add_input(UVERBS_ATTR_ADVISE_MR_ADVICE, bytes_of(advice));
  call.add_input(UVERBS_ATTR_ADVISE_MR_FLAGS, bytes_of(flags));
  call.add_input(UVERBS_ATTR_ADVISE_MR_SGE_LIST, std::as_bytes(elements));
  return call.invoke(fd, UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR);
}

int invoke_doorbell(int fd, uint32_t qpn) {
  MethodCall call;
  call.add_input(NDV_ATTR_DOORBELL_QPN, bytes_of(qpn));
  return call.invoke(fd, NDV_OBJECT_DOORBELL, NDV_METHOD_DOORBELL_RING);
}

}  // namespace ndv::provider
