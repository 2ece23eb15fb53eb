// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/write_fence.hpp"

#include <unistd.h>

#include <charconv>
#include <chrono>
#include <thread>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/thread_state.hpp"
#include "embedded/shm/direct_access.hpp"

namespace ndv::shm {
namespace {

using host::state_of_thread;
using host::ThreadState;

// Stopped or asleep, a thread is outside the call.
bool may_be_in_call(pid_t process, pid_t thread) {
  const ThreadState state = state_of_thread(process, thread);
  return state == ThreadState::kBusy || state == ThreadState::kUnknown;
}

bool proc_is_of_own_namespace() {
  std::array<char, 16> name{};
  pid_t pid = 0;
  const ssize_t length = ::readlink("/proc/self", name.data(), name.size());
  std::from_chars(name.data(), name.data() + std::max<ssize_t>(length, 0), pid);
  return pid == ::getpid();
}

}  // namespace

void WriteFence::admit(pid_t pid) {
  const ThreadState state = state_of_thread(pid, pid);
  if (state != ThreadState::kGone && state != ThreadState::kUnknown && proc_is_of_own_namespace()) {
    pid_ = pid;
    ndv_store_release(&ring_.takes_writes, 1U);
  }
}

void WriteFence::await_key(u32 key) const {
  await(claim_of(0, key), claim_of(0, UINT32_MAX));
}

void WriteFence::await_qp(u32 qpn) const {
  await(claim_of(qpn, 0), claim_of(UINT32_MAX, 0));
}

// A later write sees the revocation by itself. Cancelling it by mistake only sends it by the ring.
void WriteFence::await(u64 claim, u64 mask) const {
  using std::chrono::microseconds;
  DirectWrite& write = ring_.direct;
  const auto is_claimed = [&] { return (peek(write.claim) & mask) == claim; };
  if (ndv_likely(!is_claimed())) {
    return;
  }
  const host::KeepErrno keep_errno;
  const host::Uncancellable uncancellable;
  ndv_full_barrier();
  const u32 serial = peek(write.serial);
  const pid_t thread = peek(write.thread);
  for (auto& remote : write.calls) {
    ndv_exchange(&remote[1].iov_len, size_t{0});
  }
  for (microseconds pause(5);
       is_claimed() && peek(write.serial) == serial && may_be_in_call(pid_, thread);
       pause = std::min(2 * pause, microseconds(2000))) {
    std::this_thread::sleep_for(pause);
  }
  ndv_full_barrier();
}

}  // namespace ndv::shm
