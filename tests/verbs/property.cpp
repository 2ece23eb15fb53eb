// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Random sequences of verbs, played on the device and on the model. NDV_TEST_SEED and
// NDV_TEST_ROUNDS choose the sequence and its length.
#include <cstdlib>
#include <random>

#include "tests/verbs/fixture/model.hpp"
#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t played_memory = 1 << 18;
constexpr uint32_t longest_batch = 12;

uint64_t setting(const char* name, uint64_t fallback) {
  const char* text = getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

class Dice {
 public:
  explicit Dice(uint64_t seed) : generator_(seed) {}

  uint32_t below(uint64_t bound) { return generator_() % bound; }
  bool one_in(uint32_t odds) { return below(odds) == 0; }
  // Small lengths are as likely as large ones.
  uint32_t length(uint32_t most) { return below(std::min(most, 1U << below(18)) + 1); }

  Buffer range_in(const Buffer& buffer, uint32_t size) {
    return buffer.slice(below(buffer.length - size + 1), size);
  }

  // Up to four ranges, in any order, that do not overlap and together are `size` long.
  Buffers list_in(const Buffer& buffer, uint32_t size) {
    Buffer rest = range_in(buffer, size);
    Buffers list;
    for (uint32_t cuts = below(4); cuts > 0 && rest.length > 1; --cuts) {
      list.push_back(rest.first(1 + below(rest.length - 1)));
      rest = rest.from(list.back().length);
    }
    if (rest.length > 0) {
      list.insert(list.begin() + below(list.size() + 1), rest);
    }
    return list;
  }

 private:
  std::mt19937_64 generator_;
};

// One side of the game. Every verb goes to the device and to the model alike.
struct Player {
  Player(Endpoint& own, bool reliable)
      : endpoint(own), memory(own.host->random(played_memory)), model(memory, reliable) {
    model.grant(memory, full_access);
  }

  Endpoint& endpoint;
  Buffer memory;
  Model model;
  // Part of the memory under a key of its own: a region, or a window.
  Buffer part = memory;
  ibv_mw* window = nullptr;
};

class Game {
 public:
  Game(Endpoint& a, Endpoint& b, uint64_t seed, bool with_faults)
      : reliable_(a.options.type == IBV_QPT_RC),
        with_faults_(with_faults),
        dice_(seed),
        players_{{a, reliable_}, {b, reliable_}} {}

  void play_round() {
    const uint32_t turn = dice_.below(2);
    Player& requester = players_[turn];
    Player& responder = players_[1 - turn];
    if (dice_.one_in(4)) {
      renew_part(responder);
    }
    play_batch(requester, responder);
    compare();
    if (requester.model.failed() || dice_.one_in(40)) {
      reconnect();
    }
  }

 private:
  bool fault() { return with_faults_ && dice_.one_in(60); }

  void renew_part(Player& player) {
    Host& host = *player.endpoint.host;
    if (player.part.rkey != player.memory.rkey) {
      player.model.revoke(player.part.rkey);
    }
    if (player.part.mr != player.memory.mr) {
      REQUIRE(host.destroy(player.part.mr) == 0);
    }
    const Buffer range = dice_.range_in(player.memory, 64 + dice_.below(played_memory / 2));
    const unsigned access = remote_access & ~(fault() || fault() ? 2U << dice_.below(3) : 0);
    if (dice_.one_in(2)) {
      player.part = host.registered(range, access | IBV_ACCESS_LOCAL_WRITE);
    } else {
      player.window = player.window != nullptr ? player.window : host.create_window(IBV_MW_TYPE_1);
      player.part = player.endpoint.post_bind(player.window, range, access);
      REQUIRE(player.endpoint.sent() == done());
    }
    player.model.grant(player.part, access);
  }

  // The verbs leave open what a request sees of memory that an earlier one is still to fill. So in
  // one batch, one half of the requester's memory is only read, and the other only written; and a
  // fence keeps a change to the responder's memory behind the reads before it.
  void play_batch(Player& requester, Player& responder) {
    const uint32_t count = dice_.below(longest_batch);
    while (responder.model.receives_posted() <= count) {
      const Buffers sink = dice_.list_in(responder.memory, dice_.length(played_memory / 2));
      responder.endpoint.receive(sink, ++last_id_);
      responder.model.post_receive(last_id_, sink);
    }
    const uint32_t half = played_memory / 2;
    source_ = requester.memory.slice(dice_.one_in(2) ? 0 : half, half);
    sink_ = requester.memory.slice(source_.addr == requester.memory.addr ? half : 0, half);
    bool reading = false;
    for (uint32_t i = 0; i <= count; ++i) {
      // The receive of the last request shows that the responder has seen them all.
      Request request = i < count ? random_request(responder) : wr::send({});
      request = request.id(++last_id_);
      request = i < count && dice_.one_in(2) ? request.unsignalled() : request;
      const bool is_read = request.wr.opcode == IBV_WR_RDMA_READ;
      request = reading && !is_read ? request.with(IBV_SEND_FENCE) : request;
      reading = is_read;
      requester.endpoint.post(request);
      requester.model.post_send(request, responder.model);
    }
  }

  Buffer random_target(const Player& responder, uint32_t most) {
    const Buffer& region = dice_.one_in(2) ? responder.memory : responder.part;
    const Buffer target = dice_.range_in(region, dice_.length(std::min(most, region.length)));
    if (fault()) {
      return target.with_wrong_key();
    }
    return fault() ? region.slice(region.length - target.length + 1, target.length) : target;
  }

  Request random_request(const Player& responder) {
    switch (dice_.below(reliable_ ? 7 : 4)) {
      case 0:
      case 1: {
        const uint32_t room = responder.model.room_of_next_receive();
        const bool too_long = reliable_ && room < source_.length && fault();
        return decorated(wr::send(random_source(too_long ? room + 1 : dice_.length(room))));
      }
      case 2:
      case 3: {
        const Buffer target = random_target(responder, source_.length);
        return decorated(wr::write(random_source(target.length), target));
      }
      case 4:
      case 5: {
        const Buffer target = random_target(responder, sink_.length);
        return wr::read(dice_.list_in(sink_, target.length), target);
      }
      default:
        return random_atomic(responder);
    }
  }

  Buffers random_source(uint32_t length) {
    Buffers source = dice_.list_in(source_, length);
    if (reliable_ && !source.empty() && fault()) {
      source.back() = source.back().with_wrong_key();
    }
    return source;
  }

  Request decorated(Request request) {
    uint32_t length = 0;
    for (const ibv_sge& sge : request.sges.entries) {
      length += sge.length;
    }
    if (length <= Options{}.max_inline && dice_.one_in(2)) {
      request = request.with(IBV_SEND_INLINE);
    }
    return dice_.one_in(3) ? request.immediate(dice_.below(UINT32_MAX)) : request;
  }

  Request random_atomic(const Player& responder) {
    const Buffer& region = dice_.one_in(2) ? responder.memory : responder.part;
    const Buffer near = dice_.range_in(region, 16);
    const Buffer word = near.slice(static_cast<int64_t>(-near.addr % 8), 8);
    const Buffer sink = dice_.range_in(sink_, 8);
    return dice_.one_in(2)
               ? wr::fetch_add(sink, word, dice_.below(UINT32_MAX))
               : wr::compare_swap(sink, word, responder.model.word_at(word) + dice_.below(2),
                                  last_id_);
  }

  void compare() {
    for (Player& player : players_) {
      for (auto& sends = player.model.sends_completed; !sends.empty(); sends.pop_front()) {
        REQUIRE(Prediction{player.endpoint.sent()} == sends.front());
      }
      for (auto& receives = player.model.receives_completed; !receives.empty();
           receives.pop_front()) {
        REQUIRE(Prediction{player.endpoint.received()} == receives.front());
      }
    }
    for (Player& player : players_) {
      REQUIRE(player.model.first_difference() == -1);
    }
  }

  void reconnect() {
    for (Player& player : players_) {
      player.endpoint.move(IBV_QPS_ERR);
      player.model.fail();
    }
    compare();
    for (Player& player : players_) {
      player.model.reset();
    }
    rejoin(players_[0].endpoint, players_[1].endpoint);
  }

  bool reliable_;
  bool with_faults_;
  Dice dice_;
  Player players_[2];
  Buffer source_;
  Buffer sink_;
  uint64_t last_id_ = 0;
};

struct Playing : Pair {
  void play(bool with_faults) {
    const uint64_t seed = setting("NDV_TEST_SEED", 1);
    const uint64_t rounds = setting("NDV_TEST_ROUNDS", 150);
    connect({.type = each_connected_transport()});
    Game game{a, b, seed, with_faults};
    for (uint64_t round = 0; round < rounds; ++round) {
      CAPTURE(seed, round);
      game.play_round();
    }
    CHECK((a.sends_nothing() && b.sends_nothing() && a.receives_nothing() && b.receives_nothing()));
  }
};

TEST_CASE_METHOD(Playing, "Random correct verbs agree with the model", "[model]") {
  play(false);
}

TEST_CASE_METHOD(Playing, "Random verbs with faults agree with the model", "[model]") {
  SKIP_ON_RXE("reports several faults differently");
  play(true);
}

}  // namespace
}  // namespace ndv::test
