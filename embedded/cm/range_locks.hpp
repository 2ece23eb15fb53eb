// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Locks on ranges of the fabric's file of ports. Nobody waits for one, and they end with the object
// or its process. The types are those of fcntl.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "fabric/posix.hpp"

namespace ndv::cm {

struct Range {
  int64_t first;
  int64_t end;

  static Range byte(int64_t offset) { return {offset, offset + 1}; }
  bool overlaps(const Range& other) const { return first < other.end && other.first < end; }
  bool covers(const Range& other) const { return first <= other.first && other.end <= end; }
};

// Failures are thrown as std::system_error.
class RangeLocks {
 public:
  explicit RangeLocks(fabric::Descriptor file) : file_(std::move(file)) {}

  int fd() const { return file_.get(); }

  // False, with errno, if it fails for any reason.
  bool lock(short type, const Range& range) const noexcept;
  // Both return another's lock that is in the way.
  std::optional<Range> acquire(short type, const Range& range) const;
  std::optional<Range> other_lock(short type, const Range& range) const;

 private:
  fabric::Descriptor file_;
};

}  // namespace ndv::cm
