// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds the peer for a QP number, and makes and ends the links to peers.
//
// Whoever sends first makes a ring, connects to the other's socket and leaves a greeting there
// with the ring and its board. The other's helper replies in kind. Neither waits for the other.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "embedded/host/sleeper.hpp"
#include "embedded/shm/peer_link.hpp"

namespace ndv::shm {
using namespace host;

struct Greeting {
  u32 version;  // first in every version
  u32 is_reply;
  fabric::Member from;
  u64 to;
};

// The first few members get large rings between them, so that a crowd stays small in memory.
inline u32 bulk_size_between(const fabric::Member& one, const fabric::Member& other) {
  constexpr u32 kRoomyMembers = 8;
  return one.index < kRoomyMembers && other.index < kRoomyMembers ? kLargeBulk : kSmallBulk;
}

class PeerTable {
 public:
  PeerTable(fabric::Membership& membership, const ExportTable& board, Sleeper& sleeper);

  // Every peer object there is, in use or not.
  std::span<const std::unique_ptr<PeerLink>> peers() const {
    return {peers_.data(), peer_count_.load(std::memory_order_acquire)};
  }

  PeerLink* linked_peer(u32 qpn) const {
    return routes_[block_of(qpn)].load(std::memory_order_acquire);
  }
  // Makes the link if need be. Null if no other process has the number.
  PeerLink* peer_for(u32 qpn) {
    PeerLink* peer = linked_peer(qpn);
    return ndv_likely(peer != nullptr) ? peer : find_route(qpn);
  }
  // In the order in which their locks are taken.
  std::vector<PeerLink*> peers_in(fabric::Group group);

  // How many links have ended so far.
  unsigned departures() const { return departures_; }

  // For the helper: one of the descriptors that this object watches is ready.
  void handle(int fd);
  // For the helper: does what had to be put off. True if some of it is still left.
  bool tend();

  // The lock keeps the set of descriptors and mappings still during a fork.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  struct Line {
    enum class State { kFree, kDialling, kOpen, kClosed };

    PeerLink* peer;
    State state = State::kFree;
    fabric::Member member{};
    bool is_reply = false;
    fabric::Descriptor ring{};  // while dialling

    bool is_up() const { return state == State::kDialling || state == State::kOpen; }
  };

  PeerLink* find_route(u32 qpn);
  Line& line_to(const fabric::Member& member);
  Line* find_line(const fabric::Member& member);
  Line& free_line();
  Line& open_line(const fabric::Member& member, bool is_reply);
  void dial(Line& line);
  void greet(Line& line);
  void close_line(Line& line);
  bool retire(Line& line);
  void put_off();

  void admit_callers();
  void hear(fabric::Descriptor& socket);
  void answer(const Greeting& greeting, PeerLink::Incoming& incoming);

  fabric::Membership& membership_;
  const ExportTable& board_;
  Sleeper& sleeper_;
  const bool may_place_;

  std::atomic<size_t> peer_count_ = 0;
  std::array<std::unique_ptr<PeerLink>, fabric::kMaxMembers> peers_;
  std::array<std::atomic<PeerLink*>, fabric::kBlocks> routes_{};
  std::atomic<bool> has_chores_ = false;
  std::atomic<unsigned> departures_ = 0;

  std::mutex mutex_;
  std::deque<Line> lines_;                   // one for each peer object
  std::vector<fabric::Descriptor> callers_;  // accepted, and yet to greet
  bool accept_failed_ = false;
};

}  // namespace ndv::shm
