// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/last_reader.hpp"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "embedded/host/support.hpp"
#include "embedded/host/thread_state.hpp"

namespace ndv::cm {
namespace {

// For its way back to the channel: by the clock, and of the processor's time.
constexpr u64 kLongestReturn = host::kNanosecondsPerSecond / 4;
constexpr u64 kMostWorkToReturn = host::kNanosecondsPerSecond / 50;

}  // namespace

void LastReader::note_request(bool got_event) {
  asked_at_ = host::now();
  thread_ = got_event ? ::gettid() : 0;
}

void LastReader::await(uint64_t start) noexcept {
  pid_t thread = thread_;
  const u64 asked_at = asked_at_;
  if (thread == 0 || thread == ::gettid()) {
    return;
  }
  const u64 worked = host::processor_time_of(thread);
  while (asked_at == asked_at_ &&
         host::state_of_thread(::getpid(), thread) == host::ThreadState::kBusy) {
    if (host::now() > start + kLongestReturn ||
        host::processor_time_of(thread) > worked + kMostWorkToReturn) {
      thread_.compare_exchange_strong(thread, 0);
      return;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace ndv::cm
