// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/io_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "embedded/host/user_memory.hpp"
#include "embedded/uverbs/refusal.hpp"

namespace ndv::uverbs {
namespace {

void* map_uninherited(const fabric::Descriptor& memory, void* address, int protection, int flags) {
  void* mapping = ::mmap(address, host::page_size(), protection, flags, memory.get(), 0);
  if (mapping != MAP_FAILED) {
    ::madvise(mapping, host::page_size(), MADV_DONTFORK);
  }
  return mapping;
}

}  // namespace

int IoPages::create(u64 offset, ndv_pin& pin) noexcept {
  auto* page = std::find_if(pages_.begin(), pages_.end(), [](const Page& p) { return !p.memory; });
  if (page == pages_.end()) {
    return -ENOMEM;
  }
  fabric::Descriptor memory(::memfd_create("ndverbs-io", MFD_CLOEXEC));
  if (!memory || ::ftruncate(memory.get(), static_cast<off_t>(host::page_size())) < 0) {
    return -errno;
  }
  void* address = map_uninherited(memory, nullptr, PROT_READ | PROT_WRITE, MAP_SHARED);
  if (address == MAP_FAILED) {
    return -errno;
  }
  *page = {offset, std::move(memory)};
  pin = {address, page};
  return 0;
}

// A mapping that the provider still has reads as zeros from now on, which means "removed".
void IoPages::destroy(ndv_pin& pin) noexcept {
  std::memset(pin.address, 0, host::page_size());
  ::munmap(pin.address, host::page_size());
  static_cast<Page*>(pin.cookie)->memory.reset();
}

void* IoPages::map(const MapRequest& request) const {
  const auto* page = std::find_if(pages_.begin(), pages_.end(), [&](const Page& p) {
    return p.memory && p.offset == static_cast<u64>(request.offset);
  });
  require(page != pages_.end(), EINVAL, "the context has no page at that offset");
  require(request.length != 0 && request.length <= host::page_size(), EINVAL,
          "it is one page long");
  require((request.flags & MAP_SHARED) != 0, EINVAL, "the page can only be mapped shared");
  void* mapping = map_uninherited(page->memory, request.address, request.protection, request.flags);
  require(mapping != MAP_FAILED, errno, "cannot map the page");
  return mapping;
}

}  // namespace ndv::uverbs
