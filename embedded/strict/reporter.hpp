// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Takes call stacks, and sends findings to `ndv run`. Nothing here uses the heap, once it is made.
#pragma once

#include <sys/un.h>

#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_set>

#include "fabric/finding.hpp"

namespace ndv::strict {

using fabric::CallStack;
using fabric::FindingKind;
using SharedStack = std::shared_ptr<const CallStack>;

CallStack stack_of_caller();

// Somebody's part in a fault. It is left out if it has no stack.
struct Party {
  const char* deed = "";
  SharedStack stack;
};

struct Subject {
  uint32_t qpn = 0;
  std::optional<uint64_t> wr_id = std::nullopt;
};

class Reporter {
 public:
  Reporter(const std::string& collector, std::pmr::memory_resource* arena);

  // Does nothing if these stacks have had this `format` before. It takes up to three parties.
  [[gnu::format(printf, 5, 6)]] void report(FindingKind kind, Subject subject,
                                            std::initializer_list<Party> parties,
                                            const char* format, ...);

 private:
  bool send(const fabric::Finding& finding) const;

  std::string folder_;
  std::string name_;
  std::pmr::unordered_set<size_t> reported_;
};

}  // namespace ndv::strict
