// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The socket of RDMA netlink, and the requests that no stock program makes.
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

#include <array>

#include "tests/embedded/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t kSequence = 77;

// With one attribute, which is the padding unless a test names another.
struct NetlinkRequest {
  explicit NetlinkRequest(int command, int flags = 0, uint16_t type = 0, uint32_t number = 0)
      : header{sizeof(NetlinkRequest),
               static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)),
               static_cast<uint16_t>(NLM_F_REQUEST | flags), kSequence, 0},
        attribute{sizeof(attribute) + sizeof(value), type},
        value(number) {}

  nlmsghdr header;
  nlattr attribute;
  uint32_t value;
};

struct NetlinkAnswer {
  nlmsghdr header;
  int error;  // in an NLMSG_ERROR
  std::array<char, 4096> rest;
};

struct NetlinkSocket {
  void ask(const NetlinkRequest& request) const {
    REQUIRE(send(fd, &request, sizeof(request), 0) == sizeof(request));
  }

  NetlinkAnswer answer() const {
    NetlinkAnswer next{};
    const ssize_t length = recv(fd, &next, sizeof(next), MSG_DONTWAIT);
    REQUIRE(length == next.header.nlmsg_len);
    REQUIRE(next.header.nlmsg_seq == kSequence);
    return next;
  }

  int refusal_of(const NetlinkRequest& request) const {
    ask(request);
    const NetlinkAnswer refusal = answer();
    REQUIRE(refusal.header.nlmsg_type == NLMSG_ERROR);
    return -refusal.error;
  }

  const Descriptor socket{::socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA)};
  const int fd = socket.get();
};

}  // namespace

TEST_CASE_METHOD(NetlinkSocket, "a netlink socket is readable while it holds an answer") {
  NetlinkAnswer next{};
  CHECK_FALSE(is_readable(fd));
  ask(NetlinkRequest(RDMA_NLDEV_CMD_GET, NLM_F_DUMP | NLM_F_ACK));
  CHECK(is_readable(fd));
  const ssize_t length = recv(fd, nullptr, 0, MSG_PEEK | MSG_TRUNC);
  CHECK(read(Descriptor(dup(fd)).get(), &next, sizeof(next)) == length);
  CHECK(next.header.nlmsg_flags == NLM_F_MULTI);
  CHECK(is_readable(fd));
  CHECK(answer().header.nlmsg_type == NLMSG_DONE);
  CHECK_FALSE(is_readable(fd));
  CHECK(error_of(recv(fd, &next, sizeof(next), MSG_DONTWAIT)) == EAGAIN);

  const Descriptor hasty(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK, NETLINK_RDMA));
  CHECK(error_of(read(hasty.get(), &next, sizeof(next))) == EAGAIN);
}

TEST_CASE_METHOD(NetlinkSocket, "answers come from the kernel to the bound id, cut to the buffer") {
  sockaddr_nl name{AF_NETLINK, 0, 1234, 0};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t length = sizeof(name);
  REQUIRE(bind(fd, address, length) == 0);
  name = {};
  REQUIRE(getsockname(fd, address, &length) == 0);
  CHECK(name.nl_pid == 1234);

  const NetlinkRequest request(RDMA_NLDEV_CMD_SYS_GET, NLM_F_ACK);
  CHECK(error_of(sendto(fd, &request, sizeof(request), 0, address, length)) == ECONNREFUSED);
  REQUIRE(write(fd, &request, sizeof(request)) == sizeof(request));
  nlmsghdr header{};
  CHECK(recvfrom(fd, &header, sizeof(header), 0, address, &length) == sizeof(header));
  CHECK((name.nl_family == AF_NETLINK && name.nl_pid == 0 && header.nlmsg_pid == 1234));
  const NetlinkAnswer acknowledgement = answer();
  CHECK((acknowledgement.header.nlmsg_type == NLMSG_ERROR && acknowledgement.error == 0));
}

TEST_CASE_METHOD(NetlinkSocket, "bad netlink requests are refused") {
  const auto on_device = [](int command, uint32_t index = 0) {
    return NetlinkRequest(command, 0, RDMA_NLDEV_ATTR_DEV_INDEX, index);
  };
  CHECK(refusal_of(NetlinkRequest(RDMA_NLDEV_CMD_GET)) == EINVAL);
  CHECK(refusal_of(on_device(RDMA_NLDEV_CMD_GET, 1)) == EINVAL);
  CHECK(refusal_of(on_device(RDMA_NLDEV_CMD_PORT_GET)) == EINVAL);
  CHECK(refusal_of(on_device(RDMA_NLDEV_CMD_RES_QP_GET)) == EINVAL);
  CHECK(refusal_of(on_device(RDMA_NLDEV_CMD_GET_CHARDEV)) == EINVAL);
  CHECK(refusal_of(on_device(RDMA_NLDEV_CMD_DELLINK)) == EOPNOTSUPP);
  CHECK(refusal_of(on_device(1000)) == EINVAL);
  CHECK(refusal_of(NetlinkRequest(RDMA_NLDEV_CMD_GET_CHARDEV, 0, RDMA_NLDEV_ATTR_CHARDEV_TYPE,
                                  0x78787878)) == ENOENT);

  NetlinkRequest request = on_device(RDMA_NLDEV_CMD_GET);
  request.attribute.nla_len = GENERATE(0, 5, 9, 0xffff);
  CHECK(refusal_of(request) == EINVAL);
  for (const uint32_t length : {0U, 15U, 25U, 0x80000000U, UINT32_MAX}) {
    request.header.nlmsg_len = length;
    ask(request);
    CHECK_FALSE(is_readable(fd));
  }
}

TEST_CASE_METHOD(NetlinkSocket, "unread netlink answers do not pile up for ever") {
  const NetlinkRequest request(RDMA_NLDEV_CMD_SYS_GET);
  int error = 0;
  for (int sent = 0; sent < 10'000 && error == 0; ++sent) {
    error = error_of(send(fd, &request, sizeof(request), 0));
  }
  CHECK(error == ENOBUFS);
  answer();
  ask(request);
}

TEST_CASE_METHOD(NetlinkSocket, "a process can list its own resources") {
  const OpenDevice device;
  ask(NetlinkRequest(RDMA_NLDEV_CMD_RES_SRQ_GET, NLM_F_DUMP, RDMA_NLDEV_ATTR_DEV_INDEX, 0));
  CHECK(answer().header.nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_SRQ_GET));
}

TEST_CASE("other netlink sockets are the kernel's") {
  const Descriptor route(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  int domain = 0;
  socklen_t length = sizeof(domain);
  REQUIRE(getsockopt(route.get(), SOL_SOCKET, SO_DOMAIN, &domain, &length) == 0);
  CHECK(domain == AF_NETLINK);
}

}  // namespace ndv::test
