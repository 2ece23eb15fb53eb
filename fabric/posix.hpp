// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An owning descriptor, and errno as an exception.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace ndv::fabric {

[[noreturn]] inline void fail(int error, const std::string& what) {
  throw std::system_error(error, std::generic_category(), what);
}

// Passes on the result of a system call that succeeded.
template <typename Result>
Result check(Result result, const char* what) {
  if (result < 0) {
    fail(errno, what);
  }
  return result;
}

// The numbers that Descriptor objects hold. Inside a program that knows nothing of them, they are
// kept from its close(), and closed in its forked children.
class HeldDescriptors {
 public:
  static constexpr unsigned kMost = 1U << 20;  // the kernel's default ceiling

  static void mark(int fd, bool held) {
    const auto number = static_cast<unsigned>(fd);
    if (number < kMost) {
      held_[number] = held;
      for (unsigned end = end_; end <= number && !end_.compare_exchange_weak(end, number + 1);) {
      }
    }
  }

  // The lowest in the range, or -1.
  static int find(unsigned first, unsigned last) {
    for (unsigned number = first; number <= last && number < end_; ++number) {
      if (held_[number]) {
        return static_cast<int>(number);
      }
    }
    return -1;
  }

  // In a forked child, whose copies of the objects are then neither used nor destroyed.
  static void close_all() {
    for (int fd = find(0, kMost); fd >= 0; fd = find(fd, kMost)) {
      mark(fd, false);
      ::close(fd);
    }
  }

 private:
  static inline std::array<std::atomic<bool>, kMost> held_{};
  static inline std::atomic<unsigned> end_ = 0;
};

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(above_standard_streams(fd)) {
    HeldDescriptors::mark(fd_, true);
  }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

  void reset() {
    if (fd_ >= 0) {
      HeldDescriptors::mark(fd_, false);
      ::close(std::exchange(fd_, -1));
    }
  }

 private:
  // A daemon that has closed them may still print, which must not land in a file of the fabric.
  static int above_standard_streams(int fd) {
    if (fd < 0 || fd > STDERR_FILENO) {
      return fd;
    }
    const int moved = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(fd);
    return moved;
  }

  int fd_ = -1;
};

}  // namespace ndv::fabric
