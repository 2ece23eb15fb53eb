// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/directory.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <memory>

#include "fabric/members_file.hpp"
#include "fabric/socket.hpp"

namespace ndv::fabric {
namespace {

// Anybody can plant a link under a predictable name in /tmp.
void refuse_foreign_link(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode) &&
      status.st_uid != ::geteuid() && status.st_uid != 0) {
    fail(EACCES, "fabric " + path + " is a link that belongs to another user");
  }
}

void refuse_other_writers(int fd, const std::string& path) {
  struct stat status {};
  check(::fstat(fd, &status), "cannot examine the fabric");
  if (status.st_uid != ::geteuid()) {
    fail(EACCES, "fabric " + path + " belongs to another user");
  }
  // With an access control list, the group bits are its mask.
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail(EACCES, "fabric " + path + " can be written by other users");
  }
}

std::string resolve(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
  if (!real) {
    fail(errno, "cannot find fabric " + path);
  }
  return real.get();
}

}  // namespace

// Neither TMPDIR nor XDG_RUNTIME_DIR: they differ between one user's sessions.
std::string default_path() {
  const char* chosen = std::getenv(kDirectoryVariable);
  if (chosen != nullptr && *chosen != '\0') {
    return chosen;
  }
  return "/tmp/ndverbs-" + std::to_string(::geteuid());
}

std::string socket_name(Service service, uint32_t seat) {
  return std::string(kSocketPrefixes[static_cast<size_t>(service)]) + std::to_string(seat);
}

ino_t network_namespace() {
  struct stat status {};
  return ::stat("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

Directory::Directory(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    fail(errno, "cannot create fabric " + path);
  }
  refuse_foreign_link(path);
  path_ = resolve(path);
  fd_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd_) {
    fail(errno, "cannot open fabric " + path);
  }
  refuse_other_writers(fd_.get(), path);
  MembersFile(*this).refuse_other_versions();
}

Directory::Directory(const Directory& other)
    : path_(other.path_),
      fd_(check(::fcntl(other.fd(), F_DUPFD_CLOEXEC, 0), "cannot keep the fabric open")) {}

std::string Directory::socket_path(Service service, uint32_t seat) const {
  const std::string name = "/" + socket_name(service, seat);
  return fits_socket_address(path_ + name) ? path_ + name
                                           : "/proc/self/fd/" + std::to_string(fd()) + name;
}

Descriptor Directory::open(const std::string& name) const {
  Descriptor file(::openat(fd(), name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) {
    fail(errno, "cannot open the " + name + " of fabric " + path_);
  }
  return file;
}

}  // namespace ndv::fabric
