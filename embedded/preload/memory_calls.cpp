// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls that change the address space. The stand-in maps its devices' pages, and has to learn
// of memory that goes away or is protected, since it pins none.
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>
#include <cstdint>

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

// libc's headers may be older than these.
enum Advice { kDontNeedLocked = 24, kPoison = 100, kInstallGuard = 102 };

bool drops_from_mapping(int advice) {
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == kDontNeedLocked;
}

bool destroys_pages(int advice) {
  return advice == MADV_REMOVE || advice == kPoison || advice == kInstallGuard;
}

void announce_advice(void* address, size_t length, int advice) {
  const StandIn* stand_in = loaded_stand_in();
  if (stand_in != nullptr && drops_from_mapping(advice)) {
    stand_in->discarding(address, length);
  } else if (destroys_pages(advice)) {
    announce_unmap(address, length);
  }
}

template <typename Protect>
int protect(void* address, size_t length, int protection, int key, Protect call) {
  const StandIn* stand_in = loaded_stand_in();
  if (stand_in == nullptr) {
    return call();
  }
  stand_in->protecting(address, length, protection, key);
  const int result = call();
  stand_in->protection_changed(address, length, protection, key, result == 0);
  return result;
}

// The kernel ignores a break below the heap's start, and there is a hole between the two.
void announce_break(uintptr_t wanted) {
  if (loaded_stand_in() == nullptr) {
    return;
  }
  const uintptr_t page = getpagesize();
  const auto current = reinterpret_cast<uintptr_t>(NDV_NEXT(sbrk)(0));
  const uintptr_t kept = (wanted + page - 1) / page * page;
  const int saved_errno = errno;
  if (kept < current && msync(reinterpret_cast<void*>(kept), current - kept, MS_ASYNC) == 0) {
    announce_unmap(reinterpret_cast<void*>(kept), current - kept);
  }
  errno = saved_errno;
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

NDV_INTERCEPT int remap_file_pages(void* address, size_t length, int protection, size_t offset,
                                   int flags) noexcept {
  ndv::preload::announce_unmap(address, length);
  return NDV_NEXT(remap_file_pages)(address, length, protection, offset, flags);
}

NDV_INTERCEPT int madvise(void* address, size_t length, int advice) noexcept {
  ndv::preload::announce_advice(address, length, advice);
  return NDV_NEXT(madvise)(address, length, advice);
}

// libc ignores this one advice, and passes any other on to the kernel.
NDV_INTERCEPT int posix_madvise(void* address, size_t length, int advice) noexcept {
  if (advice != POSIX_MADV_DONTNEED) {
    ndv::preload::announce_advice(address, length, advice);
  }
  return NDV_NEXT(posix_madvise)(address, length, advice);
}

// The kernel takes advice that loses pages only for the caller's own process, even for no range.
NDV_INTERCEPT ssize_t process_madvise(int process, const iovec* ranges, size_t count, int advice,
                                      unsigned flags) noexcept {
  const auto next = NDV_NEXT(process_madvise);
  // glibc has it from 2.36.
  if (next == nullptr) {
    return ndv::preload::failure(ENOSYS);
  }
  if ((ndv::preload::drops_from_mapping(advice) || ndv::preload::destroys_pages(advice)) &&
      ranges != nullptr && count <= IOV_MAX && next(process, ranges, 0, advice, flags) == 0) {
    for (size_t i = 0; i < count; ++i) {
      ndv::preload::announce_advice(ranges[i].iov_base, ranges[i].iov_len, advice);
    }
  }
  return next(process, ranges, count, advice, flags);
}

NDV_INTERCEPT int mprotect(void* address, size_t length, int protection) noexcept {
  return ndv::preload::protect(address, length, protection, -1,
                               [&] { return NDV_NEXT(mprotect)(address, length, protection); });
}

NDV_INTERCEPT int pkey_mprotect(void* address, size_t length, int protection, int key) noexcept {
  return ndv::preload::protect(address, length, protection, key, [&] {
    return NDV_NEXT(pkey_mprotect)(address, length, protection, key);
  });
}

NDV_INTERCEPT int brk(void* end) noexcept {
  ndv::preload::announce_break(reinterpret_cast<uintptr_t>(end));
  return NDV_NEXT(brk)(end);
}

NDV_INTERCEPT void* sbrk(intptr_t change) noexcept {
  if (change < 0) {
    ndv::preload::announce_break(reinterpret_cast<uintptr_t>(NDV_NEXT(sbrk)(0)) + change);
  }
  return NDV_NEXT(sbrk)(change);
}

NDV_INTERCEPT void* shmat(int id, const void* address, int flags) noexcept {
  shmid_ds segment{};
  if ((flags & SHM_REMAP) != 0 && address != nullptr && shmctl(id, IPC_STAT, &segment) == 0) {
    const auto start = reinterpret_cast<uintptr_t>(address);
    const uintptr_t excess = (flags & SHM_RND) != 0 ? start % SHMLBA : 0;
    ndv::preload::announce_unmap(reinterpret_cast<void*>(start - excess), segment.shm_segsz);
  }
  return NDV_NEXT(shmat)(id, address, flags);
}

NDV_INTERCEPT int shmdt(const void* address) noexcept {
  if (const ndv::StandIn* stand_in = ndv::preload::loaded_stand_in()) {
    stand_in->detaching(address);
  }
  return NDV_NEXT(shmdt)(address);
}
