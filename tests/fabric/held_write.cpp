// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/fabric/held_write.hpp"

#include <seccomp.h>
#include <unistd.h>

#include <future>
#include <memory>

namespace ndv::test {
namespace {

// For the calling thread. The descriptor is readable while that thread waits at the system call.
int halt_direct_writes() {
  // libseccomp keeps one descriptor for the process, until its global state is reset.
  must(-seccomp_reset(nullptr, 0), "seccomp_reset");
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  must(-seccomp_rule_add(filter.get(), SCMP_ACT_NOTIFY, SCMP_SYS(process_vm_writev), 0),
       "seccomp_rule_add");
  must(-seccomp_load(filter.get()), "seccomp_load");
  const int listener = seccomp_notify_fd(filter.get());
  must(listener < 0 ? EBADF : 0, "seccomp_notify_fd");
  return listener;
}

void resume(int listener) {
  seccomp_notif* call = nullptr;
  seccomp_notif_resp* verdict = nullptr;
  must(-seccomp_notify_alloc(&call, &verdict), "seccomp_notify_alloc");
  if (seccomp_notify_receive(listener, call) == 0) {
    *verdict = {call->id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    seccomp_notify_respond(listener, verdict);
  }
  seccomp_notify_free(call, verdict);
}

}  // namespace

class HeldWrite::Poster {
 public:
  Poster(ibv_qp* qp, const Request& write)
      : posted_(std::async(std::launch::async, [this, qp, request = write]() mutable {
          listener_ = halt_direct_writes();
          ibv_send_wr* bad = nullptr;
          must(ibv_post_send(qp, request.prepared(), &bad), "ibv_post_send");
        })) {}

  // Returns false once the post has ended.
  bool halts() const {
    const auto has_ended = [&] {
      return posted_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    must(eventually([&] { return has_ended() || readable(listener_, {}); }) ? 0 : ETIME, "posting");
    return !has_ended();
  }

  void finish() {
    while (halts()) {
      resume(listener_);
    }
    close(listener_);
    posted_.get();
  }

 private:
  std::atomic<int> listener_ = -1;
  std::future<void> posted_;
};

HeldWrite::HeldWrite(const Endpoint& from, const Request& write)
    : host_(*from.host),
      poster_(host_.run([write, qp = from.qp] { return new Poster(qp, write); })),
      is_held_(host_.run([poster = poster_] { return poster->halts(); })) {}

HeldWrite::~HeldWrite() {
  try {
    host_.run([poster = poster_] {
      std::unique_ptr<Poster>(poster)->finish();
      return true;
    });
  } catch (const std::exception& exception) {
    report_failure(exception.what());
  }
}

bool HeldWrite::is_possible() {
  constexpr unsigned kLevelWithNotifications = 6;
  return seccomp_api_get() >= kLevelWithNotifications;
}

}  // namespace ndv::test
