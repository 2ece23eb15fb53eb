// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/preload/loader.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstring>

namespace ndv::preload {
namespace {

std::atomic<const StandIn*> loaded{nullptr};
std::atomic<bool> is_heap_watched{false};

// The second library lies beside this one. Threads that race here get the same copy of it.
const StandIn* load_stand_in() {
  Dl_info self{};
  dladdr(&loaded, &self);
  const char* slash = std::strrchr(self.dli_fname, '/');
  const int directory_length = slash != nullptr ? static_cast<int>(slash + 1 - self.dli_fname) : 0;
  char path[PATH_MAX];
  std::snprintf(path, sizeof(path), "%.*s%s", directory_length, self.dli_fname, kStandInLibrary);

  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  const void* symbol = library != nullptr ? dlsym(library, kStandInSymbol) : nullptr;
  if (symbol == nullptr) {
    dprintf(STDERR_FILENO, "ndverbs: %s\n", dlerror());
  }
  return static_cast<const StandIn*>(symbol);
}

}  // namespace

const StandIn* loaded_stand_in() {
  return loaded.load(std::memory_order_acquire);
}

const StandIn* needed_stand_in() {
  const StandIn* stand_in = loaded_stand_in();
  if (stand_in != nullptr) {
    return stand_in;
  }
  stand_in = load_stand_in();
  if (stand_in != nullptr) {
    loaded.store(stand_in, std::memory_order_release);
  }
  return stand_in;
}

int open_device(const Node& node, int flags) {
  const StandIn* stand_in = needed_stand_in();
  if (stand_in == nullptr) {
    return failure(ENODEV);
  }
  if (!is_heap_watched.load(std::memory_order_acquire)) {
    watch_heap(*stand_in);
    is_heap_watched.store(true, std::memory_order_release);
  }
  return to_libc(stand_in->open(node, flags));
}

}  // namespace ndv::preload
