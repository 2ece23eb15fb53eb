// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Ring pages, doorbell records, and the limit on pinning them.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "providers/ndverbs/memlock.hpp"
#include "providers/ndverbs/pages.hpp"
#include "providers/ndverbs/records.hpp"
#include "tests/support/catch.hpp"

namespace ndv::provider {
namespace {

void* page_of(const void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) & ~(page_size() - 1));
}

bool is_mapped(const void* address) {
  unsigned char resident = 0;
  return mincore(page_of(address), 1, &resident) == 0;
}

bool is_mapped_in_child(const void* address) {
  const pid_t child = fork();
  if (child == 0) {
    _exit(is_mapped(address));
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

// A caller's allocator that gives one prepared answer.
struct Lender {
  void* answer = nullptr;
  size_t size = 0;
  size_t alignment = 0;
  std::vector<void*> returned{};
  Allocator allocator{lend, take_back, nullptr, this};

  static void* lend(ibv_pd* /*pd*/, void* self, size_t size, size_t alignment, uint64_t /*type*/) {
    auto* lender = static_cast<Lender*>(self);
    lender->size = size;
    lender->alignment = alignment;
    return lender->answer;
  }
  static void take_back(ibv_pd* /*pd*/, void* self, void* memory, uint64_t /*type*/) {
    static_cast<Lender*>(self)->returned.push_back(memory);
  }
};

}  // namespace

TEST_CASE("a ring owns whole pages, of which a child gets no copy") {
  Pages ring;
  REQUIRE(ring.allocate(page_size() + 1) == 0);
  CHECK(ring.size() == 2 * page_size());
  const ndv_mapping mapping = ring.describe(NDV_MAPPING_READ);
  CHECK(ndv_mapping_check_memory(&mapping, NDV_MAPPING_READ, ring.size(), page_size()) ==
        NDV_MAPPING_OK);
  CHECK(is_mapped(ring.data()));
  CHECK_FALSE(is_mapped_in_child(ring.data()));
}

TEST_CASE("a caller's memory is cleared, hidden from children, and given back as it was") {
  const std::unique_ptr<void, decltype(&std::free)> memory(
      std::aligned_alloc(page_size(), page_size()), std::free);
  Lender lender{std::memset(memory.get(), 0xff, page_size())};
  {
    Pages ring;
    REQUIRE(ring.allocate(100, &lender.allocator, RingKind::kCq) == 0);
    CHECK(ring.data() == memory.get());
    CHECK(lender.size == page_size());
    CHECK(lender.alignment == page_size());
    CHECK(std::all_of(ring.data(), ring.data() + ring.size(),
                      [](std::byte value) { return value == std::byte{}; }));
    CHECK_FALSE(is_mapped_in_child(memory.get()));
  }
  CHECK(lender.returned == std::vector{memory.get()});
  CHECK(is_mapped_in_child(memory.get()));
}

TEST_CASE("a caller's allocator gets back only what it gave") {
  alignas(2) char unaligned[2] = {};
  const std::tuple<void*, int, size_t> cases[] = {
      {IBV_ALLOCATOR_USE_DEFAULT, 0, 0}, {nullptr, ENOMEM, 0}, {unaligned + 1, EINVAL, 1}};
  for (const auto& [answer, error, returns] : cases) {
    Lender lender{answer};
    CHECK(Pages().allocate(100, &lender.allocator, RingKind::kQp) == error);
    CHECK(lender.returned.size() == returns);
  }
}

TEST_CASE("records fill a page, a cache line each, and the page goes with the last") {
  RecordPool pool;
  std::deque<Record<uint64_t>> records(page_size() / kCacheLine + 1);
  std::set<void*> pages;
  for (auto& record : records) {
    REQUIRE(record.allocate(pool));
    const ndv_mapping mapping = record.describe(NDV_MAPPING_READ);
    CHECK(ndv_mapping_check_coalesced(&mapping, NDV_MAPPING_READ, 8, page_size()) ==
          NDV_MAPPING_OK);
    CHECK(mapping.address % kCacheLine == 0);
    pages.insert(page_of(record.get()));
  }
  CHECK(pages.size() == 2);
  CHECK_FALSE(is_mapped_in_child(*pages.begin()));
  records.clear();
  CHECK(std::none_of(pages.begin(), pages.end(), is_mapped));
}

TEST_CASE("no record is handed out twice, or with old contents") {
  RecordPool pool;
  std::mt19937 random(1);
  std::map<unsigned, Record<uint64_t>> records;
  std::set<uint64_t*> in_use;
  for (unsigned step = 0; step < 20000; ++step) {
    const auto [entry, added] = records.try_emplace(random() % 1000);
    Record<uint64_t>& record = entry->second;
    if (added) {
      REQUIRE((record.allocate(pool) && in_use.insert(record.get()).second && *record.get() == 0));
      *record.get() = UINT64_MAX;
    } else {
      in_use.erase(record.get());
      records.erase(entry);
    }
  }
}

TEST_CASE("threads share a pool of records") {
  RecordPool pool;
  std::atomic<unsigned> faults = 0;
  const auto churn = [&](unsigned mark) {
    for (unsigned round = 0; round < 50; ++round) {
      std::deque<Record<unsigned>> records(100);
      for (auto& record : records) {
        faults += !record.allocate(pool) || std::exchange(*record.get(), mark) != 0;
      }
      for (const auto& record : records) {
        faults += *record.get() != mark;
      }
    }
  };
  std::thread other(churn, 1);
  churn(2);
  other.join();
  CHECK(faults == 0);
}

TEST_CASE("the locked-memory limit is blamed only where it can be the cause") {
  constexpr size_t kMiB = 1 << 20;
  CHECK(LockedMemory{0, 0, false}.refuses(1));
  CHECK(LockedMemory{8 * kMiB, 7 * kMiB, false}.refuses(2 * kMiB));
  CHECK(LockedMemory{8 * kMiB, 7 * kMiB, false}.refuses(kMiB));
  CHECK(LockedMemory{8 * kMiB, 7 * kMiB, false}.refuses(SIZE_MAX));
  CHECK(LockedMemory{8 * kMiB, 9 * kMiB, false}.refuses(1));
  CHECK_FALSE(LockedMemory{8 * kMiB, kMiB, false}.refuses(kMiB));
  CHECK_FALSE(LockedMemory{8 * kMiB, 9 * kMiB, true}.refuses(1));
  CHECK_FALSE(LockedMemory{~0ULL, kMiB, false}.refuses(kMiB));
}

}  // namespace ndv::provider
