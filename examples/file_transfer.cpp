// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: file_transfer ADDRESS < FILE         offers the file to one client, and prints the port
//        file_transfer ADDRESS PORT > FILE    fetches it by RDMA read, and checks it
#include <cstring>
#include <iostream>
#include <iterator>
#include <ndverbs/nd.hpp>

namespace nd = ndv::nd;

// The private data of the acceptance. Both ends are taken to have the same byte order.
struct Offer {
  nd::RemoteBuffer file;
  uint64_t checksum = 0;
};

uint64_t fnv1a(std::string_view data) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : data) {
    hash = (hash ^ byte) * 0x100000001b3;
  }
  return hash;
}

// With the terminator, because some devices refuse an empty region.
std::span<std::byte> bytes_of(std::string& data) {
  return std::as_writable_bytes(std::span(data.data(), data.size() + 1));
}

void offer(const nd::Address& local) {
  std::string data(std::istreambuf_iterator<char>(std::cin), {});
  const auto adapter = nd::Provider::open(local);
  const auto region = adapter.register_memory(bytes_of(data), nd::Access::kRemoteRead).get();
  const auto pair = adapter.create_queue_pair({adapter.create_completion_queue(1)});
  const auto listener = adapter.listen();
  std::cout << "listening on port " << listener.address().port() << '\n' << std::flush;

  Offer offer{region.remote(), fnv1a(data)};
  offer.file.length = data.size();
  const auto connector = listener.next_request().get();
  connector.accept(pair, {.private_data = std::as_bytes(std::span(&offer, 1))}).get();
  connector.notify_disconnect().get();  // the device answers the reads by itself
}

void fetch(const nd::Address& server) {
  const auto adapter = nd::Provider::open(nd::Provider::address_towards(server));
  const auto queue = adapter.create_completion_queue(1);
  const auto pair = adapter.create_queue_pair({queue});
  const auto connector = adapter.create_connector();
  connector.connect(pair, server).get();

  Offer offer;
  auto answer = connector.private_data();
  answer.resize(sizeof(offer));
  std::memcpy(&offer, answer.data(), sizeof(offer));
  std::string data(offer.file.length, '\0');
  const auto region = adapter.register_memory(bytes_of(data), nd::Access::kLocalWrite).get();

  constexpr size_t kChunk = 1 << 20;
  for (size_t at = 0; at < data.size(); at += kChunk) {
    pair.read(at, region.buffer(at, std::min(kChunk, data.size() - at)), offer.file.from(at));
    nd::Completion done;
    while (queue.poll({&done, 1}) == 0) {
      queue.notify().get();
    }
    if (done.error) {
      throw std::system_error(done.error, "cannot read");
    }
  }
  connector.disconnect().get();
  if (fnv1a(data) != offer.checksum) {
    throw std::runtime_error("the checksum differs");
  }
  std::cout.exceptions(std::ios::badbit);
  std::cout << data << std::flush;
}

int main(int argc, char** argv) try {
  char* end = nullptr;
  const unsigned long port = argc == 3 ? std::strtoul(argv[2], &end, 10) : 0;
  if (argc != 2 && (port == 0 || port > UINT16_MAX || *end != '\0')) {
    std::cerr << "usage: file_transfer ADDRESS < FILE, or file_transfer ADDRESS PORT > FILE\n";
    return 2;
  }
  (argc == 2 ? offer : fetch)(nd::Address(argv[1], port));
} catch (const std::exception& error) {
  std::cout.exceptions({});  // std::cerr flushes it
  std::cerr << "file_transfer: " << error.what() << '\n';
  return 1;
}
