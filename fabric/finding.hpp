// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a process in strict mode tells its `ndv run`. It connects to the run's stream socket, writes
// one Finding and then its /proc/self/maps, and hangs up.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace ndv::fabric {

enum class FindingKind : uint32_t {
  kBufferChanged,
  kMemoryGone,
  kMissingFence,
  kEndsDisagree,
  kQueues,
};

struct NamedKind {
  std::string_view name;
};

inline constexpr std::array<NamedKind, 5> kFindingKinds{
    {{"buffer-changed"}, {"memory-gone"}, {"missing-fence"}, {"ends-disagree"}, {"queues"}}};

// Return addresses, the innermost first.
struct CallStack {
  std::span<const uintptr_t> frames() const {
    return std::span(addresses).first(std::min(depth, addresses.size()));
  }

  size_t depth = 0;
  std::array<uintptr_t, 32> addresses;
};

struct Finding {
  struct Party {
    std::array<char, 24> deed;  // such as "posted"; empty for no party
    CallStack stack;
  };

  FindingKind kind;
  uint32_t variant;  // tells apart the sentences of one kind
  std::array<char, 240> sentence;
  std::array<char, 16> program;
  int32_t pid;
  uint32_t qpn;  // 0 for none
  uint32_t has_wr_id;
  uint64_t wr_id;
  std::array<Party, 3> parties;
};

}  // namespace ndv::fabric
