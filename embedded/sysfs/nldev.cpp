// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/nldev.hpp"

#include <netlink/msg.h>

#include "embedded/sysfs/nldev_call.hpp"
#include "fabric/posix.hpp"

namespace ndv::sysfs {
namespace {

void dispatch(NldevCall& call, unsigned type) {
  if (RDMA_NL_GET_CLIENT(type) != RDMA_NL_NLDEV) {
    fabric::fail(EINVAL, "there is no such client");
  }
  call.parse();
  switch (const unsigned command = RDMA_NL_GET_OP(type)) {
    case RDMA_NLDEV_CMD_SYS_GET:
      return get_system(call);
    case RDMA_NLDEV_CMD_GET:
      return get_devices(call);
    case RDMA_NLDEV_CMD_PORT_GET:
      return get_ports(call);
    case RDMA_NLDEV_CMD_GET_CHARDEV:
      return get_character_device(call);
    case RDMA_NLDEV_CMD_STAT_GET:
      return get_statistics(call);
    case RDMA_NLDEV_CMD_STAT_GET_STATUS:
      return get_counter_names(call);
    case RDMA_NLDEV_CMD_RES_GET:
      return get_resource_summary(call);
    case RDMA_NLDEV_CMD_SET:
    case RDMA_NLDEV_CMD_NEWLINK:
    case RDMA_NLDEV_CMD_DELLINK:
    case RDMA_NLDEV_CMD_SYS_SET:
    case RDMA_NLDEV_CMD_STAT_SET:
    case RDMA_NLDEV_CMD_STAT_DEL:
      fabric::fail(EOPNOTSUPP, "the devices are as ndv run has made them");
    default:
      if (!get_resources(call, command)) {
        fabric::fail(EINVAL, "there is no such command");
      }
  }
}

// As in Linux, a message that is not a request is at most acknowledged.
int outcome_of(NldevCall& call, const nlmsghdr& request) {
  try {
    if ((request.nlmsg_flags & NLM_F_REQUEST) != 0 && request.nlmsg_type >= NLMSG_MIN_TYPE) {
      dispatch(call, request.nlmsg_type);
    }
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  }
}

}  // namespace

Datagrams answer_rdma_netlink(std::span<const std::byte> datagram, std::uint32_t port_id) {
  // The copy is aligned, and the program cannot change it.
  std::vector<std::byte> copy(datagram.begin(), datagram.end());
  Datagrams answers;
  int left = static_cast<int>(copy.size());
  // libnl's own test takes the length as signed.
  for (auto* request = reinterpret_cast<nlmsghdr*>(copy.data());
       nlmsg_ok(request, left) != 0 && request->nlmsg_len <= static_cast<unsigned>(left);
       request = nlmsg_next(request, &left)) {
    NldevCall call(*request, port_id);
    answers.splice(answers.end(), call.finish(outcome_of(call, *request)));
  }
  return answers;
}

}  // namespace ndv::sysfs
