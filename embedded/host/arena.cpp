// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/arena.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <new>

namespace ndv::host {
namespace {

// Not through libc, whose mmap() and munmap() several libraries intercept.
class FreshPages final : public std::pmr::memory_resource {
  // A pool aligns a chunk to the size of its blocks, and needs no more than that of a cache line.
  void* do_allocate(size_t bytes, size_t /*alignment*/) override {
    const long address = ::syscall(SYS_mmap, nullptr, bytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (address == -1) {
      throw std::bad_alloc();
    }
    return reinterpret_cast<void*>(address);
  }

  void do_deallocate(void* address, size_t bytes, size_t /*alignment*/) override {
    ::syscall(SYS_munmap, address, bytes);
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

std::pmr::memory_resource* fresh_pages() {
  static auto* const pages = new FreshPages;
  return pages;
}

}  // namespace

Arena::Arena()
    : unsynchronized_pool_resource(
          {.max_blocks_per_chunk = 256, .largest_required_pool_block = 64 * 1024}, fresh_pages()) {}

}  // namespace ndv::host
