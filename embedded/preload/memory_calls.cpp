// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls that change the address space. The stand-in maps its devices' pages, and has to learn
// of memory that goes away, since it pins none.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>

#include "embedded/preload/loader.hpp"

namespace ndv::preload {
namespace {

void announce_unmap(void* address, size_t length) {
  if (const StandIn* stand_in = loaded_stand_in()) {
    stand_in->unmapping(address, length);
  }
}

template <typename Map>
void* map_file(int fd, const MapRequest& request, Map map) {
  if ((request.flags & MAP_FIXED) != 0) {
    announce_unmap(request.address, request.length);
  }
  const StandIn* stand_in = (request.flags & MAP_ANONYMOUS) == 0 ? owner_of(fd) : nullptr;
  if (stand_in == nullptr) {
    return map(request.address, request.length, request.protection, request.flags, fd,
               request.offset);
  }
  void* mapping = nullptr;
  return to_libc(stand_in->mmap(fd, request, mapping)) == 0 ? mapping : MAP_FAILED;
}

// Only a mapping that cannot stay where it is loses its pages.
void* remap(void* address, size_t length, size_t new_length, int flags, void* target) {
  const size_t page = getpagesize();
  const size_t kept = (new_length + page - 1) / page * page;
  if ((flags & ~MREMAP_MAYMOVE) == 0 && new_length != 0) {
    if (kept < length) {
      announce_unmap(static_cast<char*>(address) + kept, length - kept);
    }
    const int saved_errno = errno;
    void* result = NDV_NEXT(mremap)(address, length, new_length, 0);
    if (result != MAP_FAILED || flags == 0 || errno != ENOMEM) {
      return result;
    }
    errno = saved_errno;
  }
  if ((flags & MREMAP_FIXED) != 0) {
    announce_unmap(target, new_length);
  }
  announce_unmap(address, length);
  return NDV_NEXT(mremap)(address, length, new_length, flags, target);
}

}  // namespace
}  // namespace ndv::preload

NDV_INTERCEPT void* mmap(void* address, size_t length, int protection, int flags, int fd,
                         off_t offset) noexcept {
  return ndv::preload::map_file(fd, {address, length, protection, flags, offset}, NDV_NEXT(mmap));
}

NDV_INTERCEPT void* mmap64(void* address, size_t length, int protection, int flags, int fd,
                           off64_t offset) noexcept {
  return ndv::preload::map_file(fd, {address, length, protection, flags, offset}, NDV_NEXT(mmap64));
}

NDV_INTERCEPT int munmap(void* address, size_t length) noexcept {
  ndv::preload::announce_unmap(address, length);
  return NDV_NEXT(munmap)(address, length);
}

NDV_INTERCEPT void* mremap(void* address, size_t length, size_t new_length, int flags,
                           ...) noexcept {
  va_list arguments;
  va_start(arguments, flags);
  void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(arguments, void*) : nullptr;
  va_end(arguments);
  return ndv::preload::loaded_stand_in() != nullptr
             ? ndv::preload::remap(address, length, new_length, flags, target)
             : NDV_NEXT(mremap)(address, length, new_length, flags, target);
}
