// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/engine/traffic.hpp"

#include <cstring>
#include <deque>
#include <random>

namespace ndv::sim {
namespace {

// Each request in flight has a slot of its own in each of these parts of a region.
constexpr std::uint32_t kSlot = 2048;
constexpr std::uint32_t kPart = kSlot * Endpoint::kDepth;
constexpr std::uint32_t kLocal = 0;
constexpr std::uint32_t kReceived = kPart;
constexpr std::uint32_t kWritten = 2 * kPart;
constexpr std::uint32_t kReadable = 3 * kPart;
constexpr std::uint32_t kCounter = 4 * kPart;

// One direction of the traffic, with what it expects of each request.
class Stream {
 public:
  Stream(Endpoint& from, Endpoint& to, std::mt19937_64& random)
      : from_(from), to_(to), random_(random) {
    to_.fill(kReadable, kPart, to_.qpn());
  }

  std::uint64_t completed() const { return completed_; }
  bool is_settled() const { return outstanding_.empty() && arriving_.empty(); }
  bool counter_agrees() const { return std::memcmp(&to_.memory[kCounter], &counter_, 8) == 0; }

  void post_up_to(std::uint64_t total) {
    // Receives come late now and then, so that there are RNR NAKs too.
    while (receives_ - received_ < Endpoint::kDepth && random_() % 8 != 0) {
      to_.post_recv(kReceived + slot(receives_++), kSlot);
    }
    while (posted_ < total && outstanding_.size() + arriving_.size() < Endpoint::kDepth) {
      post(next_request());
    }
  }

  // These return what is wrong, or nothing.
  const char* check_send(const Completion& completion) {
    if (outstanding_.empty()) {
      return "a completion too many";
    }
    const Expected expected = std::move(outstanding_.front());
    outstanding_.pop_front();
    const Request& request = expected.request;
    if (completion.syndrome != 0 || completion.opcode != request.opcode ||
        completion.index != static_cast<std::uint16_t>(completed_++)) {
      return "a request has failed, or is out of order";
    }
    if (request.opcode == NDV_WQE_SEND || request.opcode == NDV_WQE_SEND_IMM) {
      return nullptr;
    }
    const bool wrote = request.opcode == NDV_WQE_WRITE || request.opcode == NDV_WQE_WRITE_IMM;
    const Bytes found = wrote ? to_.slice(request.remote, request.length)
                              : from_.slice(request.local, request.length);
    return found == expected.bytes ? nullptr : "a one-sided operation has moved wrong bytes";
  }

  const char* check_recv(const Completion& completion) {
    if (arriving_.empty()) {
      return "a receive too many";
    }
    const Expected expected = std::move(arriving_.front());
    arriving_.pop_front();
    const Request& request = expected.request;
    const std::uint32_t at = kReceived + slot(received_);
    if (completion.syndrome != 0 || completion.length != request.length ||
        completion.index != static_cast<std::uint16_t>(received_++) ||
        (request.opcode != NDV_WQE_SEND && completion.imm != request.imm)) {
      return "a receive has failed, or is out of order";
    }
    return request.opcode == NDV_WQE_WRITE_IMM || to_.slice(at, request.length) == expected.bytes
               ? nullptr
               : "a receive holds wrong bytes";
  }

 private:
  struct Expected {
    Request request;
    Bytes bytes;
  };

  static std::uint32_t slot(std::uint64_t count) {
    return static_cast<std::uint32_t>(count % Endpoint::kDepth) * kSlot;
  }

  Request next_request() {
    constexpr std::array kOpcodes{NDV_WQE_SEND,        NDV_WQE_SEND_IMM, NDV_WQE_WRITE,
                                  NDV_WQE_WRITE_IMM,   NDV_WQE_READ,     NDV_WQE_FETCH_ADD,
                                  NDV_WQE_COMPARE_SWAP};
    Request request;
    request.opcode = kOpcodes[random_() % kOpcodes.size()];
    request.length = static_cast<std::uint32_t>(random_() % (random_() % 8 == 0 ? kSlot : 300));
    request.local = kLocal + slot(posted_);
    request.remote = (request.opcode == NDV_WQE_READ ? kReadable : kWritten) + slot(posted_);
    request.imm = static_cast<std::uint32_t>(posted_);
    return request;
  }

  // Returns the value that the atomic must find.
  Bytes plan_atomic(Request& request) {
    Bytes original(sizeof(counter_));
    std::memcpy(original.data(), &counter_, sizeof(counter_));
    request.length = sizeof(counter_);
    request.remote = kCounter;
    request.operand = random_();
    request.compare = counter_ + random_() % 2;
    if (request.opcode == NDV_WQE_FETCH_ADD) {
      counter_ += request.operand;
    } else if (request.compare == counter_) {
      counter_ = request.operand;
    }
    return original;
  }

  void post(Request request) {
    Bytes bytes;
    if (request.opcode == NDV_WQE_READ) {
      bytes = to_.slice(request.remote, request.length);
    } else if (request.opcode > NDV_WQE_READ) {
      bytes = plan_atomic(request);
    } else {
      from_.fill(request.local, request.length, request.imm);
      bytes = from_.slice(request.local, request.length);
      if (request.opcode != NDV_WQE_WRITE) {
        arriving_.push_back({request, bytes});
      }
    }
    outstanding_.push_back({request, std::move(bytes)});
    posted_++;
    from_.post(request);
  }

  Endpoint& from_;
  Endpoint& to_;
  std::mt19937_64& random_;
  std::deque<Expected> outstanding_;
  std::deque<Expected> arriving_;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t receives_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t counter_ = 0;
};

const char* check_completions(Endpoint& endpoint, Stream& outgoing, Stream& incoming) {
  while (const auto completion = endpoint.poll()) {
    if (const char* fault = completion->is_send ? outgoing.check_send(*completion)
                                                : incoming.check_recv(*completion)) {
      return fault;
    }
  }
  return nullptr;
}

Network::Fate unreliable(std::uint64_t seed) {
  return [random = std::mt19937_64(seed)](const Packet&) mutable -> std::vector<std::uint64_t> {
    const std::uint64_t percent = random() % 100;
    const std::uint64_t late = kLatency + random() % (10 * kLatency);
    if (percent < 5) {
      return {};
    }
    if (percent < 7) {
      return {kLatency, late};
    }
    return {percent < 9 ? late : kLatency};
  };
}

}  // namespace

TrafficResult run_lossy_traffic(Connection& connection, std::uint64_t operations,
                                std::uint64_t seed) {
  std::mt19937_64 random(seed);
  connection.network.fate = unreliable(random());
  Stream out(connection.requester, connection.responder, random);
  Stream back(connection.responder, connection.requester, random);

  const char* fault = nullptr;
  while (fault == nullptr) {
    out.post_up_to(operations / 2);
    back.post_up_to(operations - operations / 2);
    if (!connection.network.step()) {
      break;
    }
    fault = check_completions(connection.requester, out, back);
    if (fault == nullptr) {
      fault = check_completions(connection.responder, back, out);
    }
  }
  if (fault == nullptr && !(out.is_settled() && back.is_settled())) {
    fault = "a request or a receive never completes";
  }
  if (fault == nullptr && !(out.counter_agrees() && back.counter_agrees())) {
    fault = "the atomics do not add up";
  }
  return {out.completed() + back.completed(), fault != nullptr ? fault : ""};
}

}  // namespace ndv::sim
