// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/installation.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include "abi/release.h"
#include "fabric/posix.hpp"

namespace ndv::tools {
namespace {

// Empty if there is none.
std::string libibverbs_file() {
  void* library = ::dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_LOCAL);
  const link_map* map = nullptr;
  std::error_code unreadable;
  return library != nullptr && ::dlinfo(library, RTLD_DI_LINKMAP, &map) == 0
             ? std::filesystem::canonical(map->l_name, unreadable)
             : "";
}

}  // namespace

std::filesystem::path library_directory() {
  std::filesystem::path directory =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/ndverbs";
  for (const char* library : {kPreloadLibrary, NDV_EMBEDDED_FILE, NDV_PROVIDER_FILE}) {
    const std::filesystem::path path = directory / library;
    if (::access(path.c_str(), R_OK) < 0) {
      fabric::fail(errno, "cannot use " + path.string());
    }
  }
  return directory;
}

bool has_libibverbs() {
  return !libibverbs_file().empty();
}

std::optional<std::string> libibverbs_mismatch() {
  const std::string file = libibverbs_file();
  const int release = ndv_release_of_library(file.c_str());
  if (release == 0 || release == NDV_RDMA_CORE_RELEASE) {
    return std::nullopt;
  }
  return fmt::format(
      "the provider was built for rdma-core {}, but {} is from rdma-core {}. Rebuild ndverbs.",
      NDV_RDMA_CORE_RELEASE, file, release);
}

}  // namespace ndv::tools
