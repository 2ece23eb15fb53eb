// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/tree_writer.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <random>
#include <utility>

#include "fabric/posix.hpp"

namespace ndv::fabric {
namespace {

namespace fs = std::filesystem;

bool file_holds(const fs::path& path, const std::string& contents) {
  // Only the stand-ins for devices are empty, and opening one would open the device.
  if (contents.empty()) {
    return ::access(path.c_str(), F_OK) == 0;
  }
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  std::string found(contents.size() + 1, '\0');
  return file && ::read(file.get(), found.data(), found.size()) == std::ssize(contents) &&
         found.starts_with(contents);
}

}  // namespace

// The draft's name is random, since containers that share a fabric have the same process ids.
TreeWriter::TreeWriter(fs::path root)
    : root_(std::move(root)), draft_(root_ / ("draft-" + std::to_string(std::random_device()()))) {
  fs::create_directory(root_);
}

void TreeWriter::file(const std::string& path, const std::string& contents,
                      mode_t permissions) const {
  if (file_holds(root_ / path, contents)) {
    return;
  }
  const Descriptor draft(
      ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
  if (!draft) {
    fail(errno, "cannot write to " + root_.string());
  }
  errno = ENOSPC;  // for a short write
  if (::fchmod(draft.get(), permissions) < 0 ||
      ::write(draft.get(), contents.data(), contents.size()) != std::ssize(contents)) {
    const int error = errno;
    ::unlink(draft_.c_str());
    fail(error, "cannot write to " + root_.string());
  }
  move_draft_to(root_ / path);
}

void TreeWriter::link(const std::string& path, const std::string& target) const {
  std::error_code not_a_link;
  if (fs::read_symlink(root_ / path, not_a_link) != target) {
    fs::create_symlink(target, draft_);
    move_draft_to(root_ / path);
  }
}

void TreeWriter::move(const std::string& from, const std::string& to) const {
  if (::access((root_ / from).c_str(), F_OK) == 0) {
    fs::create_directories((root_ / to).parent_path());
    if (::rename((root_ / from).c_str(), (root_ / to).c_str()) != 0 && errno != ENOENT) {
      fs::remove_all(root_ / from);
    }
  }
}

bool TreeWriter::remove(const std::string& path) const {
  return fs::remove(root_ / path);
}

void TreeWriter::remove_all_but(const std::string& directory, const std::string& name) const {
  // std::filesystem's iterator would end the process if memory ran out.
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir((root_ / directory).c_str()),
                                                    ::closedir);
  check(listing ? 0 : -1, "cannot list a folder of the tree");
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string found = entry->d_name;
    if (found != name && found != "." && found != "..") {
      fs::remove(root_ / directory / found);
    }
  }
}

void TreeWriter::move_draft_to(const fs::path& path) const {
  try {
    fs::create_directories(path.parent_path());
    fs::rename(draft_, path);
  } catch (const std::exception&) {
    ::unlink(draft_.c_str());
    throw;
  }
}

}  // namespace ndv::fabric
