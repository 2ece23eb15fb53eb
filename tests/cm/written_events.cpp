// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Events that a program writes. The cases give the commands themselves, since librdmacm has
// rdma_write_cm_event only from release 60.
#include <unistd.h>

#include <array>
#include <cstring>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

// From Linux's interface, whose header cannot be included beside librdmacm's.
enum Command : uint32_t { kCreateId = 0, kDestroyId = 1, kGetEvent = 12, kWriteEvent = 24 };
enum WrittenType : uint32_t { kUserEvent = 18, kInternalEvent = 19 };

struct Written {
  uint32_t id;
  uint32_t reserved;
  uint32_t type;
  int32_t status;
  uint64_t argument;
  std::array<uint8_t, 304> unused;
};

struct Heard {
  uint64_t user;
  uint32_t id;
  uint32_t type;
  int32_t status;
  std::array<uint8_t, 324> parameters;
};

class RawId {
 public:
  static constexpr uint64_t kUser = 0x1122334455667788;

  RawId() {
    const struct {
      uint64_t user = kUser;
      uint64_t response;
      uint16_t port_space = RDMA_PS_TCP;
      std::array<uint8_t, 6> rest{};
    } request{.response = reinterpret_cast<uintptr_t>(&number)};
    must(run(kCreateId, request, sizeof(number)));
  }

  template <typename Request>
  int run(Command number, const Request& request, uint16_t response_size = 0) const {
    const struct {
      uint32_t number;
      uint16_t in;
      uint16_t out;
      Request request;
    } command{number, sizeof(request), response_size, request};
    return ::write(events.get()->fd, &command, sizeof(command)) < 0 ? errno : 0;
  }

  Heard hear() const {
    Heard heard{};
    must(events.has_event() ? 0 : EAGAIN);
    must(run(kGetEvent, uint64_t{reinterpret_cast<uintptr_t>(&heard)}, sizeof(heard)));
    return heard;
  }

  // Returns how many events had been read.
  uint32_t destroy() const {
    uint32_t reported = 0;
    const struct {
      uint64_t response;
      uint32_t id;
      uint32_t reserved;
    } request{reinterpret_cast<uintptr_t>(&reported), number, 0};
    must(run(kDestroyId, request, sizeof(reported)));
    return reported;
  }

  CmChannel events;
  uint32_t number = 0;
};

TEST_CASE("written events are read in order, count as the id's, and go with it", "[written]") {
  const RawId id;
  const uint64_t argument = 0xfedcba9876543210;
  for (const uint32_t type : {kUserEvent, kInternalEvent, kUserEvent}) {
    REQUIRE(id.run(kWriteEvent, Written{id.number, 0, type, -7, argument, {}}) == 0);
  }
  for (const uint32_t type : {kUserEvent, kInternalEvent}) {
    const Heard heard = id.hear();
    CHECK(heard.user == RawId::kUser);
    CHECK(heard.id == id.number);
    CHECK(heard.type == type);
    CHECK(heard.status == -7);
    CHECK(std::memcmp(heard.parameters.data(), &argument, sizeof(argument)) == 0);
  }
  CHECK(id.destroy() == 2);
  CHECK_FALSE(id.events.has_event());
}

TEST_CASE("a program cannot write another type of event, or one for another's id", "[written]") {
  const RawId id;
  const RawId other;
  CHECK(id.run(kWriteEvent, Written{id.number, 0, RDMA_CM_EVENT_ESTABLISHED, 0, 0, {}}) == EINVAL);
  CHECK(id.run(kWriteEvent, Written{other.number, 0, kUserEvent, 0, 0, {}}) == EINVAL);
  other.destroy();
  CHECK(id.run(kWriteEvent, Written{other.number, 0, kUserEvent, 0, 0, {}}) == ENOENT);
  CHECK_FALSE(id.events.has_event());
}

}  // namespace
}  // namespace ndv::test
