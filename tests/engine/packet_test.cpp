// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Packets as bytes: their layout, and what becomes of those that are wrong.
#include <algorithm>
#include <random>

#include "tests/engine/checks.hpp"

extern "C" {
#include "engine/roce/crc_fold.h"
#include "engine/roce/icrc.h"
}

namespace ndv::sim {
namespace {

constexpr std::uint8_t kOnly = NDV_FRAME_FIRST | NDV_FRAME_LAST | NDV_FRAME_WANTS_ACK;

// A valid first request of the connection, which would change the responder's memory.
ndv_frame_header write_header(const Connection& c, std::uint32_t length) {
  ndv_frame_header header{};
  header.op = NDV_FRAME_WRITE;
  header.flags = kOnly;
  header.transport = NDV_QPT_RC;
  header.dest_qpn = c.responder.qpn();
  header.psn = Settings{}.psn;
  header.length = header.total = length;
  header.key = c.responder.key();
  return header;
}

Packet write_packet(const Connection& c, std::uint32_t length = 10) {
  return c.here.encode(write_header(c, length), Bytes(length, 0xab), c.there);
}

void reseal(Packet& packet) {
  ndv_icrc_append(&packet.path, &packet.envelope, packet.bytes.data(),
                  static_cast<u32>(packet.bytes.size()));
}

bool crc_matches(const Packet& packet) {
  return ndv_icrc_matches(&packet.path, &packet.envelope, packet.bytes.data(),
                          static_cast<u32>(packet.bytes.size()));
}

TEST_CASE("the source port follows the flow label, or else the QP numbers") {
  const auto port_for = [](u32 label, u32 from, u32 to) {
    ndv_path path{};
    path.flow_label = label;
    ndv_frame frame{};
    frame.header.src_qpn = from;
    frame.header.dest_qpn = to;
    frame.path = &path;
    return ndv_roce_source_port(&frame);
  };
  CHECK(port_for(0x00001, 5, 6) == 0xc001);
  CHECK(port_for(0x12345, 5, 6) == 0xe341);
  CHECK(port_for(0xfffff, 5, 6) == 0xffc0);
  CHECK(port_for(0, 5, 6) == 0xc01e);
  CHECK(port_for(0, 0xabcdef, 0x123456) == 0xc3c8);
}

TEST_CASE("a write with immediate data has the headers of the specification") {
  const Connection c;
  ndv_frame_header header = write_header(c, 3);
  header.flags |= NDV_FRAME_IMM | NDV_FRAME_SOLICITED;
  header.dest_qpn = 0x010203;
  header.psn = 0x040506;
  header.address = 0x1112131415161718;
  header.key = 0x21222324;
  header.imm = 0x31323334;
  Bytes bytes = c.here.encode(header, {0xa1, 0xa2, 0xa3}, c.there).bytes;
  bytes.resize(bytes.size() - NDV_ICRC_SIZE);
  const Bytes base{0x0b, 0xd0, 0xff, 0xff, 0, 1, 2, 3, 0x80, 4, 5, 6};
  const Bytes rdma{0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0x18,
                   0x21, 0x22, 0x23, 0x24, 0,    0,    0,    3};
  const Bytes rest{0x31, 0x32, 0x33, 0x34, 0xa1, 0xa2, 0xa3, 0};
  CHECK(Bytes(bytes.begin(), bytes.begin() + 12) == base);
  CHECK(Bytes(bytes.begin() + 12, bytes.begin() + 28) == rdma);
  CHECK(Bytes(bytes.begin() + 28, bytes.end()) == rest);
}

TEST_CASE("the path MTU is the largest whose packets fit") {
  CHECK(ndv_roce_path_mtu(339) == 0);
  CHECK(ndv_roce_path_mtu(340) == 256);
  CHECK(ndv_roce_path_mtu(1500) == 1024);
  CHECK(ndv_roce_path_mtu(4179) == 2048);
  CHECK(ndv_roce_path_mtu(4180) == 4096);
  CHECK(ndv_roce_path_mtu(65536) == 4096);
}

TEST_CASE("folding leaves the CRC as it is, at every length and alignment") {
  std::mt19937 random(1);
  for (size_t length = 0; length <= NDV_ROCE_MAX_PACKET; ++length) {
    const size_t offset = random() % sizeof(u64);
    std::vector<u8> bytes(offset + length + (length == 0 ? 1 : 0));
    std::ranges::generate(bytes, [&] { return static_cast<u8>(random()); });
    const auto start = static_cast<u32>(random());
    CAPTURE(length, offset);
    REQUIRE(ndv_crc32_folded(start, &bytes[offset], length) ==
            ndv_crc32(start, &bytes[offset], length));
  }
}

TEST_CASE("the CRC ignores what a router may change, and covers the rest") {
  const auto family = GENERATE(Node::Family::ipv4, Node::Family::ipv6);
  const Connection c({}, NDV_QPT_RC, family);
  Packet packet = write_packet(c);
  packet.path.hop_limit--;
  packet.path.traffic_class = 0x2e;
  packet.path.flow_label = 0x12345;
  packet.bytes[4] = 0xc0;
  CHECK(crc_matches(packet));
  packet.envelope.ip_id++;
  CHECK(crc_matches(packet) == (family == Node::Family::ipv6));
  packet.envelope.ip_id--;
  packet.path.sgid[15]++;
  CHECK_FALSE(crc_matches(packet));
}

TEST_CASE("without the IPv4 id, the CRC accepts any id and still finds a flipped bit") {
  const Connection c;
  Packet packet = write_packet(c, GENERATE(0U, 1U, 256U, 4096U));
  packet.envelope.ip_id = static_cast<u16>(GENERATE(0, 1, 0x8000, 0xbeef));
  packet.envelope.may_fragment = GENERATE(false, true);
  reseal(packet);
  packet.envelope = {packet.envelope.source_port, 0, false, true};
  CHECK(crc_matches(packet));
  packet.bytes[packet.bytes.size() / 2] ^= 4;
  CHECK_FALSE(crc_matches(packet));
}

TEST_CASE("only a flush may have rxe's CRC") {
  const Connection c;
  ndv_frame_header header = write_header(c, 0);
  header.op = GENERATE(NDV_FRAME_WRITE, NDV_FRAME_FLUSH);
  Packet packet = c.here.encode(header, {}, c.there);
  packet.envelope.ip_id = 0xbeef;
  reseal(packet);
  ndv_icrc_convert_for_rxe(packet.bytes.data(), static_cast<u32>(packet.bytes.size()));
  if (GENERATE(false, true)) {
    packet.envelope = {packet.envelope.source_port, 0, false, true};
  }
  CHECK(crc_matches(packet) == (header.op == NDV_FRAME_FLUSH));
  packet.bytes[20] ^= 4;
  CHECK_FALSE(crc_matches(packet));
}

TEST_CASE("a packet that is cut short or has a flipped bit is counted and dropped") {
  Connection c;
  const Packet whole = write_packet(c);
  std::uint64_t sent = 0;
  for (std::size_t at = 0; at < whole.bytes.size(); at++, sent++) {
    Packet cut = whole;
    cut.bytes = Bytes(whole.bytes.begin(), whole.bytes.begin() + static_cast<long>(at));
    c.there.receive(cut);
    for (int bit = 0; bit < 8 && at != 4; bit++, sent++) {
      Packet flipped = whole;
      flipped.bytes[at] ^= 1U << bit;
      c.there.receive(flipped);
    }
  }
  CHECK(c.there.counter(NDV_COUNT_CRC_ERRORS) + c.there.counter(NDV_COUNT_MALFORMED_PACKETS) ==
        sent);
  CHECK(c.there.counter(NDV_COUNT_SENT_PACKETS) == 0);
  CHECK(is_untouched(c.responder));
  c.there.receive(whole);
  CHECK(c.responder.slice(0, 10) == Bytes(10, 0xab));
}

TEST_CASE("a packet with a right CRC that is not for this connection is counted and dropped") {
  Connection c;
  Packet packet = write_packet(c);
  ndv_counter counter = NDV_COUNT_MALFORMED_PACKETS;
  SECTION("reserved opcode") {
    packet.bytes[0] = 0x15;
  }
  SECTION("reliable datagram") {
    packet.bytes[0] |= 0x40;
  }
  SECTION("a congestion notification with a payload") {
    packet.bytes[0] = 0x81;
  }
  SECTION("another header version") {
    packet.bytes[1] |= 1;
  }
  SECTION("a read with a payload") {
    packet.bytes[0] = kRcReadRequest;
  }
  SECTION("headers cut short") {
    packet.bytes.resize(24);
  }
  SECTION("for a group, and yet for one QP") {
    packet.path.dgid[12] = 224;
  }
  SECTION("another partition") {
    packet.bytes[3] = 0xfe;
    counter = NDV_COUNT_PKEY_VIOLATIONS;
  }
  SECTION("the QP") {
    counter = NDV_COUNT_DROPPED_FRAMES;
    SECTION("does not exist") {
      packet.bytes[7]++;
    }
    SECTION("is the one for multicast, which only a datagram may name") {
      std::fill_n(&packet.bytes[5], 3, 0xff);
    }
    SECTION("is of another transport") {
      packet.bytes[0] |= 0x20;
    }
    SECTION("has another peer") {
      packet.path.sgid[15] += 9;
    }
  }
  reseal(packet);
  c.there.receive(packet);
  CHECK(c.there.counter(counter) == 1);
  CHECK(c.there.counter(NDV_COUNT_SENT_PACKETS) == 0);
  CHECK(c.responder.state() == NDV_QPS_RTS);
  CHECK(is_untouched(c.responder));
}

TEST_CASE("a request that breaks the rules gets the specification's NAK") {
  Connection c;
  ndv_frame_header header = write_header(c, 16);
  int nak = NDV_NAK_INVALID_REQUEST;
  SECTION("a middle packet without a first") {
    header.flags = 0, header.length = Endpoint::kMtu;
  }
  SECTION("a short first packet") {
    header.flags = NDV_FRAME_FIRST, header.total = 1000;
  }
  SECTION("more than the path MTU") {
    header.length = header.total = 2 * Endpoint::kMtu;
  }
  SECTION("more than it announces") {
    header.total = 8;
  }
  SECTION("less than it announces") {
    header.total = 32;
  }
  SECTION("a misaligned atomic") {
    header.op = NDV_FRAME_FETCH_ADD, header.length = 0, header.address = 4, header.operand = 1;
  }
  SECTION("access") {
    nak = NDV_NAK_ACCESS;
    SECTION("with a wrong key") {
      header.key++;
    }
    SECTION("past the region") {
      header.address = Endpoint::kMemory - 15;
    }
    SECTION("that wraps") {
      header.address = ~0ULL - 7;
    }
  }
  std::vector<Packet> log;
  record(c.network, log);
  c.there.receive(c.here.encode(header, Bytes(header.length, 0xab), c.there));
  REQUIRE(log.size() == 1);
  CHECK(log[0].bytes[0] == kRcAcknowledge);
  CHECK(log[0].bytes[12] == nak);
  CHECK(c.responder.state() == NDV_QPS_ERR);
  CHECK(c.there.events ==
        std::vector{nak == NDV_NAK_ACCESS ? NDV_EVENT_QP_ACCESS_ERR : NDV_EVENT_QP_REQ_ERR});
  CHECK(is_untouched(c.responder));
}

TEST_CASE("random packets without the key change no memory") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; round++) {
    Connection c;
    c.network.fate = [](const Packet&) { return std::vector<std::uint64_t>{}; };
    c.responder.post({NDV_WQE_WRITE, 8});
    for (int i = 0; i < 50; i++) {
      Packet packet = write_packet(c, random() % 2 * Endpoint::kMtu);
      packet.bytes.resize(16 + random() % (packet.bytes.size() / 4) * 4, 0xab);
      packet.bytes[0] = static_cast<std::uint8_t>(random() % 0x18);
      packet.bytes[11] += static_cast<std::uint8_t>(random() % 3 - 1);
      for (std::size_t at = 12; at < packet.bytes.size(); at++) {
        packet.bytes[at] = static_cast<std::uint8_t>(random() % 2 * random());
      }
      reseal(packet);
      c.there.receive(packet);
    }
    REQUIRE(is_untouched(c.responder));
  }
}

}  // namespace
}  // namespace ndv::sim
