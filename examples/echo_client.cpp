// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: echo_client ADDRESS PORT
//
// Sends each line of its input to an echo_server, and prints what comes back.
#include <array>
#include <charconv>
#include <iostream>
#include <ndverbs/nd.hpp>

namespace nd = ndv::nd;

constexpr size_t kSlot = 4096;

uint16_t parse_port(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc() || end != text.end()) {
    throw std::runtime_error("'" + std::string(text) + "' is not a port");
  }
  return port;
}

nd::Completion next_completion(const nd::CompletionQueue& queue) {
  nd::Completion done;
  while (queue.poll({&done, 1}) == 0) {
    queue.notify().get();
  }
  if (done.error) {
    throw std::system_error(done.error, "a request failed");
  }
  return done;
}

void echo_lines(const nd::Address& server) {
  const nd::Adapter adapter = nd::Provider::open(nd::Provider::address_towards(server));
  std::array<char, 2 * kSlot> memory{};  // the line, then its echo
  const nd::MemoryRegion region =
      adapter.register_memory(std::as_writable_bytes(std::span(memory)), nd::Access::kLocalWrite)
          .get();
  const nd::CompletionQueue sends = adapter.create_completion_queue(1);
  const nd::CompletionQueue receives = adapter.create_completion_queue(1);
  const nd::QueuePair pair =
      adapter.create_queue_pair({.send_completions = sends, .receive_completions = receives});
  const nd::Connector connector = adapter.create_connector();
  connector.connect(pair, server).get();

  for (std::string line; std::getline(std::cin, line);) {
    if (line.size() > kSlot) {
      throw std::runtime_error("a line is longer than " + std::to_string(kSlot) + " bytes");
    }
    line.copy(memory.data(), line.size());
    pair.receive(0, region.buffer(kSlot, kSlot));
    pair.send(0, region.buffer(0, line.size()));
    next_completion(sends);
    std::cout << std::string_view(&memory[kSlot], next_completion(receives).bytes) << '\n'
              << std::flush;
  }
  connector.disconnect().get();
}

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: echo_client ADDRESS PORT\n";
    return 2;
  }
  echo_lines(nd::Address(argv[1], parse_port(argv[2])));
} catch (const std::exception& error) {
  std::cerr << "echo_client: " << error.what() << '\n';
  return 1;
}
