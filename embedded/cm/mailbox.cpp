// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/mailbox.hpp"

#include <sys/socket.h>
#include <sys/timerfd.h>

#include <thread>

#include "fabric/socket.hpp"

namespace ndv::cm {
namespace {

// Bounds what a stopped peer can cost. Beyond it, letters are lost and the protocol repeats them.
constexpr size_t kMaxUnsent = 65536;
constexpr int kVisitorsPerTurn = 64;
constexpr std::chrono::nanoseconds kRetryAfter = std::chrono::milliseconds(10);
constexpr int kRetriesAtClose = 50;

fabric::Descriptor connect_to_mailbox(const fabric::Membership& membership, uint32_t index) {
  return fabric::connect_to(
      membership.directory().socket_path(fabric::Service::kConnections, index));
}

bool try_send(const fabric::Descriptor& socket, const Letter& letter) {
  return ::send(socket.get(), &letter, sizeof(letter), MSG_NOSIGNAL) >= 0;
}

}  // namespace

Mailbox::Mailbox(const fabric::Membership& membership, host::PeerWatch& watch, host::Lanes& lanes)
    : membership_(membership),
      watch_(watch),
      lanes_(lanes),
      listener_(membership.listen(fabric::Service::kConnections)),
      timer_(fabric::check(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer")) {
  sleeper_.watch(listener_.get());
  sleeper_.watch(timer_.get(), EPOLLIN | EPOLLET);
  watch_.add(*this);
}

Mailbox::~Mailbox() {
  watch_.remove(*this);
}

// A peer is lost only once every call has been taken that was made before it went.
void Mailbox::serve(Recipient& recipient) {
  sleeper_.sleep(0, [](int /*fd*/) {});
  flush_all();
  std::unique_lock guard(departures_mutex_);
  const size_t departures = departures_.size();
  guard.unlock();
  try {
    if (admit_visitors(recipient)) {
      take_departures(departures, recipient);
    }
    deliver_due(host::now(), recipient);
  } catch (const std::exception&) {
    retry_later();
    throw;
  }
}

void Mailbox::take_departures(size_t count, Recipient& recipient) {
  for (; count != 0; --count) {
    std::unique_lock guard(departures_mutex_);
    const Departure departure = departures_.front();
    departures_.pop_front();
    guard.unlock();
    const auto known = by_member_.find(departure.member.id);
    if (known != by_member_.end() && (departure.is_certain || refuses_calls(departure.member))) {
      take(by_member_.extract(known).mapped(), std::nullopt, recipient);
    }
  }
}

void Mailbox::take(PeerId id, const std::optional<Letter>& letter, Recipient& recipient) {
  Correspondent& peer = peers_.at(id);
  if (peer.lane == nullptr || (!peer.lane->is_slow_inwards() && peer.coming.empty())) {
    return deliver(id, letter, recipient);
  }
  recipient.catch_up();
  awaited_.insert(id);
  peer.coming.push_back({peer.lane->arrival_of_message(), letter});
}

// Nothing is heard of a node that has crashed, or from beyond a partition.
void Mailbox::deliver(PeerId id, const std::optional<Letter>& letter, Recipient& recipient) {
  const Correspondent& peer = peers_.at(id);
  const bool is_lost =
      peer.lane != nullptr && (peer.lane->is_cut_inwards() || membership_.has_crashed(peer.member));
  if (!letter) {
    peers_.erase(id);
    backlogged_.erase(id);
    awaited_.erase(id);
  }
  if (is_lost) {
    return;
  }
  if (letter) {
    recipient.receive(
        {id, letter->destination, letter->source, {}, fabric::PortId::with_lid(letter->lid)},
        letter->mad);
  } else {
    recipient.lose_peer(id);
  }
}

void Mailbox::deliver_due(u64 time, Recipient& recipient) {
  for (const PeerId id : std::vector(awaited_.begin(), awaited_.end())) {
    while (awaited_.contains(id)) {
      Correspondent& peer = peers_.at(id);
      if (peer.coming.empty()) {
        awaited_.erase(id);
      } else if (const News news = peer.coming.front(); peer.lane->is_due(news.arrival, time)) {
        peer.coming.pop_front();
        deliver(id, news.letter, recipient);
      } else {
        wake_at(news.arrival.time);
        break;
      }
    }
  }
}

bool Mailbox::is_in_place() const {
  const std::string name =
      fabric::socket_name(fabric::Service::kConnections, membership_.self().index);
  return ::faccessat(membership_.directory().fd(), name.c_str(), F_OK, 0) == 0 || errno != ENOENT;
}

void Mailbox::close(Recipient& recipient) {
  ::shutdown(listener_.get(), SHUT_RD);
  while (!admit_visitors(recipient)) {
  }
  deliver_due(UINT64_MAX, recipient);
  for (int retries = 0; retries < kRetriesAtClose && !backlogged_.empty(); ++retries) {
    std::this_thread::sleep_for(kRetryAfter);
    flush_all();
  }
}

PeerId Mailbox::peer_for(const fabric::Member& member) {
  if (const auto known = by_member_.find(member.id); known != by_member_.end()) {
    return known->second;
  }
  host::Lane* lane = lanes_.to(member.node);
  watch_.watch(member);
  const PeerId id = ++last_peer_;
  peers_[id].member = member;
  peers_[id].lane = lane;
  return by_member_[member.id] = id;
}

void Mailbox::add_departure(const fabric::Member& member, bool is_certain) {
  const std::lock_guard guard(departures_mutex_);
  departures_.push_back({member, is_certain});
  sleeper_.wake();
}

// A socket that is missing or out of reach says nothing about its member.
bool Mailbox::refuses_calls(const fabric::Member& member) {
  const Spares::Loan loan(for_calls_);
  try {
    connect_to_mailbox(membership_, member.index);
    return false;
  } catch (const std::system_error& error) {
    return error.code().value() == ECONNREFUSED;
  }
}

// serve() asks again for whatever it has not finished, so the earliest time is enough.
void Mailbox::wake_at(u64 time) {
  if (time < wake_time_ || wake_time_ <= host::now()) {
    wake_time_ = time;
    itimerspec once{};
    once.it_value.tv_sec = static_cast<time_t>(time / host::kNanosecondsPerSecond);
    once.it_value.tv_nsec = static_cast<long>(time % host::kNanosecondsPerSecond);
    ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }
}

void Mailbox::retry_later() {
  wake_at(host::now() + kRetryAfter.count());
}

// Empty if nobody takes letters there. It throws what may pass: a full backlog, or a limit.
fabric::Descriptor Mailbox::call(uint32_t index) const {
  try {
    return connect_to_mailbox(membership_, index);
  } catch (const std::system_error& error) {
    if (error.code().value() == EAGAIN || fabric::limit_behind(error) != nullptr) {
      throw;
    }
    return {};
  }
}

void Mailbox::send(const Route& route, const Mad& mad) {
  const auto found = peers_.find(route.peer);
  if (found == peers_.end() || found->second.unsent.size() == kMaxUnsent) {
    return;
  }
  Correspondent& peer = found->second;
  peer.unsent.push_back({route.local, route.remote, mad, membership_.self(), peer.member.id,
                         route.port ? route.port->lid() : 0U});
  if (backlogged_.insert(route.peer).second) {
    flush(route.peer);
  }
}

bool Mailbox::hand_over(uint32_t index, const Letter& letter) {
  const Spares::Loan loan(for_calls_);
  const fabric::Descriptor socket = call(index);
  return socket && try_send(socket, letter);
}

void Mailbox::flush(PeerId id) {
  Correspondent& peer = peers_.at(id);
  try {
    const Spares::Loan loan(for_calls_);
    const fabric::Descriptor socket = call(peer.member.index);
    if (!socket) {
      add_departure(peer.member, false);
      peer.unsent.clear();
    }
    while (!peer.unsent.empty() && try_send(socket, peer.unsent.front())) {
      peer.unsent.pop_front();
    }
  } catch (const std::exception& error) {
    host::report_failure(error);
  }
  if (peer.unsent.empty()) {
    backlogged_.erase(id);
  } else {
    retry_later();
  }
}

void Mailbox::flush_all() {
  for (auto next = backlogged_.begin(); next != backlogged_.end();) {
    flush(*next++);
  }
}

// True once nobody else is calling. A sender has finished each visit before it makes the next, so
// reading the visitors in order, after each call, keeps its letters in order.
bool Mailbox::admit_visitors(Recipient& recipient) {
  const Spares::Loan loan(for_visitors_);
  for (int turn = 0; turn < kVisitorsPerTurn; ++turn) {
    collect_all(recipient);
    fabric::Descriptor visitor = fabric::accept_from(listener_.get());
    if (!visitor) {
      return true;
    }
    sleeper_.watch(visitor.get());
    visitors_.push_back(std::move(visitor));
  }
  sleeper_.wake();
  return false;
}

void Mailbox::collect_all(Recipient& recipient) {
  for (auto visitor = visitors_.begin(); visitor != visitors_.end();) {
    if (collect(*visitor, recipient)) {
      ++visitor;
    } else {
      sleeper_.forget(visitor->get());
      visitor = visitors_.erase(visitor);
    }
  }
}

// False once the visitor has left.
bool Mailbox::collect(const fabric::Descriptor& visitor, Recipient& recipient) {
  std::array<fabric::Descriptor, fabric::kAttachments> none;
  for (Letter letter{};;) {
    const ssize_t size =
        fabric::receive_message(visitor.get(), std::as_writable_bytes(std::span(&letter, 1)), none);
    if (size != sizeof(letter)) {
      return size < 0;
    }
    if (letter.from.id == 0) {
      recipient.receive({kWire, letter.destination, letter.source}, letter.mad);
    } else if (letter.to == membership_.self().id && letter.from.index < fabric::kMaxMembers) {
      take(peer_for(letter.from), letter, recipient);
    }
  }
}

}  // namespace ndv::cm
