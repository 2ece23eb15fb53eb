// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/manager.hpp"

#include <sys/timerfd.h>

#include <bit>

#include "embedded/host/support.hpp"
#include "embedded/uverbs/refusal.hpp"
#include "fabric/roster.hpp"

namespace ndv::cm {
namespace {

using uverbs::require;

constexpr uint8_t kAckDelay = 15;  // as the device reports it

// Nothing here has a destructor, so connections go on while the process exits.
struct SharedManager {
  std::mutex mutex;
  unsigned shares = 0;
  Manager* manager = nullptr;
} shared_manager;

ndv_path path_of(const Route& route, uint8_t traffic_class) {
  ndv_path path{};
  std::ranges::copy(route.local, path.sgid);
  std::ranges::copy(route.remote, path.dgid);
  path.hop_limit = kHopLimit;
  path.traffic_class = traffic_class;
  return path;
}

}  // namespace

Manager::Share::Share(uverbs::ShareDevice share_device) {
  const std::lock_guard lock(shared_manager.mutex);
  if (shared_manager.shares == 0) {
    shared_manager.manager = new Manager(share_device());
  }
  ++shared_manager.shares;
  manager_ = shared_manager.manager;
}

Manager::Share::~Share() {
  const std::lock_guard lock(shared_manager.mutex);
  if (--shared_manager.shares == 0) {
    delete manager_;
  }
}

void Manager::before_fork() {
  shared_manager.mutex.lock();
}

void Manager::after_fork_in_parent() {
  shared_manager.mutex.unlock();
}

void Manager::after_fork_in_child() {
  shared_manager.shares = 0;
  shared_manager.mutex.unlock();
}

// A kernel says goodbye for a process that exits.
Manager::Manager(uverbs::DeviceShare device)
    : device_(std::move(device)),
      ports_(device_->membership().directory(), member_index()),
      mailbox_(device_->membership(), device_->peer_watch(), device_->lanes()),
      exchange_(*this, {member_index(), device_->membership().self().id, kAckDelay, host::now()}),
      alarm_(fabric::check(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer")) {
  const auto locked = [this](auto task) {
    return [this, task] {
      const std::lock_guard guard(*this);
      task();
    };
  };
  mail_duty_.emplace(device_->control_thread(), mailbox_.fd(),
                     locked([this] { mailbox_.serve(*this); }),
                     locked([this] { exchange_.abandon_all(); }));
  alarm_duty_.emplace(device_->control_thread(), alarm_.get(), locked([this] {
                        // Setting the alarm again makes it unreadable.
                        alarm_time_ = Clock::time_point::min();
                        exchange_.run_timers();
                      }));
  device_->add_user(*this);
  if (wire() != nullptr) {
    wire()->set_mad_handler(
        [this](const ndv_path& path, udp::Mad mad) { receive_from_wire(path, mad); });
  }
}

Manager::~Manager() {
  if (wire() != nullptr) {
    wire()->set_mad_handler({});
  }
  device_->remove_user(*this);
  mail_duty_.reset();
  alarm_duty_.reset();
  try {
    mailbox_.close(*this);
  } catch (const std::exception& error) {
    host::report_failure(error);
  }
}

void Manager::unlock() {
  if (const auto deadline = exchange_.next_deadline(); deadline != alarm_time_) {
    const auto time =
        std::chrono::nanoseconds(deadline.value_or(Clock::time_point()).time_since_epoch());
    itimerspec setting{};
    setting.it_value.tv_sec = std::chrono::duration_cast<std::chrono::seconds>(time).count();
    setting.it_value.tv_nsec = (time % std::chrono::seconds(1)).count();
    ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
    alarm_time_ = deadline;
  }
  mutex_.unlock();
}

// Numbers are used in rotation, by ids and by multicast groups.
uint32_t Manager::new_number() {
  do {
    last_number_ = last_number_ % INT32_MAX + 1;
  } while (ids_.contains(last_number_));
  return last_number_;
}

Id& Manager::create_id(Channel& channel, uint16_t port_space, uint8_t qp_type) {
  const uint32_t number = new_number();
  return ids_.try_emplace(number, *this, number, channel, port_space, qp_type).first->second;
}

Id& Manager::find_id(uint32_t number, const Channel& channel) {
  const auto found = ids_.find(number);
  require(found != ids_.end() && found->second.is_known(), ENOENT, "no such id");
  require(&found->second.channel() == &channel, EINVAL, "the id belongs to another descriptor");
  return found->second;
}

Id* Manager::owner_of_group(uint32_t number, const Channel& channel) {
  for (auto& [unused, id] : ids_) {
    if (&id.channel() == &channel && id.has_group(number)) {
      return &id;
    }
  }
  return nullptr;
}

// The requests that the program has yet to hear of go with their listener.
uint32_t Manager::destroy_id(Id& id) {
  for (const Event& event : id.withdraw_events()) {
    if (event.newcomer != nullptr) {
      ids_.erase(event.newcomer->number());
    }
  }
  const uint32_t reported = id.events_reported();
  ids_.erase(id.number());
  return reported;
}

void Manager::destroy_ids_of(const Channel& channel) {
  std::erase_if(ids_, [&](const auto& entry) { return &entry.second.channel() == &channel; });
}

Clock::duration Manager::wait_for_listener() const {
  return std::chrono::milliseconds(device_->observer() != nullptr ? 0 : 200);
}

uint8_t Manager::max_mtu() const {
  return std::countr_zero(device_->active_mtu() / 128);
}

bool Manager::is_on_wire(const Address& address) const {
  return wire() != nullptr && address.family != AF_IB && !device_->gids()->is_local(address.gid);
}

bool Manager::is_cut_off(const Address& destination) {
  const auto port = rails_.named_by(destination);
  const host::Lane* lane = port ? device_->lanes().to(port->node) : nullptr;
  return lane != nullptr && lane->is_cut();
}

// Where nobody listens, this process gets the request itself, and rejects it for the other node.
PeerId Manager::peer_for(const Message& request) {
  const auto header = read_ip_header(request);
  const auto listener =
      header ? ports_.index_of_other_listener(header->port_space, header->destination)
             : std::nullopt;
  require(mailbox_.is_in_place(), ENETDOWN, "the fabric's directory has been emptied or deleted");
  if (!listener && header && is_cut_off(header->destination)) {
    return kNobody;
  }
  return mailbox_.peer_at(listener.value_or(member_index()));
}

// A header that the program wrote chooses the listener, but never where the packets go.
Route Manager::route_to(const Address& source, const Address& destination, const Message& request) {
  return {is_on_wire(destination) ? kWire : peer_for(request), source.gid, destination.gid};
}

Route Manager::reroute(const Route& route, const Message& request) {
  return {route.peer == kWire ? kWire : peer_for(request), route.local, route.remote, route.port};
}

void Manager::announce_listener(uint16_t port, bool listening) {
  if (wire() != nullptr) {
    wire()->attract_port(port, listening);
  }
}

bool Manager::is_open(const Route& route) const {
  return route.port ? rails_.works(*route.port) : rails_.first_working().has_value();
}

void Manager::send(const Route& route, uint8_t traffic_class, const Mad& mad) {
  if (!is_open(route)) {
    return;
  }
  const ndv_path path = path_of(route, traffic_class);
  device_->capture_mad(path, mad);
  if (route.peer != kWire) {
    mailbox_.send(route, mad);
  } else if (wire() != nullptr) {
    wire()->send_mad(path, mad);
  }
}

// A process of the same fabric needs none, since it sees this one go.
void Manager::leave_farewell(const Connection& connection) noexcept {
  udp::Farewells* farewells = device_->farewells();
  if (farewells == nullptr || connection.route().peer != kWire) {
    return;
  }
  if (const auto farewell = connection.farewell()) {
    farewells->leave(connection.id(),
                     path_of(connection.route(), connection.terms().path.traffic_class),
                     encode(*farewell));
  } else {
    farewells->withdraw(connection.id());
  }
}

// Another machine may ask only for the IP address that it sent to. Within a fabric, a request for
// an IP address may also come between GIDs.
Exchange::Admission Manager::admit(Connection& connection, const Message& request) {
  const auto header = read_ip_header(request);
  const auto owner =
      header ? ports_.own_listener(header->port_space, header->destination) : std::nullopt;
  const Route& route = connection.route();
  if (!owner || (route.peer == kWire && (wire() == nullptr || header->destination.family == AF_IB ||
                                         header->destination.gid != route.local))) {
    return Exchange::Admission::kNoListener;
  }
  return ids_.at(*owner).admit(connection, request, *header);
}

// On a network, a disconnection cannot overtake the last acknowledgements. Here they go two ways.
void Manager::receive(const Route& route, Bytes mad) {
  if (const auto message = decode(mad); message && message->kind == Kind::kDreq) {
    device_->catch_up();
  }
  exchange_.receive(route, mad);
}

void Manager::lose_peer(PeerId peer) {
  device_->catch_up();
  exchange_.lose_peer(peer);
}

unsigned Manager::remove(unsigned device) {
  const std::lock_guard guard(*this);
  unsigned count = 0;
  for (auto& [number, id] : ids_) {
    count += id.lose_device(device) ? 1 : 0;
  }
  return count;
}

unsigned Manager::upset_connection(const fabric::control::Request& request) {
  const std::lock_guard guard(*this);
  for (auto& [number, id] : ids_) {
    if (fabric::control::resource_number(member_index(), number) == request.subject) {
      return id.upset(request.order) ? 1 : 0;
    }
  }
  return 0;
}

void Manager::receive_from_wire(const ndv_path& path, udp::Mad mad) noexcept {
  Letter letter{host::gid_at(path.sgid), host::gid_at(path.dgid), {}};
  std::ranges::copy(mad, letter.mad.begin());
  device_->capture_mad(path, mad);
  try {
    const std::lock_guard guard(*this);
    if (device_->gids()->is_local(letter.destination) && !pass_on(letter)) {
      exchange_.receive({kWire, letter.destination, letter.source}, mad);
    }
  } catch (const std::exception& error) {
    host::report_failure(error);
  }
}

// Returns whether another process of the fabric has taken the message as its own.
bool Manager::pass_on(const Letter& letter) {
  const fabric::Directory& directory = device_->membership().directory();
  const auto message = decode(letter.mad);
  if (!message) {
    return false;
  }
  std::optional<uint32_t> owner = message->remote_id >> udp::kMemberShift;
  if (message->is_request()) {
    const auto header = read_ip_header(*message);
    owner = header ? ports_.index_of_other_listener(header->port_space, header->destination)
                   : std::nullopt;
  } else if (message->kind == Kind::kRej && message->remote_id == 0) {
    // A requester that gives up early cannot say which process has its request.
    for (const uint32_t other : fabric::Roster(directory).member_indices()) {
      static_cast<void>(other != member_index() && mailbox_.hand_over(other, letter));
    }
    return false;
  }
  return owner && *owner != member_index() && mailbox_.hand_over(*owner, letter);
}

}  // namespace ndv::cm
