// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Bringing a directory of small files up to date while other processes read it, or do the same.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace ndv::fabric {

// An entry that is already right is not touched, and any other is replaced in one step. Paths are
// relative to the root. Failures are thrown as std::system_error.
class TreeWriter {
 public:
  explicit TreeWriter(std::filesystem::path root);

  void file(const std::string& path, const std::string& contents, mode_t permissions) const;
  void link(const std::string& path, const std::string& target) const;
  // If there is such an entry. Where `to` exists too, that one stays.
  void move(const std::string& from, const std::string& to) const;
  // False if there was no such entry.
  bool remove(const std::string& path) const;
  void remove_all_but(const std::string& directory, const std::string& name) const;

 private:
  void move_draft_to(const std::filesystem::path& path) const;

  std::filesystem::path root_;
  std::filesystem::path draft_;
};

}  // namespace ndv::fabric
