// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the kernel device pins, and that it lets go of it.
#include <sys/resource.h>

#include <fstream>

#include "tests/kernel/queues.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

std::size_t pinned_pages() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    std::size_t kib = 0;
    if (word == "VmPin:" && status >> kib) {
      return kib * 1024 / page_size();
    }
  }
  fabric::fail(ENOENT, "VmPin");
}

std::size_t ring_pages(Command& command) {
  return (command.mappings().front().length + page_size() - 1) / page_size();
}

int change_access(const Session& session, Region region, std::uint32_t access) {
  ib_uverbs_rereg_mr core{};
  core.mr_handle = region.handle;
  core.flags = IBV_REREG_MR_CHANGE_ACCESS;
  core.access_flags = access;
  return session.core_command<ib_uverbs_rereg_mr_resp>(IB_USER_VERBS_CMD_REREG_MR, core).run();
}

// While this lives, root has a limit on locked memory and no capability that lifts it.
class LockedMemoryLimit {
 public:
  explicit LockedMemoryLimit(std::size_t pages) {
    constexpr uid_t kNobody = 65534;
    fabric::check(getrlimit(RLIMIT_MEMLOCK, &before_), "getrlimit");
    const rlimit lower = {pages * page_size(), before_.rlim_max};
    fabric::check(setrlimit(RLIMIT_MEMLOCK, &lower), "setrlimit");
    fabric::check(seteuid(kNobody), "seteuid");
  }
  ~LockedMemoryLimit() { CHECK((seteuid(0) == 0 && setrlimit(RLIMIT_MEMLOCK, &before_) == 0)); }

 private:
  rlimit before_{};
};

}  // namespace

TEST_CASE("a page of records is pinned once, until its last record goes", "[.kernel]") {
  Session session;
  Command first = session.command_for(Object::cq);
  Command second = session.command_for(Object::cq);
  const auto destroy = [&](Command& cq) {
    const ib_uverbs_destroy_cq core = {0, cq.core_response.as<std::uint32_t>(), 0};
    session.core_command<ib_uverbs_destroy_cq_resp>(IB_USER_VERBS_CMD_DESTROY_CQ, core).succeed();
  };
  const std::size_t ring = ring_pages(first);
  CHECK(pinned_pages() == 0);
  first.succeed();
  CHECK(pinned_pages() == ring + 1);
  second.succeed();
  CHECK(pinned_pages() == 2 * ring + 1);
  destroy(first);
  CHECK(pinned_pages() == ring + 1);
  destroy(second);
  CHECK(pinned_pages() == 0);
}

TEST_CASE("closing a context unpins all that it held", "[.kernel]") {
  {
    Session session;
    const Transfer transfer(session, 1 << 20);
    for (const Object object : kObjects) {
      session.command_for(object).succeed();
    }
    CHECK(pinned_pages() > 2 * transfer.source.bytes().size() / page_size());
  }
  CHECK(pinned_pages() == 0);
}

TEST_CASE("a create whose handle cannot be returned leaves nothing pinned", "[.kernel]") {
  const Object object = GENERATE(Object::cq, Object::srq, Object::qp);
  CAPTURE(object);
  const Pages forbidden(page_size(), PROT_NONE);
  Session session;
  Command command = session.command_for(object);
  const std::size_t before = pinned_pages();
  command.core_response.elsewhere = forbidden.bytes().data();
  CHECK(command.run() == EFAULT);
  CHECK(pinned_pages() == before);
}

TEST_CASE("rings and records count against the limit on locked memory", "[.kernel]") {
  Session session;
  Command command = session.command_for(Object::cq);
  const std::size_t needed = ring_pages(command) + 1;
  {
    const LockedMemoryLimit limit(needed - 1);
    CHECK(command.run() == ENOMEM);
    CHECK(pinned_pages() == 0);
  }
  const LockedMemoryLimit limit(needed);
  CHECK(command.run() == 0);
}

TEST_CASE("a region that becomes writable gets the process's own pages", "[.kernel]") {
  Session session;
  const Transfer transfer(session, page_size());
  RawCq cq(session);
  RawQp qp(session, cq);
  const Pages never_written(page_size());
  const Region region = session.add_region(never_written, 0);
  const std::size_t before = pinned_pages();

  REQUIRE(change_access(session, region, kWritable) == 0);
  CHECK(pinned_pages() == before);
  qp.post(write_entry(transfer.source.address(), transfer.source_region, never_written.address(),
                      region, page_size()));
  REQUIRE(qp.ring() == 0);
  CHECK(cq.next().syndrome == NDV_SUCCESS);
  CHECK(never_written.bytes().back() == transfer.source.bytes().back());
  CHECK(Pages(page_size()).bytes().back() == 0);
}

TEST_CASE("read-only memory can be registered, but never for writing", "[.kernel]") {
  Session session;
  const Pages read_only(page_size(), PROT_READ);
  CHECK(session.region_command(read_only, kWritable).run() == EFAULT);
  const Region region = session.add_region(read_only, IBV_ACCESS_REMOTE_READ);
  CHECK(change_access(session, region, kWritable) == EFAULT);
  CHECK(pinned_pages() == 1);
}

TEST_CASE("a region of 1 GiB is reached at its far end", "[.kernel]") {
  Session session;
  const Transfer transfer(session, 2 * page_size());
  RawCq cq(session);
  RawQp qp(session, cq);
  const Pages huge(1 << 30);
  const Region region = session.add_region(huge, kWritable);
  const auto end = huge.bytes().last(transfer.source.bytes().size());

  qp.post(write_entry(transfer.source.address(), transfer.source_region,
                      reinterpret_cast<std::uintptr_t>(end.data()), region, end.size()));
  REQUIRE(qp.ring() == 0);
  CHECK(cq.next().syndrome == NDV_SUCCESS);
  CHECK(std::memcmp(end.data(), transfer.source.bytes().data(), end.size()) == 0);
}

}  // namespace ndv::test
