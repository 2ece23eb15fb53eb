// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <set>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

TEST_CASE_METHOD(Pair, "Fetch-and-add returns the old value, in host byte order") {
  connect();
  const Buffer old = here.blank(8);
  const Buffer counter = there.blank(8);
  counter.set_word(0x00000000ffffffff);
  const Completion sent = a.perform(wr::fetch_add(old, counter, 0x0100000000000001));
  REQUIRE(sent == done());
  CHECK(sent.opcode == IBV_WC_FETCH_ADD);
  CHECK(sent.byte_len == 8);
  CHECK(old.word() == 0x00000000ffffffff);
  CHECK(counter.word() == 0x0100000100000000);
  REQUIRE(a.perform(wr::fetch_add(old, counter, -0x0100000100000001)) == done());
  CHECK(counter.word() == UINT64_MAX);
}

TEST_CASE_METHOD(Pair, "Compare-and-swap stores only on a match of all 64 bits") {
  connect();
  const Buffer old = here.blank(8);
  const Buffer word = there.blank(8);
  constexpr uint64_t initial = 0x1122334455667788;
  word.set_word(initial);
  const uint64_t difference = GENERATE(uint64_t{0}, uint64_t{1}, uint64_t{1} << 63);
  const Completion sent = a.perform(wr::compare_swap(old, word, initial ^ difference, 42));
  REQUIRE(sent == done());
  CHECK(sent.opcode == IBV_WC_COMP_SWAP);
  CHECK(old.word() == initial);
  CHECK(word.word() == (difference == 0 ? 42 : initial));
}

TEST_CASE_METHOD(Pair, "The result of an atomic may go to any address") {
  connect();
  const Buffer old = here.blank(16).from(3);
  const Buffer counter = there.blank(8);
  counter.set_word(5);
  REQUIRE(a.perform(wr::fetch_add(old, counter, 1)) == done());
  CHECK(old.word() == 5);
  CHECK(old.from(8).is_blank());
}

// Adds 1 again and again, and keeps each old value. Returns whether all of them completed.
bool count_up(ibv_qp* qp, const Buffer& results, const Buffer& counter) {
  for (uint32_t offset = 0; offset < results.length; offset += 8) {
    Request request = wr::fetch_add(results.from(offset), counter, 1);
    ibv_send_wr* bad = nullptr;
    ibv_wc completion{};
    if (ibv_post_send(qp, request.prepared(), &bad) != 0 ||
        !eventually([&] { return ibv_poll_cq(qp->send_cq, 1, &completion) == 1; }) ||
        completion.status != IBV_WC_SUCCESS) {
      return false;
    }
  }
  return true;
}

TEST_CASE_METHOD(Pair, "Atomics from several QPs and processes do not interleave") {
  constexpr uint32_t rounds = 300;
  connect();
  Endpoint second{here};
  Endpoint second_target{there};
  Endpoint inside{there};
  join(second, second_target);
  join(inside, inside);
  const Buffer counter = there.blank(8);
  counter.set_word(0);
  const Buffers results{here.blank(8 * rounds), here.blank(8 * rounds), there.blank(8 * rounds)};
  bool completed[3] = {};
  {
    const std::jthread one{[&] { completed[0] = count_up(a.qp, results[0], counter); }};
    const std::jthread two{[&] { completed[1] = count_up(second.qp, results[1], counter); }};
    completed[2] = there.run(
        [counter, qp = inside.qp, sink = results[2]] { return count_up(qp, sink, counter); });
  }
  REQUIRE((completed[0] && completed[1] && completed[2]));
  std::set<uint64_t> seen;
  for (const Buffer& result : results) {
    for (uint32_t offset = 0; offset < result.length; offset += 8) {
      seen.insert(result.from(offset).word());
    }
  }
  CHECK(counter.word() == 3 * rounds);
  CHECK(seen.size() == 3 * rounds);
  CHECK(*seen.rbegin() == 3 * rounds - 1);
}

}  // namespace
}  // namespace ndv::test
