// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/sleeper.hpp"

#include <sys/eventfd.h>

#include "embedded/host/support.hpp"

namespace ndv::host {

// Every write to the bell is an edge, so it never has to be read.
Sleeper::Sleeper()
    : epoll_(fabric::check(::epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll descriptor")),
      bell_(fabric::check(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")) {
  watch(bell_.get(), EPOLLIN | EPOLLET);
}

void Sleeper::watch(int fd, uint32_t events) {
  epoll_event event{events, {}};
  event.data.fd = fd;
  fabric::check(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "cannot watch a descriptor");
}

void Sleeper::forget(int fd) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void Sleeper::wake() {
  const Uncancellable uncancellable;
  ::eventfd_write(bell_.get(), 1);
}

}  // namespace ndv::host
