// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Unloading a library, whose data may be registered. Which ones dlclose() unloads shows only in
// their finalisers, each of which ends in __cxa_finalize(). So do those at exit, which unmaps none.
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "embedded/preload/loader.hpp"

namespace ndv::preload {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local unsigned closing_libraries = 0;

struct Library {
  uintptr_t inside;
  uintptr_t start;
  uintptr_t end;
};

// Segments are listed in the order of their addresses.
int find_extent(dl_phdr_info* object, size_t /*size*/, void* argument) {
  Library& library = *static_cast<Library*>(argument);
  library.start = library.end = 0;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    if (const auto& segment = object->dlpi_phdr[i]; segment.p_type == PT_LOAD) {
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      library.start = library.end == 0 ? start - start % getpagesize() : library.start;
      library.end = start + segment.p_memsz;
    }
  }
  return library.start <= library.inside && library.inside < library.end ? 1 : 0;
}

}  // namespace
}  // namespace ndv::preload

NDV_INTERCEPT int dlclose(void* handle) noexcept {
  ++ndv::preload::closing_libraries;
  const int result = NDV_NEXT(dlclose)(handle);
  --ndv::preload::closing_libraries;
  return result;
}

// The library's destructors run first, since they may still use its regions.
NDV_INTERCEPT void __cxa_finalize(void* inside) {
  NDV_NEXT(__cxa_finalize)(inside);
  const ndv::StandIn* stand_in = ndv::preload::loaded_stand_in();
  ndv::preload::Library library{reinterpret_cast<uintptr_t>(inside), 0, 0};
  if (stand_in != nullptr && ndv::preload::closing_libraries != 0 &&
      dl_iterate_phdr(ndv::preload::find_extent, &library) != 0) {
    stand_in->unmapping(reinterpret_cast<void*>(library.start), library.end - library.start);
  }
}
