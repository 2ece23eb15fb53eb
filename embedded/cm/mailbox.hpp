// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How messages travel between the processes of a fabric. A letter goes over a Unix socket that is
// closed right behind it, so nothing is lost and a peer costs no descriptor. No call waits.
//
// The faults between two nodes are applied on receipt, to letters and to the news of a death.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>

#include "embedded/cm/connection.hpp"
#include "embedded/host/lanes.hpp"
#include "embedded/host/peer_watch.hpp"

namespace ndv::cm {

struct Letter {
  Gid source;
  Gid destination;
  Mad mad;
  fabric::Member from{};  // none, if the sender is only passing it on from the wire
  uint64_t to = 0;
  uint64_t lid = 0;  // of the sender's port, if it has chosen one
};

class Mailbox final : host::PeerWatch::Listener {
 public:
  class Recipient {
   public:
    virtual void receive(const Route& route, Bytes mad) = 0;
    // Comes after all of the peer's letters.
    virtual void lose_peer(PeerId peer) = 0;
    // Takes the frames that have been sent so far.
    virtual void catch_up() = 0;

   protected:
    ~Recipient() = default;
  };

  // Throws std::system_error.
  Mailbox(const fabric::Membership& membership, host::PeerWatch& watch, host::Lanes& lanes);
  ~Mailbox();
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  // Readable when serve() has work.
  int fd() const { return sleeper_.fd(); }
  void serve(Recipient& recipient);
  void follow_lanes() { sleeper_.wake(); }
  // Takes the letters that have come, and no more. It waits a little for room for the unsent ones.
  void close(Recipient& recipient);

  // False once its socket has been removed from the fabric.
  bool is_in_place() const;
  // Whoever has the member index now, which may be this process.
  PeerId peer_at(uint32_t index) { return peer_for(membership_.member_at(index)); }
  void send(const Route& route, const Mad& mad);
  // Passes on a letter from the wire, or loses it. False if nobody has the member index.
  bool hand_over(uint32_t index, const Letter& letter);

 private:
  using Spares = host::SpareDescriptors<1>;

  // What is on its way over a slow link: a letter, or else the news of a death.
  struct News {
    host::Arrival arrival;
    std::optional<Letter> letter;
  };

  struct Correspondent {
    fabric::Member member;
    host::Lane* lane = nullptr;
    std::deque<Letter> unsent;
    std::list<News> coming;
  };

  // If it is not certain, the member may only have closed its mailbox, and may open another.
  struct Departure {
    fabric::Member member;
    bool is_certain;
  };

  PeerId peer_for(const fabric::Member& member);
  fabric::Descriptor call(uint32_t index) const;
  bool refuses_calls(const fabric::Member& member);
  void wake_at(u64 time);
  void retry_later();
  void take(PeerId id, const std::optional<Letter>& letter, Recipient& recipient);
  void deliver(PeerId id, const std::optional<Letter>& letter, Recipient& recipient);
  void deliver_due(u64 time, Recipient& recipient);
  void take_departures(size_t count, Recipient& recipient);
  void add_departure(const fabric::Member& member, bool is_certain);
  void flush(PeerId id);
  void flush_all();
  bool admit_visitors(Recipient& recipient);
  void collect_all(Recipient& recipient);
  bool collect(const fabric::Descriptor& visitor, Recipient& recipient);
  void departed(const fabric::Member& member) override { add_departure(member, true); }

  const fabric::Membership& membership_;
  host::PeerWatch& watch_;
  host::Lanes& lanes_;
  host::Sleeper sleeper_;
  fabric::Descriptor listener_;
  fabric::Descriptor timer_;
  u64 wake_time_ = 0;
  Spares for_calls_;
  Spares for_visitors_;
  std::deque<fabric::Descriptor> visitors_;  // in the order of their calls

  PeerId last_peer_ = kWire;
  std::map<PeerId, Correspondent> peers_;
  std::map<uint64_t, PeerId> by_member_;
  std::set<PeerId> backlogged_;
  std::set<PeerId> awaited_;  // of which news is coming

  std::mutex departures_mutex_;
  std::deque<Departure> departures_;
};

}  // namespace ndv::cm
