// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Registered blocks of a heap that are freed, as they are under a registration cache.
#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "tests/reliability/losses.hpp"
#include "tests/reliability/owner.hpp"

namespace ndv::test {
namespace {

char* heap_block(Host& host, size_t size, bool in_main_heap = true) {
  return host.run([=] { return allocate_in_heap(size, in_main_heap); });
}

size_t heap_size(Host& host) {
  return host.run([] { return mallinfo2().arena; });
}

TEST_CASE_METHOD(Owner, "A freed block that stays mapped is usable once it is allocated again") {
  const size_t size = GENERATE(size_t{200}, size_t{64} << 10, size_t{1} << 20);
  CAPTURE(size);
  REQUIRE(there.run([] { return mallopt(M_TRIM_THRESHOLD, -1); }) == 1);
  char* block = heap_block(there, size);
  const Buffer region = there.registered(range_at(block, size));
  for (int round = 0; round < 2; ++round) {
    REQUIRE(there.run([=] {
      free(block);
      return malloc(size);
    }) == block);
    CHECK((lands(region) && lands(region.from(size - 8))));
  }
}

TEST_CASE_METHOD(Owner, "No free trims registered pages off a heap, even under traffic") {
  const bool in_main_heap = GENERATE(true, false);
  const bool is_last = GENERATE(true, false);
  CAPTURE(in_main_heap, is_last);
  char* block = there.run([=] { return allocate_last_in_heap(loss_size, in_main_heap); });
  char* neighbour = is_last ? nullptr : heap_block(there, 2 * loss_size, in_main_heap);
  const Buffer target = there.registered(range_at(block, loss_size)).slice(loss_size / 2, page);
  {
    const Activity writing{here, Burst{a, wr::write(data, target)}};
    REQUIRE(writing.advances());
    in_owner([=] {
      free(block);
      free(neighbour);
    });
    CHECK(writing.advances());
  }
  CHECK((!is_embedded() || lands(target)));
}

TEST_CASE_METHOD(Owner, "A thread's heap that empties keeps its registered pages") {
  // A heap has room for two of these, so the third begins another.
  constexpr size_t size = 30 << 20;
  const std::array blocks{heap_block(there, size, false), heap_block(there, size, false),
                          heap_block(there, size, false)};
  const Buffer region = there.registered(range_at(blocks[2] + size / 2, page));
  in_owner([=] { std::ranges::for_each(blocks, free); });
  check_allows(region, Access::all);
}

TEST_CASE_METHOD(Owner, "A late write to the whole of a heap's last block harms no other") {
  constexpr size_t size = 4 * loss_size;
  char* block = there.run([] { return allocate_last_in_heap(size, true); });
  const Buffer region = there.registered(range_at(block, size));
  in_owner([=] { free(block); });
  CHECK(a.perform(wr::write(here.random(size), region)) == done());
  CHECK(there.run([] {
    void* other = malloc(size);
    free(other);
    return other != nullptr;
  }));
}

TEST_CASE_METHOD(Owner, "The block that takes a lost one's address gets none of its writes") {
  constexpr size_t size = 64 * loss_size;
  char* block = heap_block(there, size);
  const Buffer region = there.registered(range_at(block, page));
  REQUIRE(there.run([=] {
    free(block);
    return calloc(1, size);
  }) == block);
  check_allows(region, Access::none);
  CHECK(there.run([=] { return std::all_of(block, block + page, std::logical_not()); }));
  CHECK(lands(there.registered(range_at(block, page))));
}

TEST_CASE_METHOD(Owner, "realloc keeps a registered block's contents, and the pages that stay") {
  const size_t size = GENERATE(1, 64) * loss_size;
  char* block = heap_block(there, size);
  const Buffer region = there.registered(range_at(block, loss_size));
  CHECK(there.run([=] { return realloc(block, SIZE_MAX / 2); }) == nullptr);
  CHECK(lands(region.from(loss_size - 8)));
  REQUIRE(there.run([=] { return realloc(block, loss_size / 2); }) == block);
  CHECK(lands(region.from(loss_size / 2 - 8)));
  CHECK(there.run([=] {
    memset(block, 7, loss_size / 2);
    const std::unique_ptr<char, decltype(&free)> larger(
        static_cast<char*>(realloc(block, 2 * size)), free);
    return std::count(larger.get(), larger.get() + loss_size / 2, 7);
  }) == loss_size / 2);
}

TEST_CASE_METHOD(Owner, "malloc_trim takes nothing from a block that is in use again") {
  constexpr size_t size = 4 * loss_size;
  char* block = heap_block(there, size);
  heap_block(there, size);
  const Buffer region = there.registered(range_at(block, size));
  REQUIRE(there.run([=] {
    free(block);
    return malloc(size);
  }) == block);
  const Activity writing{here, Burst{a, wr::write(here.random(size / 2), region.first(size / 2))}};
  for (int round = 0; round < 3; ++round) {
    in_owner([] { malloc_trim(0); });
    CHECK(writing.advances());
  }
  Endpoint writer{here};
  Endpoint target{there};
  join(writer, target);
  CHECK(writer.perform(wr::write(data, region.from(size - page))) == done());
}

TEST_CASE_METHOD(Owner,
                 "Regions that outlive their blocks hold little of the heap, and not for good") {
  constexpr size_t size = 4 * loss_size;
  const size_t before = heap_size(there);
  std::vector<Buffer> regions;
  for (int round = 0; round < 20; ++round) {
    char* block = heap_block(there, size);
    regions.push_back(there.registered(range_at(block, page)));
    in_owner([=] { free(block); });
  }
  CHECK(heap_size(there) < before + 4 * size);
  for (const Buffer& region : regions) {
    REQUIRE(there.destroy(region.mr) == 0);
  }
  CHECK(there.run([] { return mallinfo2().uordblks; }) < before + size / 2);
}

// Registers a new block, and frees it before it deregisters it.
struct Recycling {
  void operator()() const {
    static thread_local std::minstd_rand random{seed};
    const size_t size = size_t{64} << random() % 15;
    void* block = malloc(size);
    ibv_mr* mr = ibv_reg_mr(pd, block, size, full_access);
    free(block);
    must_hold(mr != nullptr, "ibv_reg_mr");
    if (random() % 8 == 0) {
      malloc_trim(0);
    }
    must(ibv_dereg_mr(mr), "ibv_dereg_mr");
  }

  ibv_pd* pd;
  unsigned seed;
};

TEST_CASE_METHOD(Owner, "Threads may register, free and trim at once, beside traffic") {
  const Buffer target = there.registered(range_at(heap_block(there, page), page));
  const Activity writing{here, Burst{a, wr::write(data, target)}};
  const Activity one{there, Recycling{there.pd, Catch::rngSeed()}};
  const Activity other{there, Recycling{there.pd, Catch::rngSeed() + 1}};
  for (int round = 0; round < rounds_or(100); ++round) {
    REQUIRE((writing.advances() && one.advances() && other.advances()));
  }
}

TEST_CASE_METHOD(Owner, "A child may free and trim its copy of a registered block") {
  const size_t size = GENERATE(1, 64) * loss_size;
  char* block = heap_block(there, size);
  const Buffer region = there.registered(range_at(block, loss_size));
  CHECK(there.run([=] {
    return in_child([=] {
      free(block);
      malloc_trim(0);
      return 0;
    });
  }) == 0);
  CHECK(lands(region.from(loss_size / 2)));
}

}  // namespace
}  // namespace ndv::test
