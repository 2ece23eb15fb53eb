// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A process of its own whose registered memory a case takes away, and a QP that reaches it.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "tests/reliability/activity.hpp"
#include "tests/reliability/machine.hpp"
#include "tests/verbs/suite.hpp"

namespace ndv::test {

inline const size_t page = getpagesize();

inline char* map_pages(void* address, size_t length, int flags = MAP_PRIVATE, int file = -1) {
  void* pages = mmap(address, length, PROT_READ | PROT_WRITE,
                     flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
  must_hold(pages != MAP_FAILED, "mmap");
  return static_cast<char*>(pages);
}

inline Buffer range_at(const void* address, size_t length) {
  return {nullptr, reinterpret_cast<uint64_t>(address), static_cast<uint32_t>(length)};
}

struct Owner {
  enum class Access { all, reading, none };

  Owner() { join(a, b); }

  // Runs `function` in the owner, which may return nothing.
  template <class Function>
  void in_owner(const Function& function) {
    there.run([=] {
      function();
      return true;
    });
  }

  // Tries `range` in every role. The kernel device has pinned the pages, and so can do everything.
  void check_allows(const Buffer& range, Access access) {
    const bool reads = access != Access::none || !is_embedded();
    const bool writes = access == Access::all || !is_embedded();
    const Buffer mine = data.first(range.length);
    const auto check = [&](const char* role, const Completion& completion, bool works,
                           ibv_wc_status refusal) {
      CAPTURE(role);
      CHECK(completion == (works ? done() : failed(refusal)));
      rejoin(a, b);
    };
    check("written", a.perform(wr::write(mine, range)), writes, IBV_WC_REM_ACCESS_ERR);
    check("read", a.perform(wr::read(mine, range)), reads, IBV_WC_REM_ACCESS_ERR);
    check("added to",
          a.perform(wr::any(IBV_WR_ATOMIC_FETCH_AND_ADD, mine.first(8), range.first(8))), writes,
          IBV_WC_REM_ACCESS_ERR);
    check("source", b.perform(wr::write(range, mine)), reads, IBV_WC_LOC_PROT_ERR);
    check("sink", b.perform(wr::read(range, mine)), writes, IBV_WC_LOC_PROT_ERR);
    b.receive(range);
    CHECK(a.perform(wr::send(mine)) == (writes ? done() : failed(IBV_WC_REM_OP_ERR)));
    check("receive buffer", b.received(), writes, IBV_WC_LOC_PROT_ERR);
  }

  // Whether a write to `range` shows at that address in the owner.
  bool lands(const Buffer& range) {
    const Buffer word = here.random(8);
    return a.perform(wr::write(word, range.first(8))) == done() &&
           there.run([at = range.pointer()] { return *static_cast<uint64_t*>(at); }) == word.word();
  }

  Peer peer;
  Host here;
  Host there{&peer};
  Endpoint a{here};
  Endpoint b{there};
  Buffer data = here.random(page);
};

}  // namespace ndv::test
