// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ibv_wr_*(), ibv_start_poll(), timestamps, and thread and parent domains.
#include <endian.h>

#include <atomic>
#include <cstring>
#include <ctime>
#include <map>
#include <numeric>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

constexpr uint64_t datagram_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
constexpr uint64_t unreliable_ops =
    datagram_ops | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
constexpr uint64_t reliable_ops = unreliable_ops | IBV_QP_EX_WITH_RDMA_READ |
                                  IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                                  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_LOCAL_INV |
                                  IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_SEND_WITH_INV;

struct Building : Pair {
  void start(ibv_qp_type type = IBV_QPT_RC, uint32_t depth = 16) {
    const uint64_t ops = type == IBV_QPT_RC   ? reliable_ops
                         : type == IBV_QPT_UC ? unreliable_ops
                                              : datagram_ops;
    connect({.type = type, .depth = depth, .send_ops = ops}, {.type = type});
    qp = ibv_qp_to_qp_ex(a.qp);
    REQUIRE(qp != nullptr);
  }

  ibv_qp_ex* next(uint64_t id) {
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    return qp;
  }

  void set_sge(const Buffer& buffer) {
    ibv_wr_set_sge(qp, buffer.lkey, buffer.addr, buffer.length);
  }

  void set_address() {
    if (a.options.type == IBV_QPT_UD) {
      ibv_wr_set_ud_addr(qp, a.ah, b.qpn, default_qkey);
    }
  }

  void add_write(uint64_t id) {
    ibv_wr_rdma_write(next(id), target.rkey, target.addr);
    set_sge(message);
  }

  ibv_qp_ex* qp = nullptr;
  Buffer message = here.random(60);
  Buffer target = there.blank(60);
};

TEST_CASE_METHOD(Building, "A built send takes its data in each of the four ways") {
  SKIP_ON_RXE("gets the length of a list wrong");
  start(each_transport());
  const Buffers parts{message.first(7), message.slice(7, 40), message.from(47)};
  const SgeList sges{parts};
  std::vector<ibv_data_buf> data;
  for (const Buffer& part : parts) {
    data.push_back({part.pointer(), part.length});
  }
  const Buffers sinks{b.expect(60), b.expect(60), b.expect(60), b.expect(60)};
  ibv_wr_start(qp);
  ibv_wr_send(next(0));
  set_address();
  set_sge(message);
  ibv_wr_send(next(1));
  ibv_wr_set_sge_list(qp, sges.count, sges.entries.data());
  set_address();
  ibv_wr_send(next(2));
  set_address();
  ibv_wr_set_inline_data(qp, message.pointer(), message.length);
  ibv_wr_send_imm(next(3), htobe32(5));
  ibv_wr_set_inline_data_list(qp, data.size(), data.data());
  set_address();
  REQUIRE(ibv_wr_complete(qp) == 0);
  for (uint64_t id = 0; id < 4; ++id) {
    CAPTURE(id);
    CHECK(a.sent() == done(id));
    const Completion received = b.received();
    CHECK(received.byte_len == b.header() + 60);
    CHECK((id == 3 ? received.immediate() == 5 : !received.has(IBV_WC_WITH_IMM)));
    CHECK(same(sinks[id], message));
  }
}

TEST_CASE_METHOD(Building, "Writes, reads and atomics can be built") {
  start();
  const Buffer sink = here.blank(80);
  const Buffer counter = there.blank(8);
  counter.set_word(10);
  b.receive({});
  ibv_wr_start(qp);
  add_write(0);
  ibv_wr_rdma_write_imm(next(1), target.rkey, target.addr, htobe32(6));
  set_sge(message.first(1));
  ibv_wr_rdma_read(next(2), target.rkey, target.addr);
  set_sge(sink.from(20));
  ibv_wr_atomic_fetch_add(next(3), counter.rkey, counter.addr, 5);
  set_sge(sink.first(8));
  ibv_wr_atomic_cmp_swp(next(4), counter.rkey, counter.addr, 15, 99);
  set_sge(sink.slice(8, 8));
  REQUIRE(ibv_wr_complete(qp) == 0);
  for (uint64_t id = 0; id < 5; ++id) {
    REQUIRE(a.sent() == done(id));
  }
  CHECK(b.received().immediate() == 6);
  CHECK(same(sink.from(20), message));
  CHECK(sink.word() == 10);
  CHECK(sink.from(8).word() == 15);
  CHECK(counter.word() == 99);
}

