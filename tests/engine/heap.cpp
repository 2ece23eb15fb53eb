// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/engine/heap.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <utility>

namespace ndv::test {
namespace {

constexpr int kMostDescriptors = 1024;

std::atomic<long> live_blocks;
std::atomic<long> watched_requests;
thread_local int until_failure = -1;
thread_local Heap heap_state = Heap::kUnwatched;

bool runs_out() {
  if (until_failure < 0 || until_failure-- != 0) {
    return false;
  }
  errno = ENOMEM;
  return true;
}

bool heap_refuses() {
  watched_requests += heap_state != Heap::kUnwatched ? 1 : 0;
  if (heap_state == Heap::kExhausted) {
    errno = ENOMEM;
    return true;
  }
  return runs_out();
}

void* counted(void* block) {
  live_blocks += block != nullptr ? 1 : 0;
  return block;
}

// The heap and the main stack grow and shrink as they please.
long mapped_bytes() {
  std::ifstream maps("/proc/self/maps");
  long bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with(']')) {
      bytes += static_cast<long>(std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
                                 std::stoull(line, nullptr, 16));
    }
  }
  return bytes;
}

// Keeps every block in the one heap, so that no mapping is malloc's.
[[gnu::constructor]] void confine_malloc() {
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_MAX, 0);
}

}  // namespace

Census Census::now() {
  Census census{0, test::mapped_bytes(), 0};
  for (int fd = 0; fd < kMostDescriptors; ++fd) {
    census.descriptors += ::fcntl(fd, F_GETFD) >= 0 ? 1 : 0;
  }
  census.blocks = live_blocks;
  return census;
}

std::ostream& operator<<(std::ostream& out, const Census& census) {
  return out << census.blocks << " blocks, " << census.mapped_bytes << " bytes mapped, "
             << census.descriptors << " descriptors";
}

void fail_allocation_after(int successes) {
  until_failure = successes;
}

bool stop_failing() {
  return std::exchange(until_failure, -1) < 0;
}

HeapWatch::HeapWatch(Heap state) {
  heap_state = state;
}

HeapWatch::~HeapWatch() {
  heap_state = Heap::kUnwatched;
}

long HeapWatch::take_requests() {
  return watched_requests.exchange(0);
}

}  // namespace ndv::test

#pragma GCC visibility push(default)
extern "C" {

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

void* malloc(size_t size) noexcept {
  return ndv::test::heap_refuses() ? nullptr : ndv::test::counted(__libc_malloc(size));
}

void* calloc(size_t count, size_t size) noexcept {
  return ndv::test::heap_refuses() ? nullptr : ndv::test::counted(__libc_calloc(count, size));
}

void* realloc(void* block, size_t size) noexcept {
  if (block == nullptr) {
    return malloc(size);
  }
  return ndv::test::heap_refuses() ? nullptr : __libc_realloc(block, size);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ndv::test::heap_refuses() ? nullptr : ndv::test::counted(__libc_memalign(alignment, size));
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = aligned_alloc(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void free(void* block) noexcept {
  ndv::test::live_blocks -= block != nullptr ? 1 : 0;
  __libc_free(block);
}

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  static const auto next = reinterpret_cast<decltype(&mmap)>(::dlsym(RTLD_NEXT, "mmap"));
  return ndv::test::runs_out() ? MAP_FAILED : next(address, size, protection, flags, fd, offset);
}

}  // extern "C"
#pragma GCC visibility pop
