// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finding, creating and vetting the directory that a fabric's processes share.
#pragma once

#include <string>

#include "fabric/posix.hpp"

namespace ndv::fabric {

// Names the fabric of a process tree.
inline constexpr const char* kDirectoryVariable = "NDV_FABRIC";

// The value of NDV_FABRIC, or else this user's default.
std::string default_path();

class Directory {
 public:
  // Creates the last component of `path` if it is missing. Throws std::system_error, with a
  // message for the user, if another user could write there or another version is using it.
  explicit Directory(const std::string& path);

  // Absolute, and so fit for NDV_FABRIC.
  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }

 private:
  std::string path_;
  Descriptor fd_;
};

}  // namespace ndv::fabric
