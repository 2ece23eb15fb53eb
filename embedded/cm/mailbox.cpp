// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/mailbox.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "fabric/socket.hpp"

namespace ndv::cm {
namespace {

// Bounds what a stopped peer can cost. Beyond it, letters are lost and the protocol repeats them.
constexpr size_t kMaxUnsent = 65536;
constexpr int kLettersPerTurn = 64;
constexpr PeerId kListener = kWire;  // no peer has this id

// Empty if nobody has the member index.
fabric::Descriptor connect_to_member(const fabric::Directory& directory, uint32_t index) {
  try {
    return fabric::connect_to(directory.socket_path(fabric::Service::kConnections, index));
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOENT && error.code().value() != ECONNREFUSED) {
      throw;
    }
    return {};
  }
}

// False if it is worth trying again. A peer that has gone is noticed by reading.
bool try_send(const fabric::Descriptor& socket, const Letter& letter) {
  return ::send(socket.get(), &letter, sizeof(letter), MSG_NOSIGNAL) >= 0 || errno != EAGAIN;
}

}  // namespace

bool hand_over(const fabric::Directory& directory, uint32_t index, const Letter& letter) {
  const fabric::Descriptor socket = connect_to_member(directory, index);
  return socket && try_send(socket, letter);
}

Mailbox::Mailbox(const fabric::Membership& membership)
    : directory_(membership.directory()),
      epoll_(fabric::check(::epoll_create1(EPOLL_CLOEXEC), "cannot make a mailbox")),
      listener_(membership.listen(fabric::Service::kConnections)) {
  watch(EPOLL_CTL_ADD, listener_.get(), kListener, EPOLLIN);
}

void Mailbox::serve(Recipient& recipient) {
  std::array<epoll_event, 16> events{};
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  bool visitor = false;
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const PeerId id = event.data.u64;
    if (id == kListener) {
      visitor = true;
      continue;
    }
    Correspondent& peer = peers_.at(id);
    if ((event.events & EPOLLOUT) != 0) {
      flush(id, peer);
    }
    if (!collect(id, peer, recipient)) {
      remove_peer(id);
      recipient.lose_peer(id);
    }
  }
  // Last, since it fails for as long as the process has no descriptor to spare.
  if (auto socket = visitor ? fabric::accept_from(listener_.get()) : fabric::Descriptor()) {
    add_peer(std::move(socket));
  }
}

std::optional<PeerId> Mailbox::peer_at(uint32_t index) {
  const auto known = by_index_.find(index);
  if (known != by_index_.end() && !fabric::has_hung_up(peers_.at(known->second).socket.get())) {
    return known->second;
  }
  fabric::Descriptor socket = connect_to_member(directory_, index);
  if (!socket) {
    return std::nullopt;
  }
  const PeerId id = add_peer(std::move(socket));
  by_index_[index] = id;
  return id;
}

void Mailbox::send(const Route& route, const Mad& mad) {
  const auto found = peers_.find(route.peer);
  if (found == peers_.end()) {
    return;
  }
  Correspondent& peer = found->second;
  const Letter letter{route.local, route.remote, 0, mad};
  if (peer.unsent.empty()) {
    if (try_send(peer.socket, letter)) {
      return;
    }
    watch(EPOLL_CTL_MOD, peer.socket.get(), route.peer, EPOLLIN | EPOLLOUT);
  }
  if (peer.unsent.size() < kMaxUnsent) {
    peer.unsent.push_back(letter);
  }
}

PeerId Mailbox::add_peer(fabric::Descriptor socket) {
  const PeerId id = ++last_peer_;
  watch(EPOLL_CTL_ADD, socket.get(), id, EPOLLIN);
  peers_[id].socket = std::move(socket);
  return id;
}

void Mailbox::watch(int operation, int fd, PeerId id, uint32_t events) const {
  epoll_event event{events, {.u64 = id}};
  fabric::check(::epoll_ctl(epoll_.get(), operation, fd, &event), "cannot watch a socket");
}

void Mailbox::flush(PeerId id, Correspondent& peer) {
  while (!peer.unsent.empty() && try_send(peer.socket, peer.unsent.front())) {
    peer.unsent.pop_front();
  }
  if (peer.unsent.empty()) {
    watch(EPOLL_CTL_MOD, peer.socket.get(), id, EPOLLIN);
  }
}

// False once the peer has gone and nothing is left to read.
bool Mailbox::collect(PeerId id, const Correspondent& peer, Recipient& recipient) {
  for (int i = 0; i < kLettersPerTurn; ++i) {
    Letter letter{};
    const ssize_t size = ::recv(peer.socket.get(), &letter, sizeof(letter), MSG_TRUNC);
    if (size == sizeof(letter)) {
      const PeerId origin = letter.from_wire != 0 ? kWire : id;
      recipient.receive({origin, letter.destination, letter.source}, letter.mad);
    } else if (size <= 0) {
      // A reset is reported ahead of the letters that were sent before it.
      return size < 0 && (errno == EAGAIN || errno == ECONNRESET);
    }
  }
  return true;
}

// Closing is not enough to end the watch while a child that has just been forked has a copy.
void Mailbox::remove_peer(PeerId id) {
  watch(EPOLL_CTL_DEL, peers_.at(id).socket.get(), id, 0);
  peers_.erase(id);
  std::erase_if(by_index_, [id](const auto& entry) { return entry.second == id; });
}

}  // namespace ndv::cm
