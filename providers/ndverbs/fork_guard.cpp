// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/fork_guard.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

namespace ndv::provider {
namespace {

std::mutex guards_mutex;
ForkGuard* guards = nullptr;

// Zero unless the descriptor is that of a character device.
dev_t device_behind(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

}  // namespace

int ForkGuard::hold(int fd) {
  static const int error =
      pthread_atfork([] { guards_mutex.lock(); }, [] { guards_mutex.unlock(); }, disarm_all);
  if (error == 0) {
    const std::lock_guard guard(guards_mutex);
    fd_ = fd;
    device_ = device_behind(fd);
    next_ = guards;
    guards = this;
  }
  return error;
}

void ForkGuard::release() {
  if (fd_ < 0) {
    return;
  }
  const std::lock_guard guard(guards_mutex);
  ForkGuard** link = &guards;
  while (*link != this) {
    link = &(*link)->next_;
  }
  *link = next_;
  fd_ = -1;
}

// Each number stays taken, by a file that refuses every command: the child may yet close the
// inherited context, or open a device of its own.
void ForkGuard::disarm_all() {
  const int inert = guards ? open("/", O_PATH | O_CLOEXEC) : -1;
  if (inert >= 0) {
    for (const ForkGuard* guard = guards; guard; guard = guard->next_) {
      // The program may have closed the number, and have it for a file of its own by now.
      if (device_behind(guard->fd_) == guard->device_) {
        dup3(inert, guard->fd_, O_CLOEXEC);
      }
    }
    close(inert);
  }
  guards_mutex.unlock();
}

}  // namespace ndv::provider
