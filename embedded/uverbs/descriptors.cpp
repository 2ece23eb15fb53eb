// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/descriptors.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/support.hpp"
#include "fabric/posix.hpp"

namespace ndv::uverbs::descriptors {
namespace {

constexpr unsigned kMaxDescriptors = fabric::HeldDescriptors::kMost;

struct Identity {
  dev_t device = 0;
  ino64_t inode = 0;

  bool operator==(const Identity&) const = default;
};

struct Entry {
  Identity identity;
  std::shared_ptr<File> file;
};

// By number. Entries move between these without allocating, and are destroyed outside the lock.
using Entries = std::multimap<int, Entry>;

struct Table {
  std::mutex mutex;
  Entries open;
  // Closed unseen. Whoever finds that out may be the device's own thread, which cannot release a
  // file, so that waits for the next install().
  Entries stale;
  Entries abandoned;
};

// Never destroyed: descriptors are still used and closed while the process exits.
Table& table = *new Table;

// The numbers in `table.open`, for passing over all others without the lock.
std::atomic<bool> listed[kMaxDescriptors];
std::atomic<unsigned> number_limit;

// The child of vfork() shares this memory, but not the descriptors.
std::atomic<pid_t> table_owner = ::getpid();

class InheritedFile : public File {
 public:
  long read(void* /*buffer*/, std::size_t /*size*/) override { return -EIO; }
  bool write(std::span<const std::byte> /*command*/) override { throw refusal(); }
  void ioctl(unsigned long /*request*/, void* /*argument*/) override { throw refusal(); }
  void* mmap(const MapRequest& /*request*/) override { throw refusal(); }

 private:
  static Refusal refusal() { return {EIO, "the descriptor belongs to the parent process"}; }
};

bool is_listed(int fd) {
  return static_cast<unsigned>(fd) < number_limit && listed[fd];
}

Identity identity_of(int fd) {
  struct stat64 status = {};
  return ::fstat64(fd, &status) == 0 ? Identity{status.st_dev, status.st_ino} : Identity{};
}

// With the lock held.
const Entry* entry_of(int fd) {
  return is_listed(fd) ? &table.open.find(fd)->second : nullptr;
}

// With the lock held.
void move_entry(int fd, Entries& destination) {
  if (is_listed(fd)) {
    listed[fd] = false;
    destination.insert(table.open.extract(fd));
  }
}

void add_entry(int fd, std::shared_ptr<File> file) {
  require(static_cast<unsigned>(fd) < kMaxDescriptors, EMFILE, "the descriptor is too high");
  require(table_owner == ::getpid(), ENOTSUP, "the process was not made by fork()");
  Entry entry{identity_of(fd), std::move(file)};

  const std::lock_guard lock(table.mutex);
  move_entry(fd, table.stale);
  table.open.emplace(fd, std::move(entry));
  listed[fd] = true;
  number_limit = std::max<unsigned>(number_limit, fd + 1);
}

void release_stale_files() {
  Entries released;
  const std::lock_guard lock(table.mutex);
  released.swap(table.stale);
}

// By the inherited file, the first descriptor of its successor.
using Successors = std::map<const File*, int>;

File::Successor successor_of(File& file, const Successors& known) {
  if (const auto found = known.find(&file); found != known.end()) {
    return {fabric::check(::fcntl(found->second, F_DUPFD_CLOEXEC, 0), "dup"), find(found->second)};
  }
  auto successor = file.succeed();
  return successor ? *std::move(successor)
                   : File::Successor{create_blank("ndverbs-inherited"),
                                     std::make_shared<InheritedFile>()};
}

// If there is no room for the successor, the number is closed.
void replace_inherited(int fd, const Entry& entry, Successors& known) {
  if (identity_of(fd) != entry.identity) {
    return;
  }
  try {
    const auto [temporary, file] = successor_of(*entry.file, known);
    ::fcntl(temporary, F_SETFL, ::fcntl(fd, F_GETFL));
    ::dup3(temporary, fd, O_CLOEXEC);
    ::close(temporary);
    add_entry(fd, file);
    known.emplace(entry.file.get(), fd);
  } catch (const std::exception&) {
    ::close(fd);
  }
}

}  // namespace

int install(int fd, std::shared_ptr<File> file) {
  try {
    add_entry(fd, std::move(file));
  } catch (const std::exception&) {
    ::close(fd);
    throw;
  }
  release_stale_files();
  return fd;
}

int create_blank(const char* name) {
  const int fd = ::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  require(fd >= 0, errno, "cannot create a descriptor");
  ::fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL);
  return fd;
}

bool owns(int fd) noexcept {
  if (!is_listed(fd) || table_owner != ::getpid()) {
    return false;
  }
  const host::KeepErrno keep_errno;
  const Identity identity = identity_of(fd);
  const std::lock_guard lock(table.mutex);
  if (const Entry* entry = entry_of(fd); entry != nullptr && entry->identity != identity) {
    move_entry(fd, table.stale);
  }
  return is_listed(fd);
}

const Node* node_of(int fd, ino64_t inode) noexcept {
  if (!is_listed(fd) || table_owner != ::getpid()) {
    return nullptr;
  }
  const std::lock_guard lock(table.mutex);
  const Entry* entry = entry_of(fd);
  return entry != nullptr && entry->identity.inode == inode ? entry->file->node() : nullptr;
}

void closing(unsigned first, unsigned last) noexcept {
  for (unsigned number = first; number <= last && number < number_limit; ++number) {
    const int fd = static_cast<int>(number);
    if (owns(fd)) {
      const host::KeepErrno keep_errno;
      const host::Uncancellable uncancellable;
      if (const auto file = find(fd)) {
        file->before_close();
      }
      Entries released;
      const std::lock_guard lock(table.mutex);
      move_entry(fd, released);
    }
  }
}

int first_hidden(unsigned first, unsigned last) noexcept {
  const int fd = fabric::HeldDescriptors::find(first, last);
  return fd >= 0 && table_owner == ::getpid() ? fd : -1;
}

void duplicated(int fd, int copy) {
  if (auto file = find(fd)) {
    add_entry(copy, std::move(file));
  }
}

std::shared_ptr<File> find(int fd) noexcept {
  const std::lock_guard lock(table.mutex);
  const Entry* entry = entry_of(fd);
  return entry != nullptr ? entry->file : nullptr;
}

int number_of(const File& file) noexcept {
  for (int fd = 0; static_cast<unsigned>(fd) < number_limit; ++fd) {
    if (owns(fd) && find(fd).get() == &file) {
      return fd;
    }
  }
  return -1;
}

void before_fork() {
  table.mutex.lock();
}

void after_fork_in_parent() {
  table.mutex.unlock();
}

void after_fork_in_child() {
  table_owner = ::getpid();
  Entries inherited;
  inherited.swap(table.stale);
  while (!table.open.empty()) {
    move_entry(table.open.begin()->first, inherited);
  }
  table.mutex.unlock();

  fabric::HeldDescriptors::close_all();
  Successors successors;
  for (const auto& [fd, entry] : inherited) {
    replace_inherited(fd, entry, successors);
  }
  table.abandoned.merge(inherited);
}

}  // namespace ndv::uverbs::descriptors
