// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/peer_table.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "embedded/host/keep_errno.hpp"
#include "fabric/run_root.hpp"
#include "fabric/socket.hpp"

namespace ndv::shm {
namespace {

using host::debug;

// A full backlog, or a shortage of descriptors or memory.
bool may_pass(const std::system_error& error) {
  constexpr std::array kPassing{EAGAIN, ETOOMANYREFS, EMFILE, ENFILE, ENOBUFS, ENOMEM};
  return std::ranges::count(kPassing, error.code().value()) != 0;
}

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

PeerTable::PeerTable(fabric::Membership& membership, const ExportTable& exports, LinkHome& home)
    : membership_(membership),
      exports_(exports),
      home_(home),
      sleeper_(home.progress.sleeper()),
      may_access_(!fabric::is_placement_off()) {
  // By edge, or a caller that cannot be accepted for now would keep the helper spinning.
  sleeper_.watch(membership_.listener(), EPOLLIN | EPOLLET);
}

ndv_cold PeerTable::Finding PeerTable::find_route(u32 qpn) {
  const Finding finding = routes_.find(qpn);
  if (finding.is_coming) {
    put_off();
  }
  return finding;
}

bool PeerTable::find_all(fabric::Group group, Routes::Indices& numbers) {
  const bool is_complete = routes_.find_all(group, numbers);
  if (!is_complete) {
    put_off();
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
        debug(error.what());
      }
      routes_.settle_order(index, unobtainable);
    }
  }
}

PeerTable::Line& PeerTable::line_to(const fabric::Member& member) {
  if (Line* known = find_line(member)) {
    return *known;
  }
  Line& line = open_line(member, false);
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

PeerTable::Line& PeerTable::open_line(const fabric::Member& member, bool is_reply) {
  const u32 bulk_size = bulk_size_between(membership_.self(), member);
  fabric::Descriptor ring = host::make_shared_file("ndverbs-ring", ring_size(bulk_size));
  Line& line = free_line();
  line.peer->open(ring, bulk_size);
  line = {line.peer, Line::State::kDialling, member, is_reply, std::move(ring)};
  routes_.add(*line.peer, member);
  return line;
}

void PeerTable::dial(Line& line) {
  try {
    greet(line);
  } catch (const std::system_error& error) {
    if (may_pass(error)) {
      put_off();
    } else {
      debug(error.what());
      close_line(line);
    }
  }
}

void PeerTable::greet(Line& line) {
  const Greeting greeting{fabric::kVersion,    line.is_reply, membership_.self(), line.member.id,
                          line.peer->number(), ::getpid(),    sizeof(void*),      0};
  fabric::Descriptor socket = membership_.connect(line.member);
  sleeper_.watch(socket.get());
  const std::lock_guard guard(*line.peer);
  fabric::send_message(socket.get(), std::as_bytes(std::span(&greeting, 1)),
                       {line.ring.get(), exports_.file()});
  line.peer->set_outgoing(std::move(socket));
  line.ring.reset();
  line.state = Line::State::kOpen;
}

void PeerTable::close_line(Line& line) {
  for (const int socket : line.peer->sockets()) {
    sleeper_.forget(socket);
  }
  routes_.close(*line.peer);
  line.peer->close();
  line.ring.reset();
  line.state = Line::State::kClosed;
  ++departures_;
  put_off();
}

bool PeerTable::retire(Line& line) {
  if (!line.peer->retire()) {
    return false;
  }
  routes_.forget(*line.peer);
  line.state = Line::State::kFree;
  return true;
}

void PeerTable::put_off() {
  if (!has_chores_.exchange(true)) {
    sleeper_.wake();
  }
}

bool PeerTable::tend() {
  if (!has_chores_) {
    return false;
  }
  const std::lock_guard guard(mutex_);
  fill_orders();
  if (accept_failed_) {
    admit_callers();
  }
  bool left = accept_failed_;
  for (Line& line : lines_) {
    if (line.state == Line::State::kDialling) {
      dial(line);
    }
    left |= line.state == Line::State::kDialling ||
            (line.state == Line::State::kClosed && !retire(line));
  }
  has_chores_ = left;
  // An order that came meanwhile has woken nobody.
  if (routes_.orders().any()) {
    put_off();
  }
  return left;
}

// The descriptor may have been closed, and its number used again, since it was reported.
void PeerTable::handle(int fd) {
  const std::lock_guard guard(mutex_);
  const auto owns_socket = [fd](const Line& line) {
    return std::ranges::count(line.peer->sockets(), fd) != 0;
  };
  const auto found = std::ranges::find_if(lines_, owns_socket);
  if (found == lines_.end()) {
    admit_callers();
    return;
  }
  Line& line = *found;
  if (!fabric::absorb_wakes(fd)) {
    // The greeting of a peer that has gone may still wait, with its last frames.
    admit_callers();
    close_line(line);
  } else {
    line.peer->woken();
  }
}

void PeerTable::admit_callers() {
  try {
    while (fabric::Descriptor socket = fabric::accept_from(membership_.listener())) {
      sleeper_.watch(socket.get());
      callers_.push_back(std::move(socket));
    }
    accept_failed_ = false;
  } catch (const std::exception& error) {
    if (!std::exchange(accept_failed_, true)) {
      debug(error.what());
    }
    put_off();
  }
  for (fabric::Descriptor& socket : callers_) {
    hear(socket);
  }
  std::erase_if(callers_, [](const fabric::Descriptor& socket) { return !socket; });
}

// Leaves `socket` empty unless the greeting has yet to come.
void PeerTable::hear(fabric::Descriptor& socket) {
  Greeting greeting{};
  std::array<fabric::Descriptor, fabric::kAttachments> files;
  const ssize_t length =
      fabric::receive_message(socket.get(), std::as_writable_bytes(std::span(&greeting, 1)), files);
  if (length < 0) {
    return;
  }
  PeerLink::Incoming incoming{std::move(socket), std::move(files[0]), std::move(files[1])};
  try {
    if (length > 0) {
      check_greeting(greeting, length, membership_.self());
      incoming.doorbell = greeting.doorbell;
      if (greeting.pid == fabric::peer_pid(incoming.socket.get()) &&
          greeting.pointer_size == sizeof(void*)) {
        incoming.pid = greeting.pid;
      }
      answer(greeting, incoming);
    }
  } catch (const std::exception& error) {
    debug(error.what());
  }
  if (incoming.socket) {
    sleeper_.forget(incoming.socket.get());
  }
}

void PeerTable::answer(const Greeting& greeting, PeerLink::Incoming& incoming) {
  Line* known = find_line(greeting.from);
  if (known != nullptr && known->peer->is_attached()) {
    // A peer greets twice only if it has dropped the first link.
    close_line(*known);
    known = nullptr;
  }
  Line& line = known != nullptr ? *known : open_line(greeting.from, true);
  try {
    // The program may answer the first frame and exit at once. A failure is met again below.
    if (known == nullptr && greeting.is_reply == 0) {
      greet(line);
    }
  } catch (const std::system_error& error) {
    debug(error.what());
  }
  try {
    line.peer->attach(incoming, bulk_size_between(membership_.self(), greeting.from), may_access_);
  } catch (const std::system_error&) {
    close_line(line);
    throw;
  }
  if (known == nullptr && greeting.is_reply != 0) {
    // Its link is gone. Were replies answered, two sides could replace each other's for ever.
    close_line(line);
  } else if (known == nullptr && line.state == Line::State::kDialling) {
    dial(line);
  }
}

}  // namespace ndv::shm
