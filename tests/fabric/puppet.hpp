// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A member of the test's fabric that has no engine and no helper, and does only what a case says.
#pragma once

#include "embedded/shm/peer_table.hpp"
#include "tests/fabric/fixture.hpp"

namespace ndv::test {

class Puppet {
 public:
  // Prepares a link to the process of `target`, which is a UD QP.
  explicit Puppet(const Endpoint& target);

  // Sends `greeting`.
  void greet();
  // Greets, and takes the reply.
  void connect();
  void hang_up();
  bool is_hung_up_on() const;

  // Puts a datagram for the target in the ring, and nudges only if `politely` and asked to.
  void send(bool politely = true);
  void nudge() const;
  // Discards frames, or nudges, and returns how many there were.
  unsigned take_frames();
  unsigned take_nudges() const;
  bool has_frames_out();

  u64 targets_attention() const;
  u32 qpn() const { return qpn_; }

  shm::Greeting greeting{};
  shm::ExportTable board;
  shm::RingWriter writer;
  shm::RingReader reader;

 private:
  fabric::Membership membership_;
  u32 qpn_;
  u32 target_qpn_;
  fabric::Member target_;
  u32 bulk_size_;
  fabric::Descriptor ring_;
  fabric::Descriptor outgoing_;
  fabric::Descriptor incoming_;
  host::Mapping targets_board_;
};

}  // namespace ndv::test
