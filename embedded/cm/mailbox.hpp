// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How messages travel between the processes of a fabric: over Unix sockets, which lose nothing and
// tell when the other process has gone. No call waits.
#pragma once

#include <deque>
#include <map>

#include "embedded/cm/connection.hpp"
#include "fabric/membership.hpp"

namespace ndv::cm {

struct Letter {
  Gid source;
  Gid destination;
  uint8_t from_wire;  // the sender is only passing it on
  Mad mad;
};

// Delivers one letter without a mailbox. False if nobody has the member index.
bool hand_over(const fabric::Directory& directory, uint32_t index, const Letter& letter);

class Mailbox {
 public:
  class Recipient {
   public:
    virtual void receive(const Route& route, Bytes mad) = 0;
    // Comes after all of the peer's letters.
    virtual void lose_peer(PeerId peer) = 0;

   protected:
    ~Recipient() = default;
  };

  // Throws std::system_error.
  explicit Mailbox(const fabric::Membership& membership);

  // Readable when serve() has work.
  int fd() const { return epoll_.get(); }
  void serve(Recipient& recipient);

  // Whoever has the member index now, which may be this process.
  std::optional<PeerId> peer_at(uint32_t index);
  void send(const Route& route, const Mad& mad);

 private:
  struct Correspondent {
    fabric::Descriptor socket;
    std::deque<Letter> unsent;
  };

  PeerId add_peer(fabric::Descriptor socket);
  void watch(int operation, int fd, PeerId id, uint32_t events) const;
  void flush(PeerId id, Correspondent& peer);
  static bool collect(PeerId id, const Correspondent& peer, Recipient& recipient);
  void remove_peer(PeerId id);

  const fabric::Directory& directory_;
  fabric::Descriptor epoll_;
  fabric::Descriptor listener_;
  PeerId last_peer_ = kWire;
  std::map<PeerId, Correspondent> peers_;
  std::map<uint32_t, PeerId> by_index_;
};

}  // namespace ndv::cm
