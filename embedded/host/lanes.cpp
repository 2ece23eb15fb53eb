// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/lanes.hpp"

#include "fabric/nodes.hpp"

namespace ndv::host {
namespace {

void add_to_count(uint64_t& count, u64 amount) {
  std::atomic_ref(count).fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace

// A queue that has built up under an earlier fault is forgotten.
void Lane::set(const fabric::LinkFault& out, const fabric::LinkFault& in, u64 names, u64 life,
               u32 epoch) {
  const std::lock_guard guard(lock_);
  if (out.serial != 0 &&
      std::atomic_ref(traffic_.busy_for).exchange(life + out.serial) != life + out.serial) {
    std::atomic_ref(traffic_.busy_until).store(0);
  }
  if (serial_in_.exchange(in.serial) != in.serial) {
    last_arrival_ = 0;
  }
  out_ = out;
  latency_in_ = in.latency_nanoseconds;
  names_ = names;
  epoch_ = epoch;
  is_cut_out_ = out.is_cut != 0;
  is_cut_in_ = in.is_cut != 0;
  has_fault_ = out.is_set() || in.is_set();
}

// Needs the lock.
Stream& Lane::stream_of(const ndv_frame_header& header) {
  Stream& stream = streams_.of(header);
  if (std::exchange(stream.epoch, epoch_) != epoch_) {
    stream.pace = {};
    stream.multicasts = 0;
  }
  return stream;
}

// Needs the lock. A multicast datagram passes over several lanes, in no particular order.
Dice Lane::roll(Stream& stream, const ndv_frame_header& header) {
  if (ndv_frame_is_multicast(&header)) {
    const bool is_new = std::exchange(stream.multicast_psn, header.psn) != header.psn;
    stream.multicasts += is_new || stream.multicasts == 0 ? 1 : 0;
    return {~(names_ + out_.seed), stream.multicasts};
  }
  if (const Sequence::Terms terms{header.dest_qpn, out_.serial}; !stream.carried.has(terms)) {
    stream.carried.begin(terms,
                         keys_.next(names_ + out_.seed, out_.serial, header.op >= NDV_FRAME_ACK));
  }
  const Dice dice = stream.carried.dice_for(header);
  stream.carried.pass(header);
  return dice;
}

bool Lane::is_queueing(u32 qpn) {
  const std::lock_guard guard(lock_);
  const Stream& stream = streams_.of(qpn, false);
  return out_.serial != 0 && stream.pace.is_queueing(now());
}

// An acknowledgement never waits, since it has to leave before its receive's completion shows.
bool Lane::admits(const ndv_frame_header& header) {
  const std::lock_guard guard(lock_);
  return header.op == NDV_FRAME_ACK || out_.serial == 0 || stream_of(header).pace.admits(now());
}

std::optional<Arrival> Lane::carry(const ndv_frame_header& header) {
  const std::lock_guard guard(lock_);
  Passage passage{};
  if (out_.serial != 0) {
    Stream& stream = stream_of(header);
    passage = pass_over(out_, std::atomic_ref(traffic_.busy_until), header, roll(stream, header),
                        stream.pace, now());
  }
  if (passage.is_lost) {
    count_loss();
    return std::nullopt;
  }
  count(header);
  return Arrival{passage.arrival, out_.serial,
                 static_cast<u32>((passage.arrival - passage.departure) / 1000)};
}

void Lane::count(const ndv_frame_header& header) {
  add_to_count(traffic_.frames, 1);
  add_to_count(traffic_.bytes, ndv_frame_payload_size(&header));
}

void Lane::count_loss() {
  add_to_count(traffic_.lost_frames, 1);
}

void Lane::expect_frame(const Arrival& arrival) {
  const std::lock_guard guard(lock_);
  if (arrival.serial == serial_in_) {
    last_arrival_ = std::max(last_arrival_, arrival.time);
  }
}

Arrival Lane::arrival_of_message() {
  const std::lock_guard guard(lock_);
  return {std::max(now() + latency_in_, last_arrival_), serial_in_, 0};
}

Lane* Lanes::to(unsigned node) {
  node %= fabric::kMaxNodes;
  if (node == membership_.self().node) {
    return nullptr;
  }
  const std::lock_guard guard(mutex_);
  if (!traffic_) {
    traffic_ = fabric::share_traffic(membership_.directory(), membership_.self().node);
  }
  const auto [entry, is_new] = lanes_.try_emplace(node, (*traffic_)[node], streams_);
  try {
    if (is_new) {
      update(node, entry->second);
    }
  } catch (const std::exception&) {
    lanes_.erase(entry);
    throw;
  }
  return &entry->second;
}

void Lanes::follow(const fabric::StandingFaults& faults, u64 life) {
  std::map<std::string, BothWays> own;
  for (const auto& [ends, fault] : faults.links) {
    if (ends.first == node_) {
      own[ends.second].out = fault;
    } else if (ends.second == node_) {
      own[ends.first].in = fault;
    }
  }
  const std::lock_guard guard(mutex_);
  faults_ = std::move(own);
  life_ = life;
  ++epoch_;
  for (auto& [node, lane] : lanes_) {
    update(node, lane);
  }
}

void Lanes::update(unsigned node, Lane& lane) {
  const std::string name = fabric::name_of_node(membership_.directory(), node);
  const auto found = faults_.find(name);
  const BothWays faults = found != faults_.end() ? found->second : BothWays();
  lane.set(faults.out, faults.in, hash_of_way(membership_, node), life_, epoch_);
}

}  // namespace ndv::host
