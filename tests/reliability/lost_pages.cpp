// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Registered pages that are unmapped, replaced or protected, and pages that were never there.
#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>

#include "tests/reliability/losses.hpp"
#include "tests/reliability/owner.hpp"

namespace ndv::test {
namespace {

// Repeats the case for each way of losing memory.
struct Losing : Owner {
  void lose() {
    in_owner([way = way, at = memory] { losses()[way].lose(at); });
  }

  size_t way = GENERATE(range(size_t{0}, losses().size()));
  const char* name = losses()[way].name;
  char* memory = there.run([way = way] { return losses()[way].obtain(); });
  Buffer region = there.registered(range_at(memory, loss_size));
  Buffer lost = region.slice(loss_size / 2, page);
};

TEST_CASE_METHOD(Losing, "Lost memory stays pinned or is refused, in every role") {
  CAPTURE(name);
  check_allows(lost, Access::all);
  REQUIRE(lands(lost));
  lose();
  check_allows(lost, Access::none);
}

TEST_CASE_METHOD(Losing, "Memory can be lost under traffic") {
  CAPTURE(name);
  const Buffer target = region.slice(loss_size / 2, loss_size / 4);
  const Buffer mine = here.random(target.length);
  Endpoint reader{here};
  Endpoint source{there};
  join(reader, source);
  const Activity writing{here, Burst{a, wr::write(mine, target)}};
  const Activity reading{here, Burst{reader, wr::read(here.blank(target.length), target)}};
  REQUIRE((writing.advances() && reading.advances()));
  pause_at_random();
  lose();
  CHECK((is_embedded() ? writing.fails() && reading.fails()
                       : writing.advances() && reading.advances()));
  CHECK(there.run([] { return true; }));
}

// A region of three pages, of which the cases change the middle one.
struct MiddlePage : Owner {
  void unmap() {
    in_owner([at = middle] { must_hold(munmap(at, page) == 0, "munmap"); });
  }
  void protect(int protection) {
    in_owner([=, at = middle] { must_hold(mprotect(at, page, protection) == 0, "mprotect"); });
  }

