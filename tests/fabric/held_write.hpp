// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A direct write that is halted at the worst moment: it has passed its checks, and has not begun to
// copy. A debugger or a signal can stop a process there, but a test would seldom hit it by chance.
#pragma once

#include "tests/verbs/fixture/endpoint.hpp"

namespace ndv::test {

class HeldWrite {
 public:
  // Posts `write` from a new thread of the endpoint's process, which is a peer.
  HeldWrite(const Endpoint& from, const Request& write);
  // Lets the write go on, and returns once the post has.
  ~HeldWrite();
  HeldWrite(const HeldWrite&) = delete;
  HeldWrite& operator=(const HeldWrite&) = delete;

  // Whether the kernel can halt a system call in this way.
  static bool is_possible();
  // False if the write took another way, and so was not halted.
  bool is_held() const { return is_held_; }

 private:
  class Poster;

  Host& host_;
  Poster* poster_;
  bool is_held_;
};

}  // namespace ndv::test
