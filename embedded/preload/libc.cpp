// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/preload/libc.hpp"

#include <dlfcn.h>

namespace ndv::preload {

void* find_next(const char* name) noexcept {
  // Some releases of glibc keep the __xstat family only under the version that introduced it.
  static constexpr const char* kFirstVersions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"};
  const int saved_errno = errno;
  void* address = dlsym(RTLD_NEXT, name);
  for (const char* version : kFirstVersions) {
    if (address == nullptr) {
      address = dlvsym(RTLD_NEXT, name, version);
    }
  }
  errno = saved_errno;
  return address;
}

}  // namespace ndv::preload
