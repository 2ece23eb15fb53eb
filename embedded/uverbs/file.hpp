// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What stands behind a descriptor, like the kernel's open file.
#pragma once

#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <span>

#include "embedded/preload/interface.hpp"
#include "embedded/uverbs/refusal.hpp"

namespace ndv::uverbs {

// It is destroyed once its last descriptor is closed and no call is using it. The defaults are the
// kernel's for a file that lacks the operation.
class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  // What a forked child has in its place, with a new descriptor for it.
  struct Successor {
    int fd;
    std::shared_ptr<File> file;
  };
  // Called in the child, once. Other threads may have been using the file, so it takes no lock.
  // Without a successor, every call fails with EIO there.
  virtual std::optional<Successor> succeed() { return std::nullopt; }

  // Linux takes written commands only under the credentials with which the file was opened.
  bool is_of_caller() const { return opener_ == credentials(); }

  virtual const Node* node() const { return nullptr; }
  // One of its descriptors is about to be closed, and still works.
  virtual void before_close() noexcept {}

  // Returns a length or a negative errno value: an empty queue is too common to throw.
  virtual long read(void* /*buffer*/, std::size_t /*size*/) { return -EINVAL; }
  // Returns false, with nothing done, if the command has to wait() first.
  virtual bool write(std::span<const std::byte> /*command*/) {
    throw Refusal(EINVAL, "the file cannot be written");
  }
  // A cancellation point. Returns 0 or a negative errno value.
  virtual long wait() { return -EINVAL; }
  virtual void ioctl(unsigned long /*request*/, void* /*argument*/) {
    throw Refusal(ENOTTY, "the file takes no commands");
  }
  virtual void* mmap(const MapRequest& /*request*/) {
    throw Refusal(ENODEV, "the file cannot be mapped");
  }

 private:
  using Credentials = std::array<uid_t, 6>;

  static Credentials credentials() {
    Credentials ids{};
    ::getresuid(ids.data(), &ids[1], &ids[2]);
    ::getresgid(&ids[3], &ids[4], &ids[5]);
    return ids;
  }

  const Credentials opener_ = credentials();
};

}  // namespace ndv::uverbs
