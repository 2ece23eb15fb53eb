// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Work queues, SRQ rings and the table of QPs.
#include <map>
#include <random>
#include <vector>

#include "providers/ndverbs/qp.hpp"
#include "providers/ndverbs/srq_ring.hpp"
#include "tests/support/catch.hpp"

namespace ndv::provider {
namespace {

// An SRQ, and a device that follows its links. A request's address repeats its id.
class TestSrq {
 public:
  void resize(uint32_t max_wr) {
    std::vector<std::byte> larger(ndv_srq_geometry_for(max_wr, 1, &geometry_));
    SrqRing ring;
    REQUIRE((memory_.empty() ? ring.create(larger.data(), geometry_)
                             : ring.create_from(ring_, larger.data(), geometry_)));
    ring_ = std::move(ring);
    memory_ = std::move(larger);
  }

  void post() {
    ibv_sge element{ring_.posted(), 1, 1};
    const ibv_recv_wr request{ring_.posted(), nullptr, &element, 1};
    const bool is_full = ring_.posted() - consumed_ + taken_.size() == geometry_.max_wr;
    REQUIRE(ring_.post(request) == (is_full ? ENOMEM : 0));
  }

  void consume() {
    if (consumed_ == ring_.posted()) {
      return;
    }
    const auto* link =
        reinterpret_cast<ndv_wqe_srq_next_seg*>(&memory_.at(next_ << geometry_.ring.shift));
    REQUIRE(be64toh(reinterpret_cast<const ndv_wqe_data_seg*>(link + 1)->addr) == consumed_);
    REQUIRE(taken_.emplace(next_, consumed_++).second);
    next_ = be16toh(link->next_wqe_index);
  }

  void complete(size_t choice) {
    if (taken_.empty()) {
      return;
    }
    const auto entry = std::next(taken_.begin(), static_cast<int>(choice % taken_.size()));
    REQUIRE(ring_.retire(entry->first) == entry->second);
    taken_.erase(entry);
  }

 private:
  ndv_srq_geometry geometry_{};
  std::vector<std::byte> memory_;
  SrqRing ring_;
  uint32_t next_ = 0;
  uint32_t consumed_ = 0;
  std::map<uint32_t, uint64_t> taken_;  // the ids of the slots that have not completed
};

}  // namespace

TEST_CASE("an SRQ serves requests in order, whatever their order of completion, as it grows") {
  std::mt19937 random(GENERATE(1, 2, 3));
  TestSrq srq;
  for (const uint32_t max_wr : {1, 3, 7, 63}) {
    srq.resize(max_wr);
    for (unsigned step = 0; step < 1000; ++step) {
      const unsigned choice = random() % 7;
      if (choice < 3) {
        srq.post();
      } else if (choice < 5) {
        srq.consume();
      } else {
        srq.complete(random());
      }
    }
  }
}

TEST_CASE("a completion frees the unsignalled requests before it, past the 16-bit index") {
  const uint32_t entries = GENERATE(1, 4, NDV_MAX_QP_WR);
  WorkQueue queue;
  REQUIRE(queue.create(nullptr, ndv_ring_for(entries, 64)));
  bool sound = true;
  for (uint64_t id = 0; sound && id < 140000;) {
    const uint32_t first = queue.head();
    while (!queue.is_full()) {
      queue.push(++id);
    }
    sound = queue.head() - first == entries && queue.retire(queue.head() - 1) == id;
  }
  CHECK(sound);
}

TEST_CASE("the table finds QPs anywhere in 24 bits") {
  const auto table = std::make_unique<QpTable>();
  std::map<uint32_t, Qp> qps;
  for (const uint32_t qpn : {2U, 1023U, 4095U, 4096U, 0x800400U, NDV_QPN_MASK}) {
    CHECK(table->find(qpn) == nullptr);
    REQUIRE(table->insert(qpn, &qps[qpn]));
  }
  for (auto& [qpn, qp] : qps) {
    CHECK(table->find(qpn) == &qp);
    table->erase(qpn);
    CHECK(table->find(qpn) == nullptr);
  }
}

}  // namespace ndv::provider
