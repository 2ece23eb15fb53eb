// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/verbs/game.hpp"

#include <cstdlib>

#include "tests/support/catch.hpp"
#include "tests/verbs/fixture/player.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t half_memory = Player::memory_size / 2;
constexpr uint32_t longest_batch = 12;

uint64_t setting(const char* name, uint64_t fallback) {
  const char* text = getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

// Draws the requests and receives of one batch.
//
// The verbs leave open what a request sees of memory that an earlier one is still to fill. So one
// half of the requester's memory is only read, and the other only written.
class Dealer {
 public:
  Dealer(Dice& dice, const Rules& rules, const Player& requester, const Player& responder)
      : dice_(dice), rules_(rules), requester_(requester), responder_(responder) {
    const uint32_t offset = dice_.below(2) * half_memory;
    source_ = requester.memory.slice(offset, half_memory);
    sink_ = requester.memory.slice(half_memory - offset, half_memory);
    // Nothing slows UC down, so its batch has to fit the receiver's socket.
    budget_ = rules.transport == IBV_QPT_RC ? UINT32_MAX : 24 * requester.model.mtu() + (32 << 10);
  }

  // The part may have gone by the time that a message comes, so its key is a fault here.
  Buffers receive() {
    const Buffer& region =
        responder_.part_is_region() && fault(8) ? responder_.part : responder_.memory;
    return spoiled(dice_.list_in(region, dice_.length(std::min(half_memory, region.length))), 12);
  }

  Request request() {
    const Request drawn = draw();
    budget_ -= std::min(budget_, drawn.sges.length());
    return dice_.one_in(2) ? drawn.unsignalled() : drawn;
  }

 private:
  bool fault(uint32_t odds = 80) { return rules_.with_faults && dice_.one_in(odds); }

  uint32_t longest() {
    const uint32_t own = requester_.model.mtu();
    const uint32_t other = responder_.model.mtu();
    return std::min(budget_, own == other || fault(2) ? half_memory : std::min(own, other));
  }

  Request draw() {
    if (responder_.model.receives_posted() == 0 && dice_.one_in(2)) {
      const Buffer target = dice_.range_in(responder_.memory, dice_.below(longest() + 1));
      return wr::write(local(source_, target.length), target).immediate(0);
    }
    switch (dice_.below(rules_.transport == IBV_QPT_RC ? 7 : 4)) {
      case 0:
      case 1:
        return decorated(wr::send(local(source_, send_length())));
      case 2:
      case 3: {
        const Buffer target = remote();
        return decorated(wr::write(local(source_, target.length), target));
      }
      case 4:
      case 5: {
        const Buffer target = remote();
        return wr::read(local(sink_, target.length), target);
      }
      default:
        return atomic();
    }
  }

  uint32_t send_length() {
    const uint32_t room = responder_.model.room_of_next_receive();
    const uint32_t excess = fault(16) ? 1 + dice_.length(half_memory) : 0;
    const uint32_t length = excess > 0 || dice_.one_in(3) ? room + excess : dice_.length(room);
    return std::min(length, longest());
  }

  const Buffer& remote_region() {
    if (fault(40)) {
      return responder_.former_part;
    }
    return dice_.one_in(2) ? responder_.memory : responder_.part;
  }

  Buffer remote() {
    const Buffer& region = remote_region();
    const Buffer target = dice_.range_in(region, dice_.length(std::min(longest(), region.length)));
    if (fault()) {
      return target.with_wrong_key();
    }
    return fault() ? region.slice(region.length - target.length + 1, target.length) : target;
  }

  // An element that lies in a part may go by that part's key.
  Buffers local(const Buffer& half, uint32_t length) {
    const Buffer& part = fault(20) ? requester_.former_part : requester_.part;
    Buffers list = dice_.list_in(half, length);
    for (Buffer& element : list) {
      if (part.mr != half.mr && element.addr >= part.addr &&
          element.addr + element.length <= part.addr + part.length) {
        element = element.with_key(part.lkey);
      }
    }
    return spoiled(list, 80);
  }

  Buffers spoiled(Buffers list, uint32_t odds) {
    if (!list.empty() && fault(odds)) {
      list.back() = list.back().with_wrong_key();
    }
    return list;
  }

  Request decorated(Request request) {
    if (request.sges.length() <= Options{}.max_inline && dice_.one_in(2)) {
      request = request.with(IBV_SEND_INLINE);
    }
    return dice_.one_in(3) ? request.immediate(dice_.below(UINT32_MAX)) : request;
  }

  Request atomic() {
    const Buffer near = dice_.range_in(remote_region(), 16);
    const Buffer word = near.slice(static_cast<int64_t>(-near.addr % 8), 8);
    const Buffer sink = spoiled({dice_.range_in(sink_, 8)}, 20).front();
    const uint32_t operand = dice_.below(UINT32_MAX);
    if (device().newer_operations & with_atomic_write && dice_.one_in(3)) {
      return wr::atomic_write(word, operand);
    }
    // Only the whole memory's key allows a flush.
    if (device().flush_access() != 0 && dice_.one_in(3)) {
      const Buffer range = fault(8) ? word : word.with_key(responder_.memory.rkey);
      return wr::flush(range, wr::global | (dice_.one_in(2) ? uint64_t{wr::whole_region} : 0));
    }
    return dice_.one_in(2)
               ? wr::fetch_add(sink, word, operand)
               : wr::compare_swap(sink, word, responder_.model.word_at(word) + dice_.below(2),
                                  operand);
  }

  Dice& dice_;
  const Rules& rules_;
  const Player& requester_;
  const Player& responder_;
  Buffer source_;
  Buffer sink_;
  uint32_t budget_;
};

void expect_sends(Player& player, std::optional<Completion> taken = {}) {
  for (auto& sends = player.model.sends_completed; !sends.empty(); sends.pop_front()) {
    REQUIRE(Prediction{taken ? *taken : player.endpoint.sent()} == sends.front());
    taken.reset();
  }
  REQUIRE(!taken);
}

void expect_receives(Player& player) {
  for (auto& receives = player.model.receives_completed; !receives.empty(); receives.pop_front()) {
    REQUIRE(Prediction{player.endpoint.received()} == receives.front());
  }
}

// Returns once `to` has seen all that `from` has sent.
void drain(const Player& from, const Player& to) {
  to.marker.receive({});
  REQUIRE(from.marker.perform(wr::send({})) == done());
  REQUIRE(to.marker.received() == done());
}

class Game {
 public:
  Game(Host& one, Host& other, const Rules& rules, uint64_t seed)
      : rules_(rules),
        dice_(seed),
        players_{{one, rules.transport, dice_}, {other, rules.transport, dice_}} {
    connect();
  }

  void play_round() {
    const uint32_t turn = dice_.below(2);
    Player& requester = players_[turn];
    Player& responder = players_[1 - turn];
    if (dice_.one_in(3)) {
      const std::optional<Stopped> stopped = stop_if(dice_.one_in(4), requester);
      change_access(responder);
    }
    const bool is_in_step = play_batch(requester, responder);
    compare(requester, responder, is_in_step);
    if (!is_in_step || dice_.one_in(15)) {
      disconnect();
      connect();
    }
  }

  void finish() {
    for (const Player& player : players_) {
      CHECK((player.endpoint.sends_nothing() && player.endpoint.receives_nothing()));
      CHECK(player.model.first_difference() == -1);
    }
  }

  Unaided unaided;

 private:
  bool fault(uint32_t odds) { return rules_.with_faults && dice_.one_in(odds); }

  // Only a player that has a process to itself can be stopped.
  std::optional<Stopped> stop_if(bool wanted, const Player& player) const {
    if (!wanted || player.host.is_local() || players_[0].host.peer() == players_[1].host.peer()) {
      return std::nullopt;
    }
    return std::optional<Stopped>{std::in_place, *player.host.peer()};
  }

  ibv_mtu random_mtu() {
    return std::min(static_cast<ibv_mtu>(IBV_MTU_256 + dice_.below(5)), device().port.active_mtu);
  }

  void connect() {
    const ibv_mtu usual = random_mtu();
    for (Player& player : players_) {
      const ibv_mtu mtu = dice_.one_in(6) ? random_mtu() : usual;
      player.prepare(mtu, psn_space - 1 - dice_.below(dice_.one_in(2) ? 100 : psn_space));
    }
    players_[0].connect(players_[1]);
    players_[1].connect(players_[0]);
    lacks_receives_ = fault(8);
  }

  // What is left of one connection must not reach the next.
  void disconnect() {
    for (Player& player : players_) {
      player.fail();
      expect_receives(player);
    }
    drain(players_[0], players_[1]);
    drain(players_[1], players_[0]);
  }

  unsigned random_rights(uint32_t odds) {
    return remote_access & ~(fault(odds) ? IBV_ACCESS_REMOTE_WRITE << dice_.below(3) : 0);
  }

  // UC loses a message that finds a page missing.
  unsigned random_paging() {
    const bool may = device().has_on_demand && rules_.transport == IBV_QPT_RC;
    return may && dice_.one_in(3) ? IBV_ACCESS_ON_DEMAND : 0;
  }

  void change_access(Player& player) {
    const Buffer range = dice_.range_in(player.memory, 64 + dice_.below(half_memory));
    switch (dice_.below(4)) {
      case 0:
        return player.register_part(range, random_rights(6) | random_paging());
      case 1:
        return player.reregister_part(range, random_rights(3) | random_paging());
      case 2:
        return player.bind_part(range, random_rights(6));
      default:
        return player.set_rights(random_rights(1));
    }
  }

  // Returns whether the last request took a receive, which shows that the responder has seen all.
  bool play_batch(Player& requester, Player& responder) {
    Dealer dealer{dice_, rules_, requester, responder};
    const uint32_t count = dice_.below(longest_batch);
    while (!lacks_receives_ && responder.model.receives_posted() <= count) {
      responder.receive(dealer.receive(), ++last_id_);
    }
    if (rules_.pace == Pace::drowsy) {
      doze();
    }
    const std::optional<Stopped> stopped =
        stop_if(dice_.one_in(6) && rules_.pace != Pace::lone, responder);
    bool reading = false;
    bool fetching = false;
    for (uint32_t i = 0; i < count; ++i) {
      // A fence keeps a change to the responder's memory behind the reads before it. It also keeps
      // from the responder whatever follows a response that the requester will refuse.
      const Request request = dealer.request();
      const bool is_read = request.wr.opcode == IBV_WR_RDMA_READ;
      const bool fenced = (reading && !is_read) || (fetching && requester.model.failed());
      post(requester, responder, fenced ? request.with(IBV_SEND_FENCE) : request);
      reading = is_read;
      fetching = is_read || request.is_newer() ||
                 request.wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
                 request.wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    }
    const bool fenced = reading || (fetching && requester.model.failed());
    post(requester, responder, wr::send({}).with(fenced ? IBV_SEND_FENCE : 0));
    return !requester.model.failed() && !responder.model.failed() && !lacks_receives_;
  }

  void post(Player& requester, Player& responder, const Request& unnumbered) {
    const Request request = unnumbered.id(++last_id_);
    requester.model.post_send(request, responder.model);
    if (rules_.pace != Pace::lone) {
      requester.endpoint.post(request);
    } else {
      expect_sends(requester, post_alone(requester, responder, request));
    }
  }

  // Returns the completion, if it came without the responder's help.
  std::optional<Completion> post_alone(Player& requester, const Player& responder,
                                       const Request& request) {
    const bool is_read = request.wr.opcode == IBV_WR_RDMA_READ;
    if (rules_.transport != IBV_QPT_RC || (!is_read && request.wr.opcode != IBV_WR_RDMA_WRITE)) {
      requester.endpoint.post(request);
      return std::nullopt;
    }
    doze();
    const std::optional<Stopped> stopped = stop_if(true, responder);
    requester.endpoint.post(request);
    const auto completion = requester.host.poll(requester.endpoint.send_cq);
    if (completion && *completion == done(last_id_) && request.sges.length() > 0) {
      ++(is_read ? unaided.reads : unaided.writes);
    }
    return completion;
  }

  void compare(Player& requester, Player& responder, bool is_in_step) {
    // The responder may go on for a while with a requester that takes none of its answers.
    if (const auto stopped = stop_if(dice_.one_in(10), requester)) {
      doze();
    }
    expect_sends(requester);
    if (!is_in_step) {
      drain(requester, responder);
    }
    for (Player* player : {&responder, &requester}) {
      const char* role = player == &requester ? "requester" : "responder";
      CAPTURE(role, requester.model.mtu(), responder.model.mtu());
      expect_receives(*player);
      REQUIRE(player->model.first_difference() == -1);
      const ibv_qp_attr attributes = player->endpoint.query();
      REQUIRE(attributes.qp_state == player->model.state());
      // A PSN is not defined once a message has broken off.
      if (is_in_step) {
        REQUIRE((player == &requester ? attributes.sq_psn : attributes.rq_psn) ==
                requester.model.psn());
      }
    }
  }

  Rules rules_;
  Dice dice_;
  Player players_[2];
  bool lacks_receives_ = false;
  uint64_t last_id_ = 0;
};

}  // namespace

Unaided play(Host& one, Host& other, const Rules& rules) {
  const uint64_t seed = setting("NDV_TEST_SEED", 1);
  const uint64_t rounds = setting("NDV_TEST_ROUNDS", 150);
  Game game{one, other, rules, seed};
  for (uint64_t round = 0; round < rounds; ++round) {
    CAPTURE(seed, round, rules.with_faults);
    game.play_round();
  }
  game.finish();
  return game.unaided;
}

}  // namespace ndv::test
