// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Shared-memory frames: two processes talk through rings, refer to their memory and offer halves of
// writes, and the input scribbles on all of that. Both are this process.
#include <unistd.h>

#include "embedded/shm/direct_access.hpp"
#include "tests/fuzz/party.hpp"
#include "tests/fuzz/targets.hpp"

namespace ndv::fuzz {
namespace {

using shm::kSmallBulk;

bool lies_in(const ndv_span& span, const void* start, std::size_t size) {
  const std::uint64_t offset = span.offset - reinterpret_cast<std::uintptr_t>(start);
  return offset <= size && span.length <= size - offset;
}

// One direction of a link.
class Lane : public ndv_link {
 public:
  explicit Lane(Party& sender) : ndv_link{}, sender_(sender) {
    static const ndv_link_ops kOps = [] {
      ndv_link_ops table{};
      table.send = [](ndv_link* link, const ndv_frame* frame, u64*) {
        return static_cast<Lane*>(link)->put(*frame);
      };
      table.fetch = [](ndv_link* link, const ndv_frame* frame, const ndv_payload* sink) {
        return static_cast<Lane*>(link)->placer_.fetch(*frame, *sink);
      };
      return table;
    }();
    ops = &kOps;
    max_payload = max_read = shm::kMaxFramePayload;
    const auto file = host::make_shared_file("ndverbs-fuzz", shm::ring_size(kSmallBulk));
    writer_ = shm::RingWriter(file, kSmallBulk);
    reader_.attach(file, kSmallBulk);
    sender.node.link = this;
  }

  void meet(const Lane& opposite) {
    sender_.publish(board_);
    placer_.start(getpid(), &opposite.board_.view(), opposite.writer_.layout(), writer_.layout());
  }

  void toggle_references() { refers_ = !refers_; }

  void offer(Input& input, Lane& opposite) {
    shm::Share& share = writer_.layout()->share;
    share = {shm::Share::kOffered, 0, reinterpret_cast<std::uintptr_t>(writer_.layout() + 1),
             ~u64{0}, sender_.some_write(input)};
    input.damage(bytes_of(share));
    opposite.placer_.assist(opposite.board_.view());
  }

  void deliver(std::uint32_t count, sim::Node& receiver) {
    for (shm::Arrival arrival; count != 0 && reader_.has_frame(); --count, ++taken_) {
      if (!reader_.take(arrival)) {
        return;
      }
      expect(lies_in(arrival.span, &arrival, sizeof(arrival)) ||
                 lies_in(arrival.span, reader_.layout() + 1, kSmallBulk),
             "a payload lies in the slot's copy or in the bulk area");
      const bool from_wire = (arrival.slot.flags & shm::kFromWire) != 0;
      ndv_receive(receiver.device, from_wire ? receiver.wire() : receiver.link, &arrival.frame);
      reader_.release();
    }
  }

  void scribble(Input& input) {
    shm::RingLayout& ring = *writer_.layout();
    const std::span<std::uint8_t> shared[] = {
        bytes_of(ring.slots[taken_ % shm::kSlots]),
        bytes_of(ring.slots[(taken_ + input.below(4)) % shm::kSlots]),
        {reinterpret_cast<std::uint8_t*>(&ring + 1), 4 * shm::kLineSize},
        bytes_of(ring.consumed)};
    input.overwrite(input.among(shared));
    writer_.refresh();
  }

 private:
  // The engine refers only to messages that are longer than any region here.
  ndv_link_verdict put(ndv_frame frame) {
    if (refers_ && frame.header.op == NDV_FRAME_SEND) {
      frame.header.flags |= NDV_FRAME_BY_REFERENCE;
      frame.header.key = sender_.open_key();
    }
    if (!writer_.has_room_for(frame)) {
      return NDV_LINK_FULL;
    }
    writer_.put(frame);
    return NDV_LINK_TAKEN;
  }

  Party& sender_;
  shm::ExportTable board_;
  shm::DirectAccess placer_;
  bool refers_ = false;
  shm::RingWriter writer_;
  shm::RingReader reader_;
  std::uint32_t taken_ = 0;
};

}  // namespace

void frames(Input& input) {
  sim::Network network;
  std::array parties{Party(network, sim::Node::Family::ipv4),
                     Party(network, sim::Node::Family::ipv4)};
  std::array lanes{Lane(parties[0]), Lane(parties[1])};
  const std::uint8_t path_mtu = 1 + input.below(5);
  parties[0].meet(parties[1], path_mtu);
  parties[1].meet(parties[0], path_mtu);
  lanes[0].meet(lanes[1]);
  lanes[1].meet(lanes[0]);

  while (!input.empty()) {
    const std::uint32_t choice = input.below(10);
    const std::uint32_t side = choice % 2;
    if (choice < 2) {
      parties[side].act(input);
    } else if (choice < 4) {
      lanes[side].scribble(input);
    } else if (choice < 8) {
      lanes[side].deliver(1 + input.below(4), parties[1 - side].node);
      parties[side].resume_qps();
    } else if (input.flag()) {
      lanes[side].toggle_references();
    } else {
      lanes[side].offer(input, lanes[1 - side]);
    }
  }
}

}  // namespace ndv::fuzz