  char* middle = there.run([] { return map_pages(nullptr, 3 * page) + page; });
  Buffer region = there.registered(range_at(middle - page, 3 * page));
  Buffer lost = region.slice(static_cast<int64_t>(page), page);
};

TEST_CASE_METHOD(MiddlePage, "The pages beside a lost one stay usable") {
  GENERATE(false, true) ? unmap() : protect(PROT_NONE);
  check_allows(region.first(page), Access::all);
  check_allows(region.from(2 * page), Access::all);
  CHECK(a.perform(wr::write(data, region.slice(8, page))) ==
        (is_embedded() ? failed(IBV_WC_REM_ACCESS_ERR) : done()));
}

TEST_CASE_METHOD(MiddlePage, "A window shares the fate of its region's pages") {
  const Buffer window = b.post_bind(there.create_window(IBV_MW_TYPE_1), lost, remote_access);
  REQUIRE(b.sent() == done());
  REQUIRE(a.perform(wr::write(data, window)) == done());
  const Outcome outcome = is_embedded() ? failed(IBV_WC_REM_ACCESS_ERR) : done();
  const Buffer copy = here.blank(page);
  protect(PROT_READ);
  CHECK((a.perform(wr::read(copy, window)) == done() && same(copy, data)));
  CHECK(a.perform(wr::write(data, window)) == outcome);
  rejoin(a, b);
  unmap();
  copy.erase();
  CHECK(a.perform(wr::read(copy, window)) == outcome);
  CHECK((is_embedded() ? copy.is_blank() : same(copy, data)));
}

TEST_CASE_METHOD(MiddlePage,
                 "A receive fails if its page is lost after it was posted, and says why") {
  b.receive(lost);
  unmap();
  a.post(wr::send(data));
  CHECK(b.received() == (is_embedded() ? failed(IBV_WC_LOC_PROT_ERR) : done()));
  if (is_embedded()) {
    CHECK_NOTHROW(execute({"sh", "-c", R"("$0" status | grep "$1")", NDV_COMMAND,
                           "local write of .* touches unmapped, replaced or protected pages"}));
  }
}

TEST_CASE_METHOD(MiddlePage, "A page that is replaced under traffic gets none of it") {
  const bool discarded = GENERATE(false, true);
  const Activity writing{here, Burst{a, wr::write(data, lost)}};
  REQUIRE(writing.advances());
  pause_at_random();
  in_owner([=, at = middle] {
    must_hold(discarded ? madvise(at, page, MADV_DONTNEED) == 0
                        : map_pages(at, page, MAP_PRIVATE | MAP_FIXED) == at,
              "replacing");
  });
  CHECK((is_embedded() ? writing.fails() : writing.advances()));
  CHECK(there.run([at = middle] { return std::all_of(at, at + page, std::logical_not()); }));
}

TEST_CASE_METHOD(MiddlePage, "A page allows what its protection does at the time") {
  protect(PROT_READ);
  check_allows(lost, Access::reading);
  protect(PROT_NONE);
  check_allows(lost, Access::none);
  protect(PROT_READ);
  check_allows(lost, Access::reading);
  protect(PROT_READ | PROT_WRITE);
  check_allows(lost, Access::all);
  CHECK(lands(lost));
}

TEST_CASE_METHOD(MiddlePage, "No protection brings a replaced page back") {
  in_owner([at = middle] { map_pages(at, page, MAP_PRIVATE | MAP_FIXED); });
  protect(PROT_NONE);
  protect(PROT_READ | PROT_WRITE);
  check_allows(lost, Access::none);
}

TEST_CASE_METHOD(MiddlePage, "An mprotect that fails half way protects only what it has reached") {
  unmap();
  REQUIRE(there.run([at = middle] { return mprotect(at - page, 3 * page, PROT_READ); }) == -1);
  check_allows(region.first(page), Access::reading);
  check_allows(region.from(2 * page), Access::all);
}

TEST_CASE_METHOD(MiddlePage, "A page is refused for as long as it has a protection key") {
  const int key = there.run([] { return pkey_alloc(0, 0); });
  if (key < 0) {
    skip("this machine has no protection keys");
    return;
  }
  const auto assign = [&](int chosen) {
    return there.run(
        [=, at = middle] { return pkey_mprotect(at, page, PROT_READ | PROT_WRITE, chosen); });
  };
  REQUIRE(assign(key) == 0);
  protect(PROT_READ | PROT_WRITE);
  check_allows(lost, Access::none);
  REQUIRE(assign(0) == 0);
  check_allows(lost, Access::all);
}

TEST_CASE_METHOD(MiddlePage, "process_madvise discards a page as madvise does") {
  if (!there.run([range = iovec{middle, page}] {
        const auto call = reinterpret_cast<ssize_t (*)(long, const iovec*, size_t, int, unsigned)>(
            dlsym(RTLD_DEFAULT, "process_madvise"));
        return call != nullptr &&
               call(syscall(SYS_pidfd_open, getpid(), 0), &range, 1, MADV_DONTNEED, 0) > 0;
      })) {
    skip("this takes glibc 2.36 and Linux 6.13");
    return;
  }
  check_allows(lost, Access::none);
}

TEST_CASE_METHOD(MiddlePage, "Registering again keeps what is lost, unless the range is new") {
  const auto change = [&](int flags) {
    return there.run([=, mr = region.mr, at = middle] {
      return ibv_rereg_mr(mr, flags, nullptr, at - page, 3 * page,
                          flags == IBV_REREG_MR_CHANGE_ACCESS ? full_access : 0);
    });
  };
  if (!is_embedded()) {
    skip("the kernel device loses no pages");
    return;
  }
  in_owner([at = middle] { map_pages(at, page, MAP_PRIVATE | MAP_FIXED); });
  REQUIRE(change(IBV_REREG_MR_CHANGE_ACCESS) == 0);
  check_allows(lost, Access::none);
  REQUIRE(change(IBV_REREG_MR_CHANGE_TRANSLATION) == 0);
  CHECK(lands(lost));
  unmap();
  check_allows(lost, Access::none);
}

TEST_CASE_METHOD(MiddlePage,
                 "A child may unmap its copy of a region, with or without fork handlers") {
  CHECK(there.run([at = middle, with_handlers = GENERATE(false, true)] {
    const pid_t child = with_handlers ? fork() : _Fork();
    if (child == 0) {
      _exit(munmap(at, page));
    }
    int status = -1;
    must_hold(waitpid(child, &status, 0) == child, "waitpid");
    return status;
  }) == 0);
  CHECK(a.perform(wr::write(data, lost)) == done());
}

TEST_CASE_METHOD(Owner, "Calls that leave the pages in place take nothing away") {
  char* shared = there.run([] { return map_pages(nullptr, page, MAP_SHARED); });
  char* plugin_data = there.run(
      [] { return static_cast<char*>(dlsym(dlopen(NDV_PLUGIN, RTLD_NOW), "plugin_data")); });
  const Buffer regions[] = {there.registered(range_at(shared, page)),
                            there.registered(range_at(plugin_data, page))};
  in_owner([=] {
    must_hold(madvise(shared, page, MADV_DONTNEED) == 0, "madvise");
    must_hold(madvise(shared, page, MADV_DONTDUMP) == 0, "madvise");
    must_hold(munmap(shared + 1, page) != 0, "a misaligned munmap");
    must_hold(dlclose(dlopen(NDV_PLUGIN, RTLD_NOW)) == 0, "dlclose");
  });
  CHECK((lands(regions[0]) && lands(regions[1])));
}

TEST_CASE_METHOD(Owner, "A range past its file's end is refused at any size") {
  const size_t size = GENERATE(size_t{1} << 20, size_t{4} << 20, size_t{64} << 30);
  const size_t missing = GENERATE_COPY(page, size);
  const unsigned access = GENERATE(0U, full_access);
  if (!is_embedded() && size > (4 << 20)) {
    return skip("the kernel would pin the 64 GiB before the end first");
  }
  CAPTURE(size, missing, access);
  const int file = there.run([] { return memfd_create("short", 0); });
  char* memory = there.run([=] {
    must_hold(ftruncate(file, static_cast<off_t>(size - missing)) == 0, "ftruncate");
    return map_pages(nullptr, size, MAP_SHARED, file);
  });
  const auto refusal = [&](size_t length) {
    return there.refusal([=, pd = there.pd] { return ibv_reg_mr(pd, memory, length, access); });
  };
  CHECK(refusal(size) == EFAULT);
  CHECK((size == missing || refusal(size - missing) == 0));
  struct stat status = there.run([=] {
    struct stat result = {};
    must_hold(fstat(file, &result) == 0, "fstat");
    return result;
  });
  CHECK(status.st_blocks * 512 <= 4 << 20);
}

}  // namespace
}  // namespace ndv::test
