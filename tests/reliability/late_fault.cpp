// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A command whose response the kernel writes only in part, while the process acts on that part.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <rdma/ib_user_verbs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

// Two pages. Whoever touches the second waits, until it is taken away.
class Trap {
 public:
  Trap() {
    uffdio_api api{UFFD_API, 0, 0};
    uffdio_register watch{
        {reinterpret_cast<uintptr_t>(edge()), page_}, UFFDIO_REGISTER_MODE_MISSING, 0};
    must_hold(ioctl(faults_, UFFDIO_API, &api) == 0 && ioctl(faults_, UFFDIO_REGISTER, &watch) == 0,
              "userfaultfd");
  }
  ~Trap() { munmap(pages_, 2 * page_); }
  Trap(const Trap&) = delete;
  Trap& operator=(const Trap&) = delete;

  uint8_t* edge() const { return static_cast<uint8_t*>(pages_) + page_; }

  bool catches() const {
    uffd_msg message{};
    return read(faults_, &message, sizeof(message)) == sizeof(message);
  }

  void fail_the_access() const {
    mprotect(edge(), page_, PROT_NONE);
    close(faults_);
  }

 private:
  size_t page_ = getpagesize();
  void* pages_ =
      mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int faults_ = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC));
};

TEST_CASE_METHOD(Single, "No window binds to a region whose registration is about to fail",
                 "[.late-fault]") {
  Endpoint self{host};
  join(self, self);
  ibv_mw* window = host.create_window(IBV_MW_TYPE_1);
  Buffer range = host.unregistered(64);
  const Trap trap;
  const auto* response =
      reinterpret_cast<ib_uverbs_reg_mr_resp*>(trap.edge() - offsetof(ib_uverbs_reg_mr_resp, rkey));
  const unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
  const struct {
    ib_uverbs_cmd_hdr header;
    uint64_t response, start, length, iova;
    uint32_t pd, access;
  } command{{IB_USER_VERBS_CMD_REG_MR, sizeof(command) / 4, sizeof(*response) / 4},
            reinterpret_cast<uintptr_t>(response),
            range.addr,
            range.length,
            range.addr,
            host.pd->handle,
            access};
  auto error = std::async(std::launch::async, [&] {
    return write(host.context->cmd_fd, &command, sizeof(command)) < 0 ? errno : 0;
  });

  CHECK(trap.catches());
  ibv_mr region{host.context, host.pd, range.pointer(), range.length, 0, response->lkey, 0};
  CHECK(region.lkey != 0);
  range.mr = &region;
  CHECK_NOTHROW(self.post_bind(window, range, IBV_ACCESS_REMOTE_READ));
  trap.fail_the_access();
  CHECK(self.sent() == failed(IBV_WC_MW_BIND_ERR));
  CHECK(error.get() == EFAULT);
}

}  // namespace
}  // namespace ndv::test
