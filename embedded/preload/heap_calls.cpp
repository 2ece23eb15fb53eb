// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The allocator's calls that can give memory back to the system. Until a device is opened, and with
// any allocator but glibc's, they are only passed on.
#include <malloc.h>

#include <atomic>
#include <cstdlib>

#include "embedded/preload/loader.hpp"

namespace ndv::preload {
namespace {

std::atomic<const HeapCalls*> heap_calls{nullptr};
// glibc starts with this one, and only raises it unless it is told otherwise.
std::atomic<size_t> trim_threshold{size_t{128} << 10};

// Looking for the next function can itself free the text of an earlier error, which is then leaked.
template <SymbolName kName>
[[gnu::noinline]] void free_before_constructors(void* block) {
  [[gnu::tls_model("initial-exec")]] static thread_local volatile bool is_looking = false;
  if (!is_looking) {
    is_looking = true;
    void* next = find_next(kName.text);
    is_looking = false;
    reinterpret_cast<decltype(&free)>(next)(block);
  }
}

template <SymbolName kName>
void free_as(void* block) {
  if (block == nullptr) {
    return;
  }
  if (const HeapCalls* heap = heap_calls) {
    heap->free(block, trim_threshold);
  } else if (void* next = found_at_load<kName>) {
    reinterpret_cast<decltype(&free)>(next)(block);
  } else {
    free_before_constructors<kName>(block);
  }
}

template <SymbolName kName>
void* realloc_as(void* block, size_t size) {
  const HeapCalls* heap = block != nullptr ? heap_calls.load() : nullptr;
  return heap != nullptr ? heap->realloc(block, size, trim_threshold)
                         : reinterpret_cast<decltype(&realloc)>(next_address<kName>())(block, size);
}

}  // namespace

void watch_heap(const StandIn& stand_in) {
  heap_calls = stand_in.heap_calls(NDV_NEXT(free));
}

}  // namespace ndv::preload

NDV_INTERCEPT void free(void* block) noexcept {
  ndv::preload::free_as<"free">(block);
}

// reallocarray() comes here too.
NDV_INTERCEPT void* realloc(void* block, size_t size) noexcept {
  return ndv::preload::realloc_as<"realloc">(block, size);
}

// A program that defines the two above for itself reaches glibc's by these names.
NDV_INTERCEPT void __libc_free(void* block) noexcept {
  ndv::preload::free_as<"__libc_free">(block);
}

NDV_INTERCEPT void* __libc_realloc(void* block, size_t size) noexcept {
  return ndv::preload::realloc_as<"__libc_realloc">(block, size);
}

NDV_INTERCEPT int malloc_trim(size_t pad) noexcept {
  const ndv::HeapCalls* heap = ndv::preload::heap_calls;
  return heap != nullptr ? heap->trim(pad) : NDV_NEXT(malloc_trim)(pad);
}

NDV_INTERCEPT int mallopt(int parameter, int value) noexcept {
  if (parameter == M_TRIM_THRESHOLD) {
    ndv::preload::trim_threshold = static_cast<size_t>(value);
  }
  return NDV_NEXT(mallopt)(parameter, value);
}
