// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Flush and atomic write.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/support/descriptor_limit.hpp"
#include "tests/verbs/paging.hpp"

#define NEEDS(operation, reason)                        \
  if ((device().newer_operations & (operation)) == 0) { \
    skip(reason);                                       \
    return;                                             \
  }
#define NEEDS_ATOMIC_WRITE() NEEDS(with_atomic_write, "this device has no atomic write")
#define NEEDS_FLUSH() NEEDS(with_flush, "a flush needs rdma-core 45 and Linux 6.2")

namespace ndv::test {
namespace {

constexpr unsigned flush_access = global_flush_access | persistent_flush_access;

Options with_newer(unsigned access = remote_access | flush_access) {
  return {.send_ops = device().newer_operations, .access = access};
}

// Of the mapping that starts there.
long dirty_kilobytes(const Buffer& mapping) {
  std::ifstream smaps("/proc/self/smaps");
  long dirty = 0;
  bool is_within = false;
  for (std::string line; std::getline(smaps, line);) {
    if (line.find('-') < line.find(' ')) {
      is_within = std::stoull(line, nullptr, 16) == mapping.addr;
    } else if (is_within && line.find("_Dirty:") < line.find(' ') && !line.starts_with("Pss")) {
      dirty += std::stol(line.substr(line.find(' ')));
    }
  }
  return dirty;
}

}  // namespace

TEST_CASE_METHOD(Pair, "An atomic write stores its eight bytes", "[flush]") {
  NEEDS_ATOMIC_WRITE();
  connect(with_newer(IBV_ACCESS_REMOTE_WRITE));
  const unsigned paging = GENERATE(0, IBV_ACCESS_ON_DEMAND);
  const Buffer target = there.blank(24, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | paging);
  const Completion sent = a.perform(wr::atomic_write(target.from(8), 0x0102030405060708));
  REQUIRE(sent == done());
  CHECK(sent.opcode == 9);
  CHECK(target.from(8).word() == 0x0102030405060708);
  CHECK((target.first(8).is_blank() && target.from(16).is_blank()));
}

TEST_CASE_METHOD(Pair, "An atomic write needs an aligned word that it may write", "[flush]") {
  NEEDS_ATOMIC_WRITE();
  connect(with_newer());
  const bool is_aligned = GENERATE(false, true);
  const Buffer target =
      there.blank(16, is_aligned ? full_access & ~IBV_ACCESS_REMOTE_WRITE : full_access);
  CHECK(a.perform(wr::atomic_write(target.from(is_aligned ? 0 : 4), 1)) ==
        failed(is_aligned ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_INV_REQ_ERR));
  CHECK(there.next_event() == b.event(is_aligned ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR));
  CHECK(target.is_blank());
}

TEST_CASE_METHOD(Single, "Only RC takes an atomic write or a flush", "[flush]") {
  NEEDS_ATOMIC_WRITE();
  CHECK_THROWS(Endpoint(host, {.type = each_unreliable_transport(),
                               .send_ops = GENERATE(with_atomic_write, with_flush)}));
}

TEST_CASE_METHOD(Pair, "A flush follows the writes before it", "[flush]") {
  NEEDS_FLUSH();
  connect(with_newer());
  const Buffer source = here.random(100'000);
  const Buffer target = there.blank(source.length, full_access | global_flush_access);
  a.post(wr::write(source, target).unsignalled());
  const Completion sent =
      a.perform(GENERATE(false, true) ? wr::flush(target)
                                      : wr::flush(target.at(0), wr::global | wr::whole_region));
  REQUIRE(sent == done());
  CHECK(sent.opcode == 8);
  CHECK(same(source, target));
}

TEST_CASE_METHOD(Pair, "A flush needs its rights, and a known type", "[flush]") {
  NEEDS_FLUSH();
  connect(with_newer());
  const Buffer target = there.blank(64, full_access | global_flush_access);
  CHECK(a.try_post(wr::flush(target, GENERATE(0, 4, wr::global | 2 * wr::whole_region))) == EINVAL);
  for (const Request& request :
       {wr::flush(target, wr::persistent), wr::flush(there.blank(64)),
        wr::flush(target.slice(1, 64)), wr::flush(target.with_wrong_key().first(0))}) {
    CHECK(a.perform(request) == failed(IBV_WC_REM_ACCESS_ERR));
    CHECK(there.next_event() == b.event(IBV_EVENT_QP_ACCESS_ERR));
    rejoin(a, b);
  }
  b.attributes.qp_access_flags = remote_access;
  b.move(IBV_QPS_RTS, IBV_QP_ACCESS_FLAGS);
  CHECK(a.perform(wr::flush(target)) == failed(IBV_WC_REM_INV_REQ_ERR));
  CHECK(there.next_event() == b.event(IBV_EVENT_QP_REQ_ERR));
}

TEST_CASE_METHOD(Single, "Memory that no storage backs is refused persistence", "[flush]") {
  NEEDS_FLUSH();
  const Paged anonymous(host, page_size);
  for (const Buffer& range : {anonymous.buffer, host.unregistered(64)}) {
    CHECK(host.refusal([&] {
      return ibv_reg_mr(host.pd, range.pointer(), range.length, on_demand | flush_access);
    }) == EOPNOTSUPP);
  }
}

// $NDV_TEST_STORAGE names a folder on a disk.
TEST_CASE_METHOD(Single, "A persistent flush writes its file back", "[.persistence]") {
  REQUIRE(device().flush_access() != 0);
  const char* folder = getenv("NDV_TEST_STORAGE");
  REQUIRE(folder != nullptr);
  const std::filesystem::path path = std::filesystem::path(folder) / "flushed";
  constexpr uint32_t length = 4 * page_size;
  const Paged mapping(host, length);
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  REQUIRE(ftruncate(file, length) == 0);
  REQUIRE(mmap(mapping.buffer.pointer(), length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
               file, 0) != MAP_FAILED);
  close(file);
  Buffer target =
      Paged::registered(host, mapping.buffer.pointer(), length, on_demand | flush_access);
  target.length = length;
  Endpoint end(host, with_newer());
  join(end, end);
  for (const uint64_t level : {uint64_t{0}, uint64_t{0}, uint64_t{wr::whole_region}}) {
    REQUIRE(end.perform(wr::write(host.random(length), target)) == done());
    CHECK(dirty_kilobytes(target) == length / 1024);
    REQUIRE(end.perform(wr::flush(target, wr::persistent | level)) == done());
    CHECK(dirty_kilobytes(target) == 0);
  }
  {
    const int lowest_free = dup(0);
    close(lowest_free);
    const DescriptorLimit none_left(lowest_free);
    CHECK(end.perform(wr::flush(target, wr::persistent)) == done());
  }
  mapping.replace();
  CHECK(end.perform(wr::flush(target, wr::persistent)) == failed(IBV_WC_REM_ACCESS_ERR));
  std::filesystem::remove(path);
}

}  // namespace ndv::test
