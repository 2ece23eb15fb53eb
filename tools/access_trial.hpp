// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds out whether the processes of one `ndv run` may reach each other's memory, by trying it.
#pragma once

#include <string>

namespace ndv::tools {

inline constexpr const char* kPtraceScopeFile = "/proc/sys/kernel/yama/ptrace_scope";

struct AccessTrial {
  enum class Outcome { kAllowed, kForbidden, kFatal };

  Outcome outcome = Outcome::kAllowed;
  std::string reason;  // for the user, unless it is allowed
};

// Makes this process the root of a run, unless it is in one. Throws if it cannot start children.
AccessTrial try_direct_access(const std::string& fabric_path);

}  // namespace ndv::tools
