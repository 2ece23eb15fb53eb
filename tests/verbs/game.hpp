// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The model test: a random sequence of verbs, played on the device and on the model. The sequence
// follows from the seed alone, so it is the same on every path between the two hosts.
// NDV_TEST_SEED and NDV_TEST_ROUNDS choose the sequence and its length.
#pragma once

#include "tests/verbs/fixture/host.hpp"

namespace ndv::test {

enum class Pace {
  // Each batch of requests follows the one before at once.
  brisk,
  // The target has time to fall asleep before each batch.
  drowsy,
  // Requests go one at a time. The target sleeps, and is stopped while a write or read is posted.
  lone,
};

struct Rules {
  ibv_qp_type transport;
  bool with_faults;
  Pace pace = Pace::brisk;
};

// The RC requests that moved data and completed while their target was stopped, at Pace::lone.
struct Unaided {
  uint32_t writes = 0;
  uint32_t reads = 0;
};

// Fails the running case at the first completion, byte, state or PSN that differs from the model's.
Unaided play(Host& one, Host& other, const Rules& rules);

}  // namespace ndv::test
