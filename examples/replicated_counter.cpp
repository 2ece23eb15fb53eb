// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: replicated_counter INDEX PORT PORT PORT
//
// One of three replicas of a counter, which listens on 127.0.0.1 at the INDEXth port, from 0. They
// choose a leader, which counts up for as long as a majority has stored each number. No number is
// given out twice, whatever the network does. replicated_counter.sh puts that to the test.
//
// It is Raft with a log of one entry. A replica keeps nothing on disk, so it must not be restarted.
#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <list>
#include <ndverbs/nd.hpp>
#include <optional>
#include <random>
#include <string>
#include <thread>

namespace nd = ndv::nd;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr unsigned kReplicas = 3;

struct Entry {
  unsigned term = 0;  // of the leader that wrote it
  unsigned value = 0;

  bool operator==(const Entry&) const = default;
  bool is_older_than(const Entry& other) const {
    return std::pair(term, value) < std::pair(other.term, other.value);
  }
};

struct Message {
  enum Kind : unsigned { kAskForVote, kVote, kStore, kStored };

  Kind kind;
  unsigned sender;
  unsigned term;
  Entry entry;
};

// A connection that only sends. It loses messages while it is down, and comes up again by itself.
class Outlet {
 public:
  Outlet(const nd::Adapter& adapter, const nd::Address& peer) : adapter_(adapter), peer_(peer) {}

  void send(Message message) {
    for (nd::Completion done; line_ && line_->queue.poll({&done, 1}) != 0;) {
      --line_->in_flight;
      line_->has_failed |= static_cast<bool>(done.error);
    }
    if (!is_up()) {
      redial_if_due();
    } else if (line_->in_flight < kDepth) {
      ++line_->in_flight;
      line_->pair.send(0, nd::Buffer{reinterpret_cast<uintptr_t>(&message), sizeof(message)},
                       nd::Flags::kInline);
    }
  }

 private:
  static constexpr unsigned kDepth = 16;

  struct Line {
    nd::CompletionQueue queue;
    nd::QueuePair pair;
    nd::Connector connector;
    nd::Operation<> connecting;
    unsigned in_flight = 0;
    bool has_failed = false;
  };

  bool is_up() const {
    return line_ && !line_->has_failed && line_->connecting.done() && !line_->connecting.wait();
  }

  // rdma_cm would wait five seconds before it asks again.
  void redial_if_due() {
    if (Clock::now() > dialled_ + 500ms) {
      dialled_ = Clock::now();
      const auto queue = adapter_.create_completion_queue(kDepth);
      const auto pair = adapter_.create_queue_pair(
          {.send_completions = queue, .send_depth = kDepth, .inline_size = sizeof(Message)});
      const auto connector = adapter_.create_connector();
      line_.emplace(Line{queue, pair, connector, connector.connect(pair, peer_)});
    }
  }

  nd::Adapter adapter_;
  nd::Address peer_;
  std::optional<Line> line_;
  Clock::time_point dialled_;
};

// Takes the messages of whoever connects.
class Inlet {
 public:
  explicit Inlet(const nd::Adapter& adapter, const nd::Listener& listener)
      : adapter_(adapter), listener_(listener) {
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      offer(slot);
    }
  }

  std::optional<Message> receive() {
    if (request_.done()) {
      accept(request_.get());
      request_ = listener_.next_request();
    }
    nd::Completion done;
    if (queue_.poll({&done, 1}) == 0) {
      return std::nullopt;
    }
    const Message message = slots_.at(done.id);
    offer(done.id);
    return done.error ? std::nullopt : std::optional(message);
  }

 private:
  struct Caller {
    nd::Connector connector;
    nd::Operation<> accepting;
  };

  void offer(size_t slot) const {
    receives_.receive(slot, region_.buffer(slot * sizeof(Message), sizeof(Message)));
  }

  // Nothing tells this end that a caller has crashed or given up, so only the newest are kept.
  void accept(const nd::Connector& connector) {
    const auto pair =
        adapter_.create_queue_pair({.send_completions = queue_, .shared_receives = receives_});
    callers_.push_back({connector, connector.accept(pair)});
    if (callers_.size() > 4 * kReplicas) {
      callers_.pop_front();
    }
  }

  nd::Adapter adapter_;
  nd::Listener listener_;
  std::array<Message, 64> slots_{};
  nd::MemoryRegion region_ =
      adapter_.register_memory(std::as_writable_bytes(std::span(slots_)), nd::Access::kLocalWrite)
          .get();
  nd::CompletionQueue queue_ = adapter_.create_completion_queue(slots_.size());
  nd::SharedReceiveQueue receives_ = adapter_.create_shared_receive_queue(slots_.size());
  nd::Operation<nd::Connector> request_ = listener_.next_request();
  std::list<Caller> callers_;
};

