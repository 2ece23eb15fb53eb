// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A process that stalls its own page faults. Only the kernel device is meant, as root in a guest.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/verbs/paging.hpp"

namespace ndv::test {
namespace {

// A fault in the range waits until this goes.
class Stall {
 public:
  explicit Stall(const Buffer& range)
      : fd_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK))) {
    uffdio_api api{UFFD_API, 0, 0};
    uffdio_register area{{range.addr, range.length}, UFFDIO_REGISTER_MODE_MISSING, 0};
    must_hold(ioctl(fd_, UFFDIO_API, &api) == 0 && ioctl(fd_, UFFDIO_REGISTER, &area) == 0,
              "userfaultfd");
  }
  ~Stall() { close(fd_); }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

  bool has_caught_a_fault() const { return readable(fd_, patience); }

 private:
  int fd_;
};

}  // namespace

TEST_CASE_METHOD(Pair, "A stalled fault holds up only its own QP", "[.stalls]") {
  connect();
  Endpoint other(here), peers(there);
  join(other, other);
  join(peers, peers);
  const Paged stalled(here, page_size), elsewhere(there, page_size);
  {
    const Stall stall(stalled.buffer);
    a.post(wr::write(stalled.buffer, there.blank(page_size)));
    REQUIRE(stall.has_caught_a_fault());
    CHECK(delivers(other, other));
    CHECK(peers.perform(wr::write(there.random(8), elsewhere.buffer)) == done());
    CHECK(a.sends_nothing());
  }
  CHECK(a.sent() == done());
}

TEST_CASE("A stalled fault does not hold up the device's removal", "[.removal]") {
  // Its objects go with the device.
  Host& host = *new Host;
  Endpoint end(host);
  join(end, end);
  const Paged stalled(host, page_size);
  const Stall stall(stalled.buffer);
  end.post(wr::write(host.random(8), stalled.buffer));
  REQUIRE(stall.has_caught_a_fault());
  int result = 0;
  std::jthread adviser([&] {
    ibv_sge all = stalled.buffer.sge();
    result =
        ibv_advise_mr(host.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, IBV_ADVISE_MR_FLAG_FLUSH, &all, 1);
  });
  settle();
  // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe): a fixed command
  CHECK(std::system("timeout 20 rdma link delete ndv0") == 0);
  adviser.join();
  CHECK(result == EIO);
}

}  // namespace ndv::test
