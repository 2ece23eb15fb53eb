// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/glibc_heap.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdlib>
#include <cstring>

namespace ndv::host {
namespace {

template <class Function>
Function* libc_function(void* libc, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(libc, name));
}

// Heaps of huge pages have four. Too small a figure only makes one heap count as several.
std::uintptr_t find_arena_heap_size() {
  const char* tunables = std::getenv("GLIBC_TUNABLES");
  const bool has_huge_pages = tunables != nullptr && std::strstr(tunables, "hugetlb") != nullptr;
  return has_huge_pages ? 8U << 20 : 64U << 20;
}

}  // namespace

// Valgrind replaces the code behind glibc's own symbols, and gives a block just the size asked for.
bool Glibc::adopt(void (*next_free)(void*)) {
  void* libc = ::dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  if (libc == nullptr || libc_function<void(void*)>(libc, "free") != next_free) {
    return false;
  }
  glibc = {libc_function<void*(std::size_t)>(libc, "malloc"),
           libc_function<void*(void*, std::size_t)>(libc, "realloc"), next_free,
           libc_function<int(std::size_t)>(libc, "malloc_trim"), find_arena_heap_size()};
  void* probe = glibc.malloc(1);
  const std::size_t size = libc_function<std::size_t(void*)>(libc, "malloc_usable_size")(probe);
  const bool is_known = size > 1 && HeapBlock(probe).bytes().length() == size;
  glibc.free(probe);
  return is_known;
}

std::uintptr_t HeapBlock::heap() const {
  constexpr std::uintptr_t kMainHeap = 1;
  if (has_own_mapping()) {
    return 0;
  }
  if ((header_ & kOtherArena) != 0) {
    return start_ & -glibc.arena_heap_size;
  }
  return start_ < reinterpret_cast<std::uintptr_t>(::sbrk(0)) ? kMainHeap : 0;
}

// The free space at a heap's top ends with a page.
bool HeapBlock::seems_last() const {
  return (chunk_end() + (word_at(chunk_end() + kWord) & ~kFlags)) % page_size() == 0;
}

// A request of this size passes over the small holes, and does not get a mapping of its own. Those
// that land too low are kept meanwhile, so that the next lands elsewhere.
void* allocate_above(const HeapBlock& block) {
  constexpr std::size_t kRequest = 60U << 10;
  std::array<void*, 16> misses{};
  void* found = nullptr;
  for (void*& miss : misses) {
    void* next = glibc.malloc(kRequest);
    if (next > block.pointer() && HeapBlock(next).heap() == block.heap()) {
      found = glibc.realloc(next, 1);
      break;
    }
    miss = next;
  }
  std::ranges::for_each(misses, glibc.free);
  return found;
}

}  // namespace ndv::host
