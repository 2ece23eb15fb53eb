// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls on descriptors. Those of a device go to the stand-in, which also has to learn of
// every copy that is made and closed.
#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <climits>
#include <cstdarg>

#include "embedded/preload/loader.hpp"

namespace ndv::preload {
namespace {

void announce_close(unsigned first, unsigned last) {
  if (const StandIn* stand_in = loaded_stand_in()) {
    stand_in->closing(first, last);
  }
}

// A program that closes every number in sight would otherwise pull the device's own from under it.
int first_hidden(unsigned first, unsigned last) {
  const StandIn* stand_in = loaded_stand_in();
  return stand_in != nullptr ? stand_in->first_hidden(first, last) : -1;
}

bool is_hidden(int fd) {
  return first_hidden(fd, fd) >= 0;
}

// Returns where the rest of the range starts, which has no hidden descriptor.
unsigned close_between_hidden(unsigned first, unsigned last) {
  for (int hidden = 0; (hidden = first_hidden(first, last)) >= 0; first = hidden + 1) {
    for (int fd = static_cast<int>(first); fd < hidden; ++fd) {
      NDV_NEXT(close)(fd);
    }
  }
  return first;
}

// Duplicating onto a descriptor closes it, unless the call is going to fail or to do nothing.
void announce_overwrite(int fd, int target) {
  if (fd != target && owner_of(target) != nullptr && NDV_NEXT(fcntl)(fd, F_GETFD) >= 0) {
    announce_close(target, target);
  }
}

int announce_copy(int fd, int copy) {
  const StandIn* stand_in = copy >= 0 && copy != fd ? owner_of(fd) : nullptr;
  const long result = stand_in != nullptr ? stand_in->duplicated(fd, copy) : 0;
  if (result < 0) {
    NDV_NEXT(close)(copy);
    return to_libc(result);
  }
  return copy;
}

int finish_fcntl(int fd, int command, int result) {
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? announce_copy(fd, result) : result;
}

}  // namespace
}  // namespace ndv::preload

using ndv::preload::announce_close;
using ndv::preload::announce_copy;
using ndv::preload::announce_overwrite;
using ndv::preload::close_between_hidden;
using ndv::preload::is_hidden;
using ndv::preload::owner_of;
using ndv::preload::to_libc;

// As libc does, take the optional argument whether or not the caller gave one.
#define NDV_TAKE_ARGUMENT(last)              \
  va_list arguments;                         \
  va_start(arguments, last);                 \
  void* argument = va_arg(arguments, void*); \
  va_end(arguments)

NDV_INTERCEPT ssize_t read(int fd, void* buffer, size_t size) {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? to_libc<ssize_t>(stand_in->read(fd, buffer, size))
                             : NDV_NEXT(read)(fd, buffer, size);
}

NDV_INTERCEPT ssize_t __read_chk(int fd, void* buffer, size_t size, size_t room) {
  return size <= room && owner_of(fd) != nullptr ? read(fd, buffer, size)
                                                 : NDV_NEXT(__read_chk)(fd, buffer, size, room);
}

NDV_INTERCEPT ssize_t write(int fd, const void* buffer, size_t size) {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? to_libc<ssize_t>(stand_in->write(fd, buffer, size))
                             : NDV_NEXT(write)(fd, buffer, size);
}

// Requests that every file knows, such as FIONBIO, act on the real descriptor.
NDV_INTERCEPT int ioctl(int fd, unsigned long request, ...) noexcept {
  NDV_TAKE_ARGUMENT(request);
  const ndv::StandIn* stand_in = _IOC_TYPE(request) == RDMA_IOCTL_MAGIC ? owner_of(fd) : nullptr;
  return stand_in != nullptr ? to_libc(stand_in->ioctl(fd, request, argument))
                             : NDV_NEXT(ioctl)(fd, request, argument);
}

NDV_INTERCEPT int fcntl(int fd, int command, ...) {
  NDV_TAKE_ARGUMENT(command);
  return ndv::preload::finish_fcntl(fd, command, NDV_NEXT(fcntl)(fd, command, argument));
}

NDV_INTERCEPT int fcntl64(int fd, int command, ...) {
  NDV_TAKE_ARGUMENT(command);
  return ndv::preload::finish_fcntl(fd, command, NDV_NEXT(fcntl64)(fd, command, argument));
}

NDV_INTERCEPT int dup(int fd) noexcept {
  return announce_copy(fd, NDV_NEXT(dup)(fd));
}

NDV_INTERCEPT int dup2(int fd, int target) noexcept {
  if (is_hidden(target)) {
    return ndv::preload::failure(EBUSY);
  }
  announce_overwrite(fd, target);
  return announce_copy(fd, NDV_NEXT(dup2)(fd, target));
}

NDV_INTERCEPT int dup3(int fd, int target, int flags) noexcept {
  if (is_hidden(target)) {
    return ndv::preload::failure(EBUSY);
  }
  if ((flags & ~O_CLOEXEC) == 0) {
    announce_overwrite(fd, target);
  }
  return announce_copy(fd, NDV_NEXT(dup3)(fd, target, flags));
}

// The stand-in forgets a number first: once it is closed, another thread may be given it.
NDV_INTERCEPT int close(int fd) {
  announce_close(fd, fd);
  return is_hidden(fd) ? 0 : NDV_NEXT(close)(fd);
}

// With a flag, the descriptors stay open, for now or for the other threads.
NDV_INTERCEPT int close_range(unsigned first, unsigned last, int flags) noexcept {
  if (flags == 0 && first <= last) {
    announce_close(first, last);
    first = close_between_hidden(first, last);
    if (first > last) {
      return 0;
    }
  }
  return NDV_NEXT(close_range)(first, last, flags);
}

NDV_INTERCEPT void closefrom(int first) noexcept {
  const unsigned lowest = first < 0 ? 0 : first;
  announce_close(lowest, UINT_MAX);
  NDV_NEXT(closefrom)(static_cast<int>(close_between_hidden(lowest, UINT_MAX)));
}
