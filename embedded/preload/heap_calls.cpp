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

// Looking for the next free() can itself free the text of an earlier error, which is then leaked.
[[gnu::noinline]] void free_before_constructors(void* block) {
  [[gnu::tls_model("initial-exec")]] static thread_local volatile bool is_looking = false;
  if (!is_looking) {
    is_looking = true;
    found_at_load<"free"> = find_next("free");
    is_looking = false;
    NDV_NEXT(free)(block);
  }
}

}  // namespace

void watch_heap(const StandIn& stand_in) {
  heap_calls = stand_in.heap_calls(NDV_NEXT(free));
}

}  // namespace ndv::preload

using ndv::preload::heap_calls;
using ndv::preload::trim_threshold;

NDV_INTERCEPT void free(void* block) noexcept {
  if (block == nullptr) {
    return;
  }
  if (const ndv::HeapCalls* heap = heap_calls) {
    heap->free(block, trim_threshold);
  } else if (ndv::preload::found_at_load<"free"> != nullptr) {
    NDV_NEXT(free)(block);
  } else {
    ndv::preload::free_before_constructors(block);
  }
}

// reallocarray() comes here too.
NDV_INTERCEPT void* realloc(void* block, size_t size) noexcept {
  const ndv::HeapCalls* heap = block != nullptr ? heap_calls.load() : nullptr;
  return heap != nullptr ? heap->realloc(block, size, trim_threshold)
                         : NDV_NEXT(realloc)(block, size);
}

NDV_INTERCEPT int malloc_trim(size_t pad) noexcept {
  const ndv::HeapCalls* heap = heap_calls;
  return heap != nullptr ? heap->trim(pad) : NDV_NEXT(malloc_trim)(pad);
}

NDV_INTERCEPT int mallopt(int parameter, int value) noexcept {
  if (parameter == M_TRIM_THRESHOLD) {
    trim_threshold = static_cast<size_t>(value);
  }
  return NDV_NEXT(mallopt)(parameter, value);
}
