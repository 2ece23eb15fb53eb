// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: mesh INDEX COUNT
//
// One of COUNT processes, each of which exchanges checked messages with every other and then
// leaves at once. It listens at port 7000 + INDEX, and calls those with a lower index.
#include <cstdio>
#include <cstring>
#include <ndverbs/nd.hpp>
#include <string>
#include <vector>

namespace {

namespace nd = ndv::nd;

constexpr uint32_t kMessages = 4;
constexpr uint32_t kWords = 1250;  // two frames
constexpr uint16_t kFirstPort = 7000;

class Mesh {
 public:
  Mesh(uint32_t index, uint32_t count) : index_(index), count_(count) {}

  void run() {
    for (uint32_t peer = 0; peer < index_; ++peer) {
      call(peer);
    }
    while (connectors_.size() + 1 < count_) {
      const nd::Connector connector = listener_.next_request().get();
      uint32_t peer = 0;
      std::memcpy(&peer, connector.private_data().data(), sizeof(peer));
      const nd::QueuePair pair = make_pair(peer);
      connector.accept(pair).get();
      start(connector, pair, peer);
    }
    for (uint32_t left = 2 * kMessages * (count_ - 1); left != 0; --left) {
      check_next();
    }
  }

 private:
  static uint32_t word_at(uint32_t from, uint32_t to, uint32_t position) {
    return (from * 256 + to) << 16 | position;
  }

  // The messages for a peer, and behind them those from it.
  size_t first_word(uint32_t peer, uint32_t slot) const {
    return (size_t{peer} * 2 * kMessages + slot) * kWords;
  }
  nd::Buffer buffer(uint32_t peer, uint32_t slot) const {
    return region_.buffer(first_word(peer, slot) * sizeof(uint32_t), kWords * sizeof(uint32_t));
  }

  nd::QueuePair make_pair(uint32_t peer) const {
    nd::QueuePair pair = adapter_.create_queue_pair({.send_completions = queue_});
    for (uint32_t message = 0; message < kMessages; ++message) {
      pair.receive(peer * kMessages + message, buffer(peer, kMessages + message));
    }
    return pair;
  }

  void call(uint32_t peer) {
    const nd::QueuePair pair = make_pair(peer);
    const nd::ConnectOptions options{std::as_bytes(std::span(&index_, 1))};
    const nd::Connector connector = adapter_.create_connector();
    connector.connect(pair, nd::Address("127.0.0.1", kFirstPort + peer), options).get();
    start(connector, pair, peer);
  }

  void start(const nd::Connector& connector, const nd::QueuePair& pair, uint32_t peer) {
    connectors_.push_back(connector);
    for (uint32_t position = 0; position < kMessages * kWords; ++position) {
      words_[first_word(peer, 0) + position] = word_at(index_, peer, position);
    }
    for (uint32_t message = 0; message < kMessages; ++message) {
      pair.send(0, buffer(peer, message));
    }
  }

  void check_next() const {
    nd::Completion done;
    while (queue_.poll({&done, 1}) == 0) {
      queue_.notify().get();
    }
    if (done.error) {
      throw std::system_error(done.error);
    }
    const uint32_t peer = done.id / kMessages;
    const uint32_t message = done.id % kMessages;
    for (uint32_t word = 0; done.request == nd::Request::kReceive && word < kWords; ++word) {
      if (words_[first_word(peer, kMessages + message) + word] !=
          word_at(peer, index_, message * kWords + word)) {
        throw std::runtime_error("wrong data from " + std::to_string(peer));
      }
    }
  }

  const uint32_t index_;
  const uint32_t count_;
  const nd::Adapter adapter_ = nd::Provider::open(nd::Address("127.0.0.1"));
  const nd::Listener listener_ = adapter_.listen(kFirstPort + index_);
  std::vector<uint32_t> words_ = std::vector<uint32_t>(first_word(count_, 0));
  const nd::MemoryRegion region_ =
      adapter_.register_memory(std::as_writable_bytes(std::span(words_)), nd::Access::kLocalWrite)
          .get();
  const nd::CompletionQueue queue_ = adapter_.create_completion_queue(2 * kMessages * count_);
  std::vector<nd::Connector> connectors_;
};

}  // namespace

int main(int argc, char** argv) try {
  Mesh mesh(std::stoul(argv[argc - 2]), std::stoul(argv[argc - 1]));
  std::puts("listening");
  std::fflush(stdout);
  mesh.run();
  std::puts("done");
} catch (const std::exception& error) {
  std::fprintf(stderr, "mesh: %s\n", error.what());
  return 1;
}
