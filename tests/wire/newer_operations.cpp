// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: newer-operations -p PORT [SERVER]
//
// A client writes, flushes, atomically writes and reads back an on-demand region of a server, with
// on-demand regions of its own. They meet over TCP, and use their first device's IPv4 address.
// An end on rxe pins its regions: rxe copies each packet to the start of an on-demand page.
#include <arpa/inet.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>

#include "tests/verbs/fixture/endpoint.hpp"

namespace ndv::test {

void report_failure(const std::string& message) {
  std::cerr << message << '\n';
  _exit(1);
}

namespace {

constexpr uint32_t length = 40'000;
constexpr uint64_t rounds = 20;

struct Greeting {
  ibv_gid gid;
  uint32_t qpn;
  uint32_t psn;
  Buffer memory;
};

int meet(const char* port_number, const char* server) {
  sockaddr_in address{AF_INET, htons(std::stoi(port_number)), {}, {}};
  const auto* any = reinterpret_cast<const sockaddr*>(&address);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (server == nullptr) {
    memcpy(&address.sin_addr, device().gid(device().ipv4_gid_index).raw + 12, sizeof(in_addr));
    must_hold(bind(fd, any, sizeof(address)) == 0 && listen(fd, 1) == 0, "listening");
    return accept(fd, nullptr, nullptr);
  }
  inet_pton(AF_INET, server, &address.sin_addr);
  must_hold(connect(fd, any, sizeof(address)) == 0, "connecting");
  return fd;
}

template <class Message>
Message exchange(int fd, Message message) {
  must_hold(write(fd, &message, sizeof(message)) == sizeof(message) &&
                recv(fd, &message, sizeof(message), MSG_WAITALL) == sizeof(message),
            "an exchange");
  return message;
}

Buffer untouched(Host& host) {
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Buffer range{static_cast<uint8_t*>(start), reinterpret_cast<uintptr_t>(start), length};
  const unsigned kind = device().is_rxe ? 0 : IBV_ACCESS_ON_DEMAND;
  return host.registered(range,
                         IBV_ACCESS_LOCAL_WRITE | remote_access | global_flush_access | kind);
}

void discard(const Buffer& buffer) {
  if (device().is_rxe) {
    buffer.erase();
  } else {
    madvise(buffer.pointer(), length, MADV_DONTNEED);
  }
}

void run_round(const Endpoint& end, const Buffer& source, const Buffer& sink, const Buffer& target,
               uint64_t round) {
  source.randomize();
  discard(sink);
  const uint64_t level = round % 2 == 0 ? 0 : uint64_t{wr::whole_region};
  for (const Request& request : {wr::write(source, target), wr::flush(target, wr::global | level),
                                 wr::atomic_write(target, round), wr::read(sink, target)}) {
    if (const Completion completion = end.perform(request); completion.status != IBV_WC_SUCCESS) {
      report_failure("opcode " + std::to_string(request.wr.opcode) + ": " +
                     ibv_wc_status_str(completion.status));
    }
  }
  source.set_word(round);
  const uint8_t* differing = std::mismatch(sink.bytes, sink.bytes + length, source.bytes).first;
  if (differing != sink.bytes + length) {
    report_failure("round " + std::to_string(round) + ": byte " +
                   std::to_string(differing - sink.bytes) + " is " + std::to_string(*differing));
  }
}

void run(const char* port_number, const char* server) {
  Host host;
  Endpoint end(host, {.send_ops = with_flush | with_atomic_write | IBV_QP_EX_WITH_RDMA_WRITE |
                                  IBV_QP_EX_WITH_RDMA_READ,
                      .access = remote_access | global_flush_access});
  const Buffer source = untouched(host);
  const Buffer sink = untouched(host);
  const int fd = meet(port_number, server);
  const uint32_t index = device().ipv4_gid_index;
  const Greeting peer =
      exchange(fd, Greeting{device().gid(index), end.qpn, end.attributes.sq_psn, sink});
  end.attributes.dest_qp_num = peer.qpn;
  end.attributes.rq_psn = peer.psn;
  end.attributes.ah_attr = route(index, peer.gid);
  end.advance();
  for (uint64_t round = 0; round < rounds; ++round) {
    if (server == nullptr) {
      discard(sink);
    }
    exchange(fd, round);
    if (server != nullptr) {
      run_round(end, source, sink, peer.memory, round);
    }
    exchange(fd, round);
    must(sink.word() == round ? 0 : EIO, "seeing the atomic write");
  }
  std::cout << rounds << " rounds\n";
}

}  // namespace
}  // namespace ndv::test

int main(int count, char** words) try {
  ndv::test::must(count == 3 || count == 4 ? 0 : EINVAL,
                  "usage: newer-operations -p PORT [SERVER]");
  ndv::test::run(words[2], words[3]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