TEST_CASE_METHOD(Building, "Binds and invalidations can be built") {
  start();
  ibv_mw* own = here.create_window(IBV_MW_TYPE_2);
  ibv_mw* theirs = there.create_window(IBV_MW_TYPE_2);
  const uint32_t own_key = ibv_inc_rkey(own->rkey);
  const uint32_t their_key = ibv_inc_rkey(there.key_of(theirs));
  REQUIRE(b.perform(wr::bind(theirs, their_key, target, remote_access)) == done());
  const ibv_mw_bind_info range{message.mr, message.addr, message.length, remote_access};
  ibv_wr_start(qp);
  ibv_wr_bind_mw(next(0), own, own_key, &range);
  REQUIRE(ibv_wr_complete(qp) == 0);
  REQUIRE(a.sent() == done(0));
  REQUIRE(b.perform(wr::read(target, message.with_key(own_key))) == done());
  CHECK(same(target, message));
  b.receive(target);
  ibv_wr_start(qp);
  ibv_wr_local_inv(next(1), own_key);
  ibv_wr_send_inv(next(2), their_key);
  set_sge(message);
  REQUIRE(ibv_wr_complete(qp) == 0);
  CHECK(a.sent() == done(1));
  CHECK(a.sent() == done(2));
  CHECK(b.received().invalidated_rkey == their_key);
  CHECK(b.perform(wr::read(target, message.with_key(own_key))) == failed(IBV_WC_REM_ACCESS_ERR));
}

TEST_CASE_METHOD(Building, "A batch that is aborted or refused posts nothing") {
  SKIP_ON_RXE("on Linux 6.1 holds more than it says");
  start(IBV_QPT_RC, 4);
  const Buffer large = here.random(4096);
  ibv_wr_start(qp);
  add_write(0);
  SECTION("aborted") {
    ibv_wr_abort(qp);
  }
  SECTION("too long for the queue") {
    for (uint32_t i = 0; i < a.granted.max_send_wr; ++i) {
      add_write(0);
    }
    CHECK(ibv_wr_complete(qp) == ENOMEM);
  }
  SECTION("too much inline data") {
    ibv_wr_send(next(0));
    ibv_wr_set_inline_data(qp, large.pointer(), a.granted.max_inline_data + 1);
    add_write(0);
    CHECK(ibv_wr_complete(qp) == (device().is_rxe ? ENOSPC : EINVAL));
  }
  CHECK(delivers(a, b));
  CHECK(target.is_blank());
  ibv_wr_start(qp);
  add_write(1);
  REQUIRE(ibv_wr_complete(qp) == 0);
  CHECK(a.sent() == done(1));
  CHECK(same(target, message));
}

TEST_CASE_METHOD(Building, "A built inline list whose total wraps is refused") {
  SKIP_ON_RXE("overruns its queue");
  start();
  const size_t huge = GENERATE(size_t{UINT32_MAX}, SIZE_MAX) - 7;
  const ibv_data_buf data[] = {{message.pointer(), 16}, {message.pointer(), huge}};
  ibv_wr_start(qp);
  ibv_wr_send(next(0));
  ibv_wr_set_inline_data_list(qp, 2, data);
  CHECK(ibv_wr_complete(qp) == EINVAL);
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Single, "A QP cannot be built for operations that it lacks") {
  const auto refusal = [&](ibv_qp_type type, uint64_t ops) {
    try {
      const Endpoint endpoint{host, {.type = type, .send_ops = ops}};
      return 0;
    } catch (const std::system_error& error) {
      return error.code().value();
    }
  };
  CHECK(refusal(IBV_QPT_RC, IBV_QP_EX_WITH_TSO) == EOPNOTSUPP);
  CHECK(refusal(IBV_QPT_UC, IBV_QP_EX_WITH_RDMA_READ) == EOPNOTSUPP);
  CHECK(refusal(IBV_QPT_UD, IBV_QP_EX_WITH_RDMA_WRITE) == EOPNOTSUPP);
  CHECK(ibv_qp_to_qp_ex(Endpoint{host}.qp) == nullptr);
}

ibv_cq_ex* create_extended_cq(Host& host, ibv_cq_init_attr_ex request) {
  return host.create([&] { return ibv_create_cq_ex(host.context, &request); });
}

ibv_cq_init_attr_ex extended_cq(uint32_t entries, uint64_t fields = IBV_WC_STANDARD_FLAGS) {
  ibv_cq_init_attr_ex request{};
  request.cqe = entries;
  request.wc_flags = fields;
  return request;
}

int start_poll(ibv_cq_ex* cq) {
  ibv_poll_cq_attr attributes{};
  return ibv_start_poll(cq, &attributes);
}

bool starts_polling(ibv_cq_ex* cq) {
  return eventually([=] { return start_poll(cq) == 0; });
}

