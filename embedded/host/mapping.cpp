// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fabric/limits.hpp"

namespace ndv::host {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

#ifdef SYS_mmap2
constexpr long kMapCall = SYS_mmap2;
#else
constexpr long kMapCall = SYS_mmap;
#endif

// These addresses may lie in a hole of a stale region. Through libc, replacing or unmapping them
// would revoke that region, which takes locks that the caller holds.
void* map_unforked(void* address, size_t size, int protection, int flags, int fd) {
  void* mapped =
      (flags & MAP_FIXED) != 0
          ? reinterpret_cast<void*>(::syscall(kMapCall, address, size, protection, flags, fd, 0L))
          : ::mmap(address, size, protection, flags, fd, 0);
  if (mapped == MAP_FAILED) {
    fabric::fail(errno, "cannot map shared memory");
  }
  ::madvise(mapped, size, MADV_DONTFORK);
  // Reading a hole allocates it, so a core dump would fill the sparse tables.
  ::madvise(mapped, size, MADV_DONTDUMP);
  return mapped;
}

int sealed_at(const fabric::Descriptor& file, size_t size) {
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status = {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) < size) {
    fabric::fail(EPROTO, "a peer's shared memory is missing, unsealed or of the wrong size");
  }
  return file.get();
}

}  // namespace

fabric::Descriptor make_shared_file(const char* name, size_t size) {
  const char* what = "cannot make shared memory";
  fabric::require_file_size(size, what);
  fabric::Descriptor file(
      fabric::check(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), what));
  fabric::check(::ftruncate(file.get(), static_cast<off_t>(size)), what);
  fabric::check(::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), what);
  return file;
}

Mapping::Mapping(size_t size, void* hint)
    : address_(map_unforked(hint, size, kReadWrite, kZeros, -1)), size_(size) {}

Mapping::Mapping(const fabric::Descriptor& file, size_t size, int protection)
    : address_(map_unforked(nullptr, size, protection, MAP_SHARED, sealed_at(file, size))),
      size_(size) {}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(address_, other.address_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (address_ != nullptr) {
    ::syscall(SYS_munmap, address_, size_);
  }
}

void Mapping::overlay(const fabric::Descriptor& file, size_t size) {
  map_unforked(address_, size, kReadWrite, MAP_SHARED | MAP_FIXED, sealed_at(file, size));
}

void Mapping::blank() {
  map_unforked(address_, size_, kReadWrite, kZeros | MAP_FIXED, -1);
}

}  // namespace ndv::host
