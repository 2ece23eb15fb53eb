// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Takes the provider's place under the file names that other releases of libibverbs look for, and
// says why they find no device. ndv cannot, since it does not see a program's own search path.
#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "abi/release.h"

namespace ndv::provider {
namespace {

// Returns 0 if the library's file has been renamed.
int release_of_caller() {
  void* library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) {
    return 0;
  }
  const link_map* map = nullptr;
  char path[PATH_MAX];
  const bool found = dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && realpath(map->l_name, path);
  dlclose(library);
  return found ? ndv_release_of_library(path) : 0;
}

[[gnu::constructor]] void explain_misfit() {
  char release[32] = "another release";
  if (const int number = release_of_caller()) {
    std::snprintf(release, sizeof(release), "rdma-core %d", number);
  }
  std::fprintf(stderr,
               "ndverbs: the provider was built for rdma-core %d, but libibverbs is from %s. "
               "Rebuild ndverbs.\n",
               NDV_RDMA_CORE_RELEASE, release);
}

}  // namespace
}  // namespace ndv::provider