// Takes up to `most` completions in one batch, which may step past the last of them.
void poll_batch(ibv_cq_ex* cq, size_t most, std::vector<uint64_t>& ids) {
  if (start_poll(cq) != 0) {
    return;
  }
  do {
    ids.push_back(cq->wr_id);
  } while (--most > 0 && ibv_next_poll(cq) == 0);
  ibv_end_poll(cq);
}

uint64_t monotonic_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

TEST_CASE_METHOD(Pair, "An extended CQ gives every field of a completion") {
  ibv_cq_ex* cq = create_extended_cq(here, extended_cq(16));
  const ibv_qp_type type = each_transport();
  connect({.type = type, .recv_cq = ibv_cq_ex_to_cq(cq)}, {.type = type});
  CHECK(start_poll(cq) == ENOENT);
  a.expect(100, 1);
  a.expect(100, 2);
  b.post(wr::send(there.random(50)).immediate(7));
  REQUIRE(starts_polling(cq));
  CHECK((cq->wr_id == 1 && cq->status == IBV_WC_SUCCESS));
  CHECK(ibv_wc_read_opcode(cq) == IBV_WC_RECV);
  CHECK(ibv_wc_read_byte_len(cq) == a.header() + 50);
  CHECK(be32toh(ibv_wc_read_imm_data(cq)) == 7);
  CHECK(ibv_wc_read_qp_num(cq) == a.qpn);
  CHECK((ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM) != 0);
  CHECK((type != IBV_QPT_UD || ibv_wc_read_src_qp(cq) == b.qpn));
  CHECK(ibv_wc_read_slid(cq) + ibv_wc_read_dlid_path_bits(cq) == 0);
  ibv_end_poll(cq);
  a.move(IBV_QPS_ERR);
  REQUIRE(starts_polling(cq));
  CHECK((cq->wr_id == 2 && cq->status == IBV_WC_WR_FLUSH_ERR));
  ibv_end_poll(cq);
}

TEST_CASE_METHOD(Pair, "Batches that step past the last completion see each one once") {
  SKIP_ON_RXE("repeats completions");
  constexpr size_t total = 300;
  ibv_cq_ex* cq = create_extended_cq(here, extended_cq(total));
  connect({.depth = total, .send_cq = ibv_cq_ex_to_cq(cq)}, {});
  std::vector<std::vector<uint64_t>> seen(GENERATE(1, 2));
  {
    std::atomic<size_t> count = 0;
    std::vector<std::jthread> pollers;
    pollers.reserve(seen.size());
    for (std::vector<uint64_t>& ids : seen) {
      pollers.emplace_back([&] {
        eventually([&] {
          const size_t before = ids.size();
          poll_batch(cq, 1 + before % 5, ids);
          return (count += ids.size() - before) >= total;
        });
      });
    }
    for (uint64_t id = 0; id < total; ++id) {
      a.post(wr::write({}, {}).id(id));
    }
  }
  std::vector<uint64_t> all;
  for (const std::vector<uint64_t>& ids : seen) {
    CHECK(std::is_sorted(ids.begin(), ids.end()));
    all.insert(all.end(), ids.begin(), ids.end());
  }
  std::sort(all.begin(), all.end());
  std::vector<uint64_t> expected(total);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(all == expected);
  CHECK(start_poll(cq) == ENOENT);
}

