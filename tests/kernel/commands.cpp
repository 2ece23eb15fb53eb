// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The version and the length of requests and responses.
#include <algorithm>

#include "tests/kernel/session.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {

TEST_CASE("sysfs and the context name the ABI version") {
  const Session session;
  CHECK(first_line("/sys/class/infiniband/" + session.device() + "/" NDV_SYSFS_ATTRIBUTE) ==
        std::to_string(NDV_ABI_VERSION));
  CHECK(session.context().abi_version == NDV_ABI_VERSION);
}

TEST_CASE("another ABI version is refused") {
  Session session;
  Command valid = session.command_for(Object::context);
  Command spoilt = valid;
  spoilt.request.as<ndv_context_request>().abi_version = GENERATE(0, NDV_ABI_VERSION + 1);
  CHECK(spoilt.run() == EPROTO);
  CHECK(valid.run() == 0);
}

TEST_CASE("a reserved field or an entry size that is not known is refused") {
  Session session;
  Command context = session.command_for(Object::context);
  context.request.as<ndv_context_request>().reserved = 1;
  CHECK(context.run() == EINVAL);

  Command reserved = session.command_for(Object::cq);
  Command entry_size = reserved;
  reserved.request.as<ndv_cq_request>().reserved = 1;
  entry_size.request.as<ndv_cq_request>().entry_size = sizeof(ndv_cqe) / 2;
  CHECK(reserved.run() == EINVAL);
  CHECK(entry_size.run() == EINVAL);
}

TEST_CASE("a request may be longer than its structure only by zeros, and never shorter") {
  const Object object = GENERATE(from_range(kObjects));
  CAPTURE(object);
  Session session;
  Command command = session.command_for(object);
  const std::size_t size = command.request.bytes.size();

  for (const std::size_t length : {std::size_t{0}, sizeof(std::uint64_t), size - 1}) {
    CAPTURE(length);
    Command cut = command;
    cut.request.bytes.resize(length);
    CHECK(cut.run() == EINVAL);
  }
  command.request.bytes.resize(size + 100);
  command.request.bytes.back() = std::byte{1};
  CHECK(command.run() == EINVAL);
  command.request.bytes.back() = std::byte{0};
  CHECK(command.run() == 0);
}

TEST_CASE("a command with too little room for its response changes nothing") {
  const Object object = GENERATE(from_range(kObjects));
  CAPTURE(object);
  Session session;
  Command valid = session.command_for(object);
  Command cut = valid;
  cut.response.bytes.pop_back();
  CHECK(cut.run() == EINVAL);
  CHECK(valid.run() == 0);
}

TEST_CASE("a request or a response at a bad address changes nothing", "[.kernel]") {
  const Object object = GENERATE(from_range(kObjects));
  const auto part = GENERATE(&Command::request, &Command::response);
  CAPTURE(object, part == &Command::request);
  const Pages forbidden(page_size(), PROT_NONE);
  Session session;
  Command valid = session.command_for(object);
  Command spoilt = valid;
  (spoilt.*part).elsewhere = forbidden.bytes().data();
  CHECK(spoilt.run() == EFAULT);
  CHECK(valid.run() == 0);
}

TEST_CASE("the kernel's responses hold only small ids and zeros", "[.kernel]") {
  const Object object = GENERATE(from_range(kObjects));
  CAPTURE(object);
  Session session;
  Command command = session.command_for(object);
  std::ranges::fill(command.response.bytes, std::byte{0xff});
  command.succeed();
  const std::span words(&command.response.as<std::uint64_t>(),
                        command.response.bytes.size() / sizeof(std::uint64_t));
  CHECK(std::ranges::max(words) <= ndv_mmap_offset(NDV_MMAP_BLUEFLAME, 0));
  CHECK(session.context().direct_calls == 0);
  CHECK(session.context().direct_context == 0);
}

TEST_CASE("no work request and no completion travels in a command") {
  const std::uint32_t number = GENERATE(IB_USER_VERBS_CMD_POST_SEND, IB_USER_VERBS_CMD_POST_RECV,
                                        IB_USER_VERBS_CMD_POST_SRQ_RECV, IB_USER_VERBS_CMD_POLL_CQ,
                                        IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
  CAPTURE(number);
  const Session session;
  CHECK(session.core_command<ib_uverbs_post_send>(number, ib_uverbs_post_send{}).run() ==
        EOPNOTSUPP);
}

}  // namespace ndv::test