// The protocol, apart from any network.
class Replica {
 public:
  Replica(unsigned index, std::function<void(unsigned, Message)> send)
      : index_(index), send_(std::move(send)) {
    be_patient();
  }

  void receive(const Message& message) {
    if (message.term > term_) {
      term_ = message.term;
      role_ = kFollower;
      vote_.reset();
    }
    if (message.term < term_) {
      return;
    }
    if (message.kind == Message::kAskForVote && vote_.value_or(message.sender) == message.sender &&
        !message.entry.is_older_than(entry_)) {
      vote_ = message.sender;
      be_patient();
      send_(message.sender, compose(Message::kVote));
    } else if (message.kind == Message::kVote && role_ == kCandidate) {
      role_ = kLeader;  // with its own, that is a majority
      std::printf("leader in term %u\n", term_);
      entry_ = {term_, entry_.value + 1};
    } else if (message.kind == Message::kStore) {
      role_ = kFollower;
      be_patient();
      if (entry_.is_older_than(message.entry)) {
        entry_ = message.entry;
        std::printf("stored %u\n", entry_.value);
      }
      send_(message.sender, compose(Message::kStored));
    } else if (message.kind == Message::kStored && role_ == kLeader && message.entry == entry_) {
      std::printf("committed %u\n", entry_.value++);
    }
  }

  // Whatever has been lost is sent again with the next tick.
  void tick() {
    if (role_ != kLeader && Clock::now() > election_) {
      ++term_;
      role_ = kCandidate;
      vote_ = index_;
      be_patient();
    }
    for (unsigned other = 0; other < kReplicas && role_ != kFollower; ++other) {
      if (other != index_) {
        send_(other, compose(role_ == kLeader ? Message::kStore : Message::kAskForVote));
      }
    }
  }

 private:
  enum Role { kFollower, kCandidate, kLeader };

  Message compose(Message::Kind kind) const { return {kind, index_, term_, entry_}; }
  void be_patient() { election_ = Clock::now() + 1ms * (1000 + std::random_device()() % 1000); }

  const unsigned index_;
  const std::function<void(unsigned, Message)> send_;
  Role role_ = kFollower;
  unsigned term_ = 0;
  std::optional<unsigned> vote_;
  Entry entry_;
  Clock::time_point election_;
};

int main(int argc, char** argv) try {
  if (argc != 2 + kReplicas || std::stoul(argv[1]) >= kReplicas) {
    std::fputs("usage: replicated_counter INDEX PORT PORT PORT\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const unsigned index = std::stoul(argv[1]);
  const auto port_of = [&](unsigned replica) {
    return static_cast<uint16_t>(std::stoul(argv[2 + replica]));
  };
  const nd::Adapter adapter = nd::Provider::open(nd::Address("127.0.0.1"));
  Inlet inlet(adapter, adapter.listen(port_of(index)));
  std::vector<Outlet> outlets;
  outlets.reserve(kReplicas);
  for (unsigned other = 0; other < kReplicas; ++other) {
    outlets.emplace_back(adapter, nd::Address("127.0.0.1", port_of(other)));
  }
  Replica replica(index, [&](unsigned to, Message message) { outlets.at(to).send(message); });
  for (;; std::this_thread::sleep_for(10ms)) {
    while (const auto message = inlet.receive()) {
      replica.receive(*message);
    }
    replica.tick();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "replicated_counter: %s\n", error.what());
  return 1;
}
