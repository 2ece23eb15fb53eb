// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Every way to spoil every mapping of every command, and the pages that the device offers.
#include <sys/wait.h>

#include "tests/kernel/session.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

using Spoilt = std::vector<std::pair<std::string, ndv_mapping>>;

// Each result differs from `valid` in one field.
Spoilt spoil(const ndv_mapping& valid) {
  Spoilt all;
  const auto add = [&](const char* name, auto field, std::initializer_list<std::uint64_t> values) {
    for (const std::uint64_t value : values) {
      if (valid.*field != value) {
        all.emplace_back(name + (" = " + std::to_string(value)), valid).second.*field = value;
      }
    }
  };
  add("kind", &ndv_mapping::kind, {0, 1, 2, 3, 4, 5});
  add("access or caching", &ndv_mapping::access, {0, 1, 2, 3, 4});
  add("reserved", &ndv_mapping::reserved, {1});
  add("address or id", &ndv_mapping::address, {0, valid.address + 1});
  add("length", &ndv_mapping::length, {0, valid.length - 1, UINT64_MAX});
  if (valid.kind == NDV_MAPPING_MEMORY) {
    add("address", &ndv_mapping::address, {valid.address + page_size() / 2});
  } else {
    add("length", &ndv_mapping::length, {valid.length + 4, 2 * valid.length});
  }
  if (valid.kind == NDV_MAPPING_COALESCED && valid.length > 4) {
    add("address across pages", &ndv_mapping::address, {(valid.address | (page_size() - 1)) - 3});
  }
  return all;
}

bool is_callers_memory(const ndv_mapping& mapping) {
  return mapping.kind == NDV_MAPPING_MEMORY || mapping.kind == NDV_MAPPING_COALESCED;
}

int mmap_error(const Session& session, std::uint64_t offset, std::size_t length,
               int flags = MAP_SHARED) {
  try {
    const Pages pages(length, PROT_READ | PROT_WRITE, flags, session.fd(), offset);
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  }
}

}  // namespace

TEST_CASE("a bad mapping is refused and changes nothing") {
  const Object object = GENERATE(from_range(kObjects));
  Session session;
  Command valid = session.command_for(object);
  for (std::size_t slot = 0; slot < valid.mappings().size(); slot++) {
    for (const auto& spoilt : spoil(valid.mappings()[slot])) {
      CAPTURE(object, slot, spoilt.first);
      Command command = valid;
      command.mappings()[slot] = spoilt.second;
      CHECK(command.run() == EINVAL);
    }
  }
  CHECK(valid.run() == 0);
}

TEST_CASE("a ring or a record must end in memory that can be written") {
  enum class Fault : std::uint8_t { unmapped, no_access, read_only };
  const Object object = GENERATE(from_range(kObjects));
  const Fault fault = GENERATE(Fault::unmapped, Fault::no_access, Fault::read_only);
  Session session;
  Command valid = session.command_for(object);
  for (std::size_t slot = 0; slot < valid.mappings().size(); slot++) {
    CAPTURE(object, fault, slot);
    Command command = valid;
    ndv_mapping& mapping = command.mappings()[slot];
    if (!is_callers_memory(mapping)) {
      continue;
    }
    const Pages pages(mapping.length);
    void* last = &pages.bytes()[(mapping.length - 1) & ~(page_size() - 1)];
    REQUIRE((fault == Fault::unmapped
                 ? munmap(last, 1)
                 : mprotect(last, 1, fault == Fault::read_only ? PROT_READ : PROT_NONE)) == 0);
    mapping.address = pages.address();
    CHECK(command.run() == EFAULT);
  }
  CHECK(valid.run() == 0);
}

TEST_CASE("a resize cannot unmap the ring of another queue or context") {
  const Object object = GENERATE(Object::cq_resize, Object::srq_resize);
  Session session;
  Session other;
  Command valid = session.command_for(object);
  for (Session* owner : {&session, &other}) {
    Command owners = owner->command_for(object);
    Command command = valid;
    command.mappings()[NDV_RESIZE_OLD_RING] = owners.mappings()[NDV_RESIZE_OLD_RING];
    CHECK(command.run() == EINVAL);
    CHECK(owners.run() == 0);
  }
  CHECK(valid.run() == 0);
  CHECK(valid.run() == EINVAL);  // that ring is gone now
}

TEST_CASE("the write-combining page may be asked for or left out, and has no size") {
  Session session;
  Command command = session.command_for(Object::context);
  if (GENERATE(false, true)) {
    command.mappings()[NDV_CONTEXT_BLUEFLAME] = {};
  }
  const auto& response = command.succeed().response.as<ndv_context_response>();
  CHECK(response.blueflame_size == 0);
  CHECK(response.results[NDV_CONTEXT_BLUEFLAME].id == 0);
  CHECK(response.results[NDV_CONTEXT_BLUEFLAME].value == 0);
  CHECK(response.results[NDV_CONTEXT_UAR].id != 0);
}

TEST_CASE("only the UAR page can be mapped, shared and at its true length") {
  const Session session;
  const std::uint64_t uar = session.context().results[NDV_CONTEXT_UAR].value;
  CHECK(mmap_error(session, 0, page_size()) == EINVAL);
  CHECK(mmap_error(session, uar + page_size(), page_size()) == EINVAL);
  CHECK(mmap_error(session, ndv_mmap_offset(NDV_MMAP_UAR, 1), page_size()) == EINVAL);
  CHECK(mmap_error(session, ndv_mmap_offset(NDV_MMAP_BLUEFLAME, 0), page_size()) == EINVAL);
  CHECK(mmap_error(session, uar, 2 * page_size()) == EINVAL);
  CHECK(mmap_error(session, uar, page_size(), MAP_PRIVATE) == EINVAL);
  CHECK(Uar(session).state() == NDV_UAR_ASLEEP);
}

TEST_CASE("each context has a UAR page of its own") {
  const Session session;
  const Session other;
  const Uar uar(session);
  uar->reserved[0] = 1;
  CHECK(Uar(session)->reserved[0] == 1);
  CHECK(Uar(other)->reserved[0] == 0);
}

TEST_CASE("a forked child has no UAR page") {
  const Session session;
  const Uar uar(session);
  const pid_t child = fabric::check(fork(), "fork");
  if (child == 0) {
    _exit(msync(&uar->state, page_size(), MS_ASYNC) == 0 ? 0 : errno);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == ENOMEM);
  CHECK(uar.state() == NDV_UAR_ASLEEP);
}

}  // namespace ndv::test
