// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/directory.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <memory>
#include <random>

#include "fabric/members_file.hpp"
#include "fabric/socket.hpp"

namespace ndv::fabric {
namespace {

// Anybody can plant a link under a predictable name in /tmp.
void refuse_foreign_link(const std::string& path) {
  struct stat status = {};
  if (::lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode) &&
      status.st_uid != ::geteuid() && status.st_uid != 0) {
    fail(EACCES, "fabric " + path + " is a link that belongs to another user");
  }
}

struct stat status_of(int fd) {
  struct stat status = {};
  check(::fstat(fd, &status), "cannot examine the fabric");
  return status;
}

void refuse_other_writers(const struct stat& status, const std::string& path) {
  if (status.st_uid != ::geteuid()) {
    fail(EACCES, "fabric " + path + " belongs to another user");
  }
  // With an access control list, the group bits are its mask.
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail(EACCES, "fabric " + path + " can be written by other users");
  }
}

// Each user has to be able to remove the sockets of another's dead process.
void refuse_sticky(const struct stat& status, const std::string& path) {
  if ((status.st_mode & S_ISVTX) != 0) {
    fail(EACCES, "shared fabric " + path + " must not have the sticky bit");
  }
}

// Neither TMPDIR nor XDG_RUNTIME_DIR: they differ between one user's sessions.
std::string own_path() {
  return "/tmp/ndverbs-" + std::to_string(::geteuid());
}

std::string resolve(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
  if (!real) {
    fail(errno, "cannot find fabric " + path);
  }
  return real.get();
}

// Never the user's own, whose name anybody can take first.
bool may_be_shared(const std::string& path) {
  if (path == own_path()) {
    return false;
  }
  if (::access(path.c_str(), F_OK) != 0) {
    fail(errno, "a shared fabric has to be made first, with its group and mode: " + path);
  }
  return ::access(own_path().c_str(), F_OK) != 0 || resolve(path) != resolve(own_path());
}

}  // namespace

std::string default_path() {
  const char* chosen = std::getenv(kDirectoryVariable);
  return chosen != nullptr && *chosen != '\0' ? chosen : own_path();
}

bool wants_sharing() {
  const char* value = std::getenv(kSharedVariable);
  return value != nullptr && std::string_view(value) == "1";
}

std::string socket_name(Service service, uint32_t index) {
  return std::string(kSocketPrefixes[static_cast<size_t>(service)]) + std::to_string(index);
}

ino_t network_namespace() {
  struct stat status = {};
  return ::stat("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

Directory::Directory(const std::string& path, bool sharing)
    : shared_(sharing && may_be_shared(path)) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    fail(errno, "cannot create fabric " + path);
  }
  refuse_foreign_link(path);
  path_ = resolve(path);
  fd_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd_) {
    fail(errno, "cannot open fabric " + path);
  }
  (shared_ ? refuse_sticky : refuse_other_writers)(status_of(fd()), path);
  MembersFile(*this).refuse_other_versions();
}

Directory::Directory(const Directory& other)
    : shared_(other.shared_),
      path_(other.path_),
      fd_(check(::fcntl(other.fd(), F_DUPFD_CLOEXEC, 0), "cannot keep the fabric open")) {}

Directory Directory::private_part() const {
  return shared_ ? Directory(own_path()) : *this;
}

std::string Directory::socket_path(Service service, uint32_t index) const {
  const std::string name = "/" + socket_name(service, index);
  return fits_socket_address(path_ + name) ? path_ + name
                                           : "/proc/self/fd/" + std::to_string(fd()) + name;
}

std::vector<std::string> Directory::entries() const {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(path_.c_str()), ::closedir);
  if (!listing) {
    fail(errno, "cannot list fabric " + path_);
  }
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(listing.get())) {
    names.emplace_back(entry->d_name);
  }
  return names;
}

// Only root can give an entry away, and only a member can give it to the directory's group.
void Directory::share(const std::string& name) const {
  if (!shared_) {
    return;
  }
  const struct stat folder = status_of(fd());
  const auto give_to = [&](uid_t user) {
    return ::fchownat(fd(), name.c_str(), user, folder.st_gid, AT_SYMLINK_NOFOLLOW) == 0;
  };
  const bool has_group = give_to(folder.st_uid) || give_to(::geteuid());
  const bool group_writes = (folder.st_mode & S_IWGRP) != 0;
  mode_t mode = S_IRUSR | S_IWUSR;
  // A directory that others cannot enter is the gate, with its owner and its access control list.
  if ((folder.st_mode & S_IWOTH) != 0 || (group_writes && (folder.st_mode & S_IXOTH) == 0)) {
    mode |= S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH;
  } else if (group_writes && has_group) {
    mode |= S_IRGRP | S_IWGRP;
  }
  check(::fchmodat(fd(), name.c_str(), mode, AT_SYMLINK_NOFOLLOW), "cannot share a fabric's file");
}

// It takes its name once it has its mode, so no other user finds it closed.
void Directory::create_shared(const std::string& name) const {
  const std::string draft = "draft-" + std::to_string(std::random_device()());
  if (::mknodat(fd(), draft.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) != 0) {
    fail(errno, "cannot write to fabric " + path_);
  }
  share(draft);
  const int error = ::linkat(fd(), draft.c_str(), fd(), name.c_str(), 0) == 0 ? 0 : errno;
  ::unlinkat(fd(), draft.c_str(), 0);
  if (error != 0 && error != EEXIST) {
    fail(error, "cannot create the " + name + " of fabric " + path_);
  }
}

Descriptor Directory::open(const std::string& name) const {
  if (shared_ && ::faccessat(fd(), name.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) != 0) {
    create_shared(name);
  }
  Descriptor file(::openat(fd(), name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) {
    fail(errno, "cannot open the " + name + " of fabric " + path_);
  }
  // It may be from a time when the fabric was private.
  if (shared_ && status_of(file.get()).st_uid == ::geteuid()) {
    share(name);
  }
  return file;
}

}  // namespace ndv::fabric