TEST_CASE_METHOD(Pair, "Timestamps and the device's clock are CLOCK_MONOTONIC in nanoseconds") {
  SKIP_ON_RXE("has no clock");
  ibv_device_attr_ex attributes{};
  REQUIRE(ibv_query_device_ex(here.context, nullptr, &attributes) == 0);
  CHECK(attributes.completion_timestamp_mask == UINT64_MAX);
  CHECK(attributes.hca_core_clock == 1'000'000);
  ibv_cq_ex* cq = create_extended_cq(here, extended_cq(16, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP));
  connect({.send_cq = ibv_cq_ex_to_cq(cq), .recv_cq = ibv_cq_ex_to_cq(cq)}, {});
  std::vector<uint64_t> times{monotonic_nanoseconds()};
  a.receive({});
  REQUIRE(b.perform(wr::send({})) == done());
  const auto take_completion = [&] {
    REQUIRE(starts_polling(cq));
    times.push_back(ibv_wc_read_completion_ts(cq));
    ibv_end_poll(cq);
    times.push_back(monotonic_nanoseconds());
  };
  take_completion();
  a.post(wr::write({}, {}));
  take_completion();
  ibv_values_ex values{IBV_VALUES_MASK_RAW_CLOCK, {}};
  REQUIRE(ibv_query_rt_values_ex(here.context, &values) == 0);
  CHECK(values.comp_mask == IBV_VALUES_MASK_RAW_CLOCK);
  times.push_back(values.raw_clock.tv_sec * uint64_t{1'000'000'000} + values.raw_clock.tv_nsec);
  times.push_back(monotonic_nanoseconds());
  CAPTURE(times);
  CHECK(std::is_sorted(times.begin(), times.end()));
}

TEST_CASE_METHOD(Single, "An extended CQ refuses fields that it cannot fill") {
  ibv_cq_init_attr_ex request = extended_cq(1, IBV_WC_EX_WITH_TM_INFO);
  CHECK(host.refusal([&] { return ibv_create_cq_ex(host.context, &request); }) == EOPNOTSUPP);
}

ibv_pd* create_parent_domain(Host& host, ibv_parent_domain_init_attr request) {
  request.pd = host.pd;
  return host.create([&] { return ibv_alloc_parent_domain(host.context, &request); });
}

ibv_cq* create_cq_in(Host& host, ibv_pd* parent, uint32_t flags = 0) {
  ibv_cq_init_attr_ex request = extended_cq(16);
  request.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD | IBV_CQ_INIT_ATTR_MASK_FLAGS;
  request.parent_domain = parent;
  request.flags = flags;
  return ibv_cq_ex_to_cq(create_extended_cq(host, request));
}

TEST_CASE_METHOD(Pair, "A thread domain and a single-threaded CQ carry traffic") {
  SKIP_ON_RXE("has no thread or parent domains");
  ibv_td_init_attr thread_request{};
  ibv_parent_domain_init_attr request{};
  request.td = here.create([&] { return ibv_alloc_td(here.context, &thread_request); });
  ibv_pd* parent = create_parent_domain(here, request);
  ibv_cq* cq = create_cq_in(here, parent, IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
  connect({.pd = parent, .send_cq = cq, .recv_cq = cq}, {});
  CHECK(delivers(a, b));
  CHECK(delivers(b, a));
  const Buffer in_parent = here.registered(here.random(64), full_access, parent);
  CHECK(b.perform(wr::read(there.blank(64), in_parent)) == done());
  CHECK(here.destroy(request.td) == EBUSY);
  CHECK(here.destroy(parent) == EBUSY);
  CHECK(here.destroy(here.pd) == EBUSY);
}

// Hands out whole pages, dirty, and remembers which are out.
struct RingAllocator {
  static void* allocate(ibv_pd*, void* self, size_t size, size_t alignment, uint64_t) {
    auto& allocator = *static_cast<RingAllocator*>(self);
    ++allocator.calls;
    if (allocator.answer) {
      return *allocator.answer;
    }
    void* ring = aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
    allocator.rings[ring] = size;
    return memset(ring, 0xff, size);
  }

  static void release(ibv_pd*, void* self, void* ring, uint64_t) {
    CHECK(static_cast<RingAllocator*>(self)->rings.erase(ring) == 1);
    free(ring);
  }

  ibv_parent_domain_init_attr request() {
    constexpr uint32_t mask =
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    return {nullptr, nullptr, mask, allocate, release, this};
  }

  std::optional<void*> answer;
  std::map<void*, size_t> rings;
  int calls = 0;
};

// The allocator comes first, so that it outlives the hosts.
struct Allocating : RingAllocator, Pair {
  ibv_pd* parent() { return create_parent_domain(here, request()); }
};

TEST_CASE_METHOD(Allocating, "A parent domain's allocator supplies the rings") {
  SKIP_ON_RXE("has no thread or parent domains");
  const bool declining = GENERATE(false, true);
  if (declining) {
    answer = IBV_ALLOCATOR_USE_DEFAULT;
  }
  ibv_pd* domain = parent();
  ibv_cq* cq = create_cq_in(here, domain);
  ibv_srq_init_attr srq_request{nullptr, {4, 1, 0}};
  ibv_srq* srq = here.create([&] { return ibv_create_srq(domain, &srq_request); });
  connect({.pd = domain, .send_cq = cq, .recv_cq = cq, .srq = srq}, {});
  CHECK(calls >= 3);
  CHECK(rings.empty() == declining);
  REQUIRE(ibv_resize_cq(cq, 1000) == 0);
  CHECK(delivers(a, b));
  CHECK(delivers(b, a));
  CHECK(here.destroy(a.qp) + here.destroy(srq) + here.destroy(cq) == 0);
  CHECK(rings.empty());
}

TEST_CASE_METHOD(Allocating, "An allocator that fails makes creation fail") {
  SKIP_ON_RXE("has no thread or parent domains");
  answer = nullptr;
  ibv_pd* domain = parent();
  ibv_qp_init_attr qp_request = minimal_qp(here.create_cq(1));
  CHECK(here.refusal([&] { return ibv_create_qp(domain, &qp_request); }) == ENOMEM);
  CHECK(here.destroy(domain) == 0);
}

}  // namespace
}  // namespace ndv::test
