// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Commands and their mappings: uverbs ioctls and rdma_cm writes, to the embedded host's library.
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "tests/fuzz/caller.hpp"
#include "tests/fuzz/targets.hpp"

namespace ndv::fuzz {
namespace {

struct PrivateFabric {
  PrivateFabric() {
    expect(::mkdtemp(path.data()) != nullptr, "a directory can be made");
    ::setenv("NDV_FABRIC", path.c_str(), 1);
    for (const char* name : {"NDV_NETDEV", "NDV_CAPTURE", "NDV_LINK_LAYER"}) {
      ::unsetenv(name);
    }
  }
  ~PrivateFabric() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "ndverbs-fuzz-XXXXXX";
};

}  // namespace

const StandIn& stand_in() {
  static const PrivateFabric fabric;
  static const void* const table = [] {
    void* library = ::dlopen(NDV_STAND_IN_PATH, RTLD_NOW);
    expect(library != nullptr, "the embedded host can be loaded");
    return ::dlsym(library, kStandInSymbol);
  }();
  return *static_cast<const StandIn*>(table);
}

int open_node(unsigned node) {
  const long fd = stand_in().open(kNodes[node], O_RDWR | O_NONBLOCK);
  expect(fd >= 0, "a device can be opened");
  return static_cast<int>(fd);
}

void close_node(int fd) {
  stand_in().closing(fd, fd);
  expect(::close(fd) == 0, "a descriptor stays open until its owner closes it");
}

std::span<std::uint8_t> arena() {
  constexpr std::size_t kSize = kArenaPages * kArenaPage;
  static std::uint8_t* const start = [] {
    void* pages = ::mmap(nullptr, 3 * kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::uint8_t* middle = static_cast<std::uint8_t*>(pages) + kSize;
    expect(pages != MAP_FAILED && ::mprotect(middle, kSize, PROT_READ | PROT_WRITE) == 0,
           "the arena can be mapped");
    return middle;
  }();
  return {start, kSize};
}

void commands(Input& input) {
  // Keeps the process in its fabric, which would take longer to join than an input to run.
  [[maybe_unused]] static const CmCaller* const keeper = (stand_in(), new CmCaller);
  if (input.flag()) {
    constexpr std::uint16_t kSpaces[] = {RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB};
    CmCaller caller;
    caller.furnish(input.among(kSpaces));
    while (!input.empty()) {
      caller.act(input);
    }
    return;
  }
  std::memset(arena().data(), 0, arena().size());
  VerbsCaller caller;
  if (!input.rarely()) {
    caller.furnish();
  }
  while (!input.empty()) {
    caller.act(input);
  }
}

}  // namespace ndv::fuzz
