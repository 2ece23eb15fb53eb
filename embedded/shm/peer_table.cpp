// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/peer_table.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "embedded/host/keep_errno.hpp"
#include "fabric/run_root.hpp"
#include "fabric/socket.hpp"

namespace ndv::shm {
namespace {

using host::report_failure;
using host::Sleeper;

// In milliseconds: for what another thread is about to finish, and for what rests on other
// processes.
constexpr int kSoon = 1;
constexpr int kLater = 100;

void check_greeting(const Greeting& greeting, size_t length, const fabric::Member& self) {
  if (greeting.version != fabric::kVersion) {
    fabric::fail(EPROTO, "refusing a peer of another version of ndverbs (" +
                             std::to_string(greeting.version) + "; this is " +
                             std::to_string(fabric::kVersion) + ")");
  }
  if (length != sizeof(greeting) || greeting.from.index >= fabric::kMaxMembers) {
    fabric::fail(EPROTO, "refusing a malformed greeting");
  }
  if (greeting.to != self.id) {
    fabric::fail(ESRCH, "refusing a greeting for a former member");
  }
}

}  // namespace

PeerTable::PeerTable(fabric::Membership& membership, const ExportTable& exports, LinkHome& home,
                     host::PeerWatch& watch)
    : membership_(membership),
      exports_(exports),
      home_(home),
      sleeper_(home.progress.sleeper()),
      watch_(watch),
      may_access_(!fabric::is_placement_off()) {
  // By edge, or a caller that cannot be accepted for now would keep the thread spinning.
  sleeper_.watch(membership_.listener(), EPOLLIN | EPOLLET);
  watch_.add(*this);
}

ndv_cold PeerTable::Finding PeerTable::find_route(u32 qpn) {
  const Finding finding = routes_.find(qpn);
  if (finding.is_coming) {
    home_.put_off();
  }
  return finding;
}

bool PeerTable::find_all(fabric::Group group, Routes::Indices& numbers) {
  const bool is_complete = routes_.find_all(group, numbers);
  if (!is_complete) {
    home_.put_off();
  }
  return is_complete;
}

void PeerTable::await_orders() {
  const host::KeepErrno keep_errno;
  const host::Uncancellable uncancellable;
  const u64 deadline = host::now() + host::kNanosecondsPerSecond;
  while (routes_.orders().any() && host::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void PeerTable::connect(u32 qpn) noexcept {
  if (routes_.known(qpn) == nullptr) {
    attempt(mutex_, [&] {
      if (const auto owner = membership_.other_owner(host::block_of(qpn))) {
        line_to(*owner);
        // While the peer is there to be found: its frames may be read after it has gone.
        routes_.find_existing(qpn);
      }
    });
  }
}

void PeerTable::connect_all(fabric::Group group) noexcept {
  attempt(mutex_, [&] {
    routes_.order(membership_.indices_in(group));
    fill_orders();
  });
}

void PeerTable::fill_orders() {
  Routes::Indices orders = routes_.orders();
  for (u32 index = 0; orders.any(); orders.reset(index++)) {
    if (orders[index]) {
      std::optional<u64> unobtainable;
      try {
        const fabric::Member member = membership_.member_at(index);
        unobtainable = member.id;
        if (line_to(member).is_up()) {
          unobtainable.reset();
        }
      } catch (const std::exception& error) {
        report_failure(error);
      }
      routes_.settle_order(index, unobtainable);
    }
  }
}

PeerTable::Line& PeerTable::line_to(const fabric::Member& member) {
  if (Line* known = find_line(member)) {
    return *known;
  }
  if (membership_.has_shortage(member)) {
    fabric::fail(EBUSY, "a peer is out of descriptors or memory");
  }
  const Spares::Loan loan(spares_);
  Line& line = open_line(member);
  dial(line);
  return line;
}

PeerTable::Line* PeerTable::find_line(const fabric::Member& member) {
  const auto found = std::ranges::find_if(
      lines_, [&](const Line& line) { return line.is_up() && line.member.id == member.id; });
  return found != lines_.end() ? &*found : nullptr;
}

PeerTable::Line& PeerTable::free_line() {
  const auto found = std::ranges::find(lines_, Line::State::kFree, &Line::state);
  if (found != lines_.end()) {
    return *found;
  }
  if (lines_.size() == peers_.size()) {
    fabric::fail(EUSERS, "too many peers");
  }
  auto& peer = peers_[lines_.size()];
  peer = std::make_unique<PeerLink>(home_, lines_.size());
  lines_.push_back({peer.get()});
  peer_count_ = lines_.size();
  return lines_.back();
}

PeerTable::Line& PeerTable::open_line(const fabric::Member& member) {
  const u32 bulk_size = bulk_size_between(membership_.self(), member);
  host::Lane* lane = home_.lanes.to(member.node);
  fabric::Descriptor ring = host::make_shared_file("ndverbs-ring", ring_size(bulk_size));
  watch_.watch(member);
  Line& line = free_line();
  line.peer->open(ring, bulk_size, member.node % fabric::kMaxNodes, lane);
  line = {line.peer, Line::State::kDialling, member, host::now(), std::move(ring)};
  routes_.add(*line.peer, member);
  home_.put_off();
  return line;
}

// A full backlog is that of a stopped peer. Too many descriptors are in transit for a moment when a
// crowd dials at once.
void PeerTable::dial(Line& line) {
  try {
    greet(line);
  } catch (const std::system_error& error) {
    const bool is_young = host::now() - line.opened_at < host::kNanosecondsPerSecond;
    if (error.code().value() != EAGAIN && (error.code().value() != ETOOMANYREFS || !is_young)) {
      report_failure(error);
      close_line(line);
    }
  }
}

void PeerTable::greet(Line& line) {
  const Greeting greeting{fabric::kVersion, line.peer->number(), membership_.self(),
                          line.member.id,   ::getpid(),          sizeof(void*)};
  fabric::send_message(membership_.connect(line.member).get(),
                       std::as_bytes(std::span(&greeting, 1)), {line.ring.get(), exports_.file()});
  line.ring.reset();
  line.state = Line::State::kOpen;
}

void PeerTable::close_line(Line& line) {
  routes_.close(*line.peer);
  line.peer->close();
  line.ring.reset();
  line.state = Line::State::kClosed;
  ++departures_;
  home_.put_off();
}

bool PeerTable::retire(Line& line) {
  if (!line.peer->retire()) {
    return false;
  }
  routes_.forget(*line.peer);
  line.state = Line::State::kFree;
  return true;
}

// Returns in how many milliseconds it needs looking at again.
int PeerTable::tend_line(Line& line) {
  const bool is_unanswered = line.is_up() && !line.peer->is_attached();
  if ((line.is_up() && line.peer->is_hung_up_on()) ||
      (is_unanswered && (is_short_ || membership_.has_shortage(line.member)))) {
    close_line(line);
  } else if (line.state == Line::State::kDialling) {
    const Spares::Loan loan(spares_);
    dial(line);
  }
  if (line.state == Line::State::kClosed) {
    return retire(line) ? Sleeper::kForever : kSoon;
  }
  return is_unanswered || line.state == Line::State::kDialling ? kLater : Sleeper::kForever;
}

int PeerTable::tend() {
  if (!home_.has_chores.exchange(false) && !has_chores_left_) {
    return Sleeper::kForever;
  }
  const std::lock_guard guard(mutex_);
  fill_orders();
  if (is_short_) {
    admit_callers();
  }
  int timeout = is_short_ ? kLater : Sleeper::kForever;
  for (Line& line : lines_) {
    try {
      timeout = Sleeper::sooner(timeout, tend_line(line));
    } catch (const std::exception& error) {
      report_failure(error);
      timeout = Sleeper::sooner(timeout, kLater);
    }
  }
  has_chores_left_ = timeout != Sleeper::kForever;
  return timeout;
}

// Its greeting may still wait, with its last frames.
void PeerTable::departed(const fabric::Member& member) {
  const std::lock_guard guard(mutex_);
  admit_callers();
  if (Line* line = find_line(member)) {
    close_line(*line);
  }
}

void PeerTable::handle_callers() {
  const std::lock_guard guard(mutex_);
  admit_callers();
}

// One at a time, since the spare descriptors serve no more.
void PeerTable::admit_callers() {
  const Spares::Loan loan(spares_);
  bool is_short = false;
  try {
    for (auto caller = callers_.begin();;) {
      if (caller == callers_.end()) {
        fabric::Descriptor socket = fabric::accept_from(membership_.listener());
        if (!socket) {
          break;
        }
        caller = callers_.insert(caller, std::move(socket));
        sleeper_.watch(caller->get(), EPOLLIN | EPOLLET);
      }
      if (hear(*caller)) {
        sleeper_.forget(caller->get());
        caller = callers_.erase(caller);
      } else {
        ++caller;
      }
    }
  } catch (const std::exception& error) {
    report_failure(error);
    is_short = true;
  }
  if (std::exchange(is_short_, is_short) != is_short) {
    home_.put_off();
    try {
      membership_.declare_shortage(is_short);
    } catch (const std::exception& error) {
      report_failure(error);
    }
  }
}

// False if the greeting has yet to come. If a limit is in the way, it throws and leaves it unread.
bool PeerTable::hear(const fabric::Descriptor& socket) {
  Greeting greeting{};
  std::array<fabric::Descriptor, fabric::kAttachments> files;
  const ssize_t length = fabric::receive_message(
      socket.get(), std::as_writable_bytes(std::span(&greeting, 1)), files, MSG_PEEK);
  // The sender of a withdrawn ring may have reported its requests as failed.
  if (length <= 0 || pairing_of(files[0]).writer_hung_up != 0) {
    return length >= 0;
  }
  const bool is_alike =
      greeting.pid == fabric::peer_pid(socket.get()) && greeting.pointer_size == sizeof(void*);
  const PeerLink::Incoming incoming{std::move(files[0]), std::move(files[1]), greeting.doorbell,
                                    is_alike ? greeting.pid : 0};
  try {
    check_greeting(greeting, length, membership_.self());
    answer(greeting, incoming);
  } catch (const std::exception& error) {
    if (fabric::limit_behind(error) != nullptr) {
      throw;
    }
    report_failure(error);
    refuse_ring(incoming.ring);
  }
  return true;
}

void PeerTable::answer(const Greeting& greeting, const PeerLink::Incoming& incoming) {
  Line* known = find_line(greeting.from);
  if (known != nullptr && known->peer->is_attached()) {
    // A peer greets twice only if it has dropped the first link.
    close_line(*known);
    known = nullptr;
  }
  Line& line = known != nullptr ? *known : open_line(greeting.from);
  if (!line.peer->pair_with(incoming.ring)) {
    if (known == nullptr) {
      close_line(line);
    }
    fabric::fail(ESTALE, "refusing a greeting for a link that has been given up");
  }
  try {
    // The program may answer the first frame and exit at once. A failure is met again below.
    if (known == nullptr) {
      greet(line);
    }
  } catch (const std::system_error& error) {
    if (fabric::limit_behind(error) != nullptr && error.code().value() != ETOOMANYREFS) {
      close_line(line);
      throw;
    }
  }
  try {
    line.peer->attach(incoming, bulk_size_between(membership_.self(), greeting.from), may_access_);
  } catch (const std::system_error&) {
    close_line(line);
    throw;
  }
  if (known == nullptr && line.state == Line::State::kDialling) {
    dial(line);
  }
}

}  // namespace ndv::shm
