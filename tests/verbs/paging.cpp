// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// On-demand regions.
#include "tests/verbs/paging.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>

#define NEEDS_PAGING() SKIP_ON_RXE("has no on-demand paging before Linux 6.15")

namespace ndv::test {
namespace {

// A page that has to be fetched uses up none of the requester's retries.
Options impatient() {
  return {.rnr_retries = 0};
}

long pinned_kilobytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmPin:") {
  }
  long amount = -1;
  status >> amount;
  return amount;
}

int advise(const Host& host, const Buffer& range, int advice,
           uint32_t flags = IBV_ADVISE_MR_FLAG_FLUSH) {
  ibv_sge element = range.sge();
  return ibv_advise_mr(host.pd, static_cast<ibv_advise_mr_advice>(advice), flags, &element, 1);
}

bool is_resident(const Buffer& page) {
  unsigned char state = 0;
  return mincore(page.pointer(), 1, &state) == 0 && (state & 1) != 0;
}

}  // namespace

TEST_CASE_METHOD(Single, "On-demand paging is advertised for RC and UD", "[paging]") {
  NEEDS_PAGING();
  ibv_device_attr_ex extended{};
  REQUIRE(ibv_query_device_ex(host.context, nullptr, &extended) == 0);
  const auto& caps = extended.odp_caps.per_transport_caps;
  const bool has_flush = extended.device_cap_flags_ex >> 38 & 1;
  CHECK(extended.odp_caps.general_caps == (IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT));
  CHECK(caps.rc_odp_caps == (has_flush ? 0xffU : 0xbfU));
  CHECK(caps.uc_odp_caps == 0);
  CHECK(caps.ud_odp_caps ==
        (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV));
}

TEST_CASE_METHOD(Pair, "Data passes through pages that nobody has touched", "[paging]") {
  NEEDS_PAGING();
  const uint32_t length = GENERATE(8, 5000, 300'000);
  ibv_srq* srq = GENERATE(false, true) ? there.create_srq(4) : nullptr;
  connect(impatient(), {.srq = srq});
  const Buffer source = here.random(length);
  const Buffer sink = here.blank(length);
  const Paged written(there, length + 3), fetched(here, length), received(there, length);
  const Buffer target = written.buffer.from(3);
  REQUIRE(a.perform(wr::write(source, target)) == done());
  REQUIRE(a.perform(wr::read(fetched.buffer, target)) == done());
  b.receive(received.buffer);
  REQUIRE(a.perform(wr::send(fetched.buffer)) == done());
  REQUIRE(b.received() == done());
  REQUIRE(a.perform(wr::read(sink, received.buffer)) == done());
  CHECK(same(sink, source));
}

TEST_CASE_METHOD(Pair, "An atomic fetches the pages of its word and of its result", "[paging]") {
  NEEDS_PAGING();
  connect(impatient());
  const Paged word(there, 8), old(here, 8);
  for (uint64_t count = 0; count < 3; ++count) {
    old.replace();
    REQUIRE(a.perform(wr::fetch_add(old.buffer, word.buffer, 5)) == done());
    CHECK(old.first_word() == 5 * count);
  }
  CHECK(word.first_word() == 15);
}

TEST_CASE_METHOD(Pair, "Datagrams wait for their pages, in order", "[paging]") {
  NEEDS_PAGING();
  constexpr uint32_t count = 8;
  ibv_srq* srq = GENERATE(false, true) ? there.create_srq(count) : nullptr;
  connect({.type = IBV_QPT_UD}, {.type = IBV_QPT_UD, .srq = srq});
  const Paged sources(here, count * page_size), sinks(there, count * page_size);
  for (uint32_t i = 0; i < count; ++i) {
    sources.buffer.from(i * page_size).set_word(100 + i);
    b.receive(sinks.buffer.slice(int64_t{i} * page_size, page_size), i);
  }
  for (uint32_t i = 0; i < count; ++i) {
    a.post(wr::send(sources.buffer.slice(int64_t{i} * page_size, 8)));
  }
  for (uint32_t i = 0; i < count; ++i) {
    REQUIRE(a.sent() == done());
    REQUIRE(b.received() == done(i));
    CHECK(there.run([word = sinks.buffer.from(i * page_size + grh_size)] { return word.word(); }) ==
          100 + i);
  }
}

TEST_CASE_METHOD(Pair, "An on-demand region follows its address space", "[paging]") {
  NEEDS_PAGING();
  connect(impatient());
  const Paged target(there, 8);
  const Buffer word = here.random(8);
  REQUIRE(a.perform(wr::write(word, target.buffer)) == done());
  SECTION("mmap") {
    target.replace();
  }
  SECTION("madvise") {
    target.call([](void* start, size_t size) { return madvise(start, size, MADV_DONTNEED); });
  }
  REQUIRE(a.perform(wr::read(word, target.buffer)) == done());
  CHECK(word.word() == 0);
  word.set_word(42);
  REQUIRE(a.perform(wr::write(word, target.buffer)) == done());
  CHECK(target.first_word() == 42);
}

TEST_CASE_METHOD(Single, "After a fork a write reaches the parent's page alone", "[paging]") {
  NEEDS_PAGING();
  Endpoint end(host, impatient());
  join(end, end);
  const Paged target(host, 8);
  const Buffer word = host.blank(8);
  int written[2];
  REQUIRE(pipe(written) == 0);
  word.set_word(1);
  REQUIRE(end.perform(wr::write(word, target.buffer)) == done());
  const pid_t child = fork();
  if (child == 0) {
    close(written[1]);
    char nothing = 0;
    _exit(read(written[0], &nothing, 1) == 0 ? static_cast<int>(target.first_word()) : 9);
  }
  word.set_word(2);
  CHECK(end.perform(wr::write(word, target.buffer)) == done());
  std::ranges::for_each(written, close);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 1 << 8);
  CHECK(target.first_word() == 2);
}

TEST_CASE_METHOD(Pair, "A hole is an error completion", "[paging]") {
  NEEDS_PAGING();
  connect(impatient());
  const ibv_wr_opcode opcode = each_one_sided_opcode();
  const uint32_t length = opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_RDMA_WRITE ? 100'000 : 8;
  const Paged own(here, length), peers(there, length);
  const bool is_own = GENERATE(false, true);
  Request request = wr::any(opcode, own.buffer, here.blank(8));
  if (length == 8 && opcode != IBV_WR_RDMA_WRITE_WITH_IMM) {
    request.wr.wr.atomic = {peers.buffer.addr, 0, 0, peers.buffer.rkey};
  } else {
    request.wr.wr.rdma = {peers.buffer.addr, peers.buffer.rkey};
  }
  b.receive({});
  b.receive({});
  REQUIRE(a.perform(request) == done());
  (is_own ? own : peers).make_hole();
  CHECK(a.perform(request) == failed(is_own ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR));
  if (!is_own && opcode != IBV_WR_RDMA_WRITE_WITH_IMM) {
    CHECK(there.next_event() == b.event(IBV_EVENT_QP_ACCESS_ERR));
  }
  rejoin(a, b);
  b.receive({});
  (is_own ? own : peers).replace();
  CHECK(a.perform(request) == done());
}

TEST_CASE_METHOD(Single, "A send from a hole fails though nobody would receive it", "[paging]") {
  NEEDS_PAGING();
  Endpoint end(host, {.type = GENERATE(IBV_QPT_RC, IBV_QPT_UD), .timeout = 10});
  end.aim_at(end);
  end.attributes.dest_qp_num = 0xfffff0;
  end.advance();
  const Paged source(host, 8);
  source.make_hole();
  CHECK(end.perform(wr::send(source.buffer)) == failed(IBV_WC_LOC_PROT_ERR));
}

TEST_CASE_METHOD(Pair, "A receive takes all of its elements' untouched pages", "[paging]") {
  NEEDS_PAGING();
  constexpr uint32_t count = 8;
  connect(impatient(), {.sges = count});
  const Paged pages(there, count * page_size);
  const Buffer message = here.random(8 * count);
  Buffers sink;
  for (uint32_t i = 0; i < count; ++i) {
    sink.push_back(pages.buffer.slice(int64_t{i} * page_size, 8));
  }
  b.receive(sink);
  REQUIRE(a.perform(wr::send(message)) == done());
  REQUIRE(b.received() == done());
  for (uint32_t i = 0; i < count; ++i) {
    CHECK(there.run([word = sink[i]] { return word.word(); }) == message.from(8 * i).word());
  }
}

TEST_CASE_METHOD(Pair, "A receive in a hole, or in a read-only page, fails", "[paging]") {
  NEEDS_PAGING();
  connect({.type = GENERATE(IBV_QPT_RC, IBV_QPT_UD)});
  const Paged sink(there, page_size);
  sink.replace(GENERATE(PROT_NONE, PROT_READ));
  b.receive(sink.buffer);
  a.post(wr::send(here.random(8)));
  CHECK(b.received() == failed(IBV_WC_LOC_PROT_ERR));
}

TEST_CASE_METHOD(Single, "A program is told of no signal handler but its own", "[paging]") {
  NEEDS_PAGING();
  const int number = GENERATE(SIGSEGV, SIGBUS);
  const char* call = GENERATE("signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal");
  CAPTURE(number, call);
  struct sigaction before = {}, after = {};
  sigaction(number, nullptr, &before);
  const Paged pages(host, page_size);
  sigaction(number, nullptr, &after);
  const sighandler_t replaced =
      reinterpret_cast<decltype(&signal)>(dlsym(RTLD_DEFAULT, call))(number, SIG_DFL);
  sigaction(number, &before, nullptr);
  CHECK(after.sa_handler == before.sa_handler);
  CHECK((after.sa_flags & SA_SIGINFO) == (before.sa_flags & SA_SIGINFO));
  CHECK(replaced == before.sa_handler);
}

TEST_CASE_METHOD(Single, "Unmapping under traffic ends in a completion", "[paging]") {
  NEEDS_PAGING();
  const ibv_wr_opcode opcode =
      GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
  const uint32_t length = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 8 : 200'000;
  Endpoint end(host);
  const Paged own(host, length), target(host, length);
  const Request request = wr::any(opcode, own.buffer, target.buffer);
  for (int round = 0; round < 20; ++round) {
    const Paged& victim = round % 2 == 0 ? own : target;
    std::atomic<int> performed = 0;
    victim.replace();
    rejoin(end, end);
    const std::jthread taker([&] {
      for (int churn = 1; churn <= 3; ++churn) {
        eventually([&] { return performed >= churn; });
        victim.replace();
      }
      victim.make_hole();
    });
    ibv_wc_status status = IBV_WC_SUCCESS;
    for (; status == IBV_WC_SUCCESS; ++performed) {
      status = end.perform(request).status;
    }
    REQUIRE(status == (round % 2 == 0 ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR));
    REQUIRE(performed > 3);
    victim.replace();
    if (round % 2 != 0) {
      REQUIRE(host.next_event() == end.event(IBV_EVENT_QP_ACCESS_ERR));
    }
  }
}

TEST_CASE_METHOD(Pair, "An implicit region covers memory that comes later", "[paging]") {
  NEEDS_PAGING();
  connect(impatient());
  const uint32_t own_key = Paged::registered(here, nullptr, SIZE_MAX).lkey;
  const Buffer all = Paged::registered(there, nullptr, SIZE_MAX);
  const Paged later(there, 8);
  uint64_t on_stack = 42;
  const Buffer source{nullptr, reinterpret_cast<uintptr_t>(&on_stack), 8, own_key};
  REQUIRE(a.perform(wr::write(source, later.buffer.with_key(all.rkey))) == done());
  CHECK(later.first_word() == 42);
  const uint64_t nowhere = GENERATE(uint64_t{0}, uint64_t{0xffff888000000000}, ~uint64_t{15});
  CHECK(a.perform(wr::write(source, all.at(nowhere))) == failed(IBV_WC_REM_ACCESS_ERR));
  CHECK(there.next_event() == b.event(IBV_EVENT_QP_ACCESS_ERR));
}

TEST_CASE_METHOD(Single, "64 GiB on demand pin nothing, and carry data anywhere",
                 "[paging][sparse]") {
  NEEDS_PAGING();
  constexpr uint64_t size = uint64_t{64} << 30;
  constexpr uint64_t stride = size / 256 + 1001;
  Endpoint end(host);
  join(end, end);
  const long pinned = pinned_kilobytes();
  const Paged huge(host, 6000, size);
  for (uint64_t offset = stride; offset + 6000 < size; offset += stride) {
    const Buffer far = huge.buffer.slice(static_cast<int64_t>(offset), 6000);
    huge.buffer.randomize();
    REQUIRE(end.perform(wr::write(huge.buffer, far)) == done());
    REQUIRE(same(far, huge.buffer));
  }
  CHECK(pinned_kilobytes() == pinned);
}

TEST_CASE_METHOD(Single, "Advice fetches pages, and names what is wrong", "[paging]") {
  NEEDS_PAGING();
  constexpr int for_reading = IBV_ADVISE_MR_ADVICE_PREFETCH;
  constexpr int for_writing = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  const Paged paged(host, 3 * page_size);
  const Buffer first = paged.buffer.first(page_size);
  const Buffer second = first.slice(page_size, page_size);
  CHECK(advise(host, first, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) == 0);
  CHECK(!is_resident(first));
  CHECK(advise(host, first, for_writing) == 0);
  CHECK((is_resident(first) && !is_resident(second)));
  CHECK(advise(host, second, for_writing, 0) == 0);
  CHECK(eventually([&] { return is_resident(second); }));

  Buffer read_only = Paged::registered(host, first.pointer(), page_size, IBV_ACCESS_ON_DEMAND);
  read_only.length = page_size;
  CHECK(advise(host, read_only, for_reading) == 0);
  CHECK(advise(host, read_only, for_writing) == EPERM);
  CHECK(advise(host, first.with_wrong_key(), for_reading) == ENOENT);
  CHECK(advise(host, host.blank(8), for_reading) == EINVAL);
  CHECK(advise(host, paged.buffer.slice(1, paged.buffer.length), for_reading) == EFAULT);
  CHECK(advise(host, first, for_reading, 2) == EINVAL);
  CHECK(advise(host, first, 3) == EOPNOTSUPP);
  paged.make_hole();
  CHECK(advise(host, first, for_reading) == EFAULT);
}

TEST_CASE_METHOD(Single, "An on-demand region is neither empty nor wraps", "[paging]") {
  NEEDS_PAGING();
  const Buffer range = host.unregistered(8);
  const size_t length = GENERATE(size_t{0}, SIZE_MAX);
  CHECK(host.refusal([&] { return ibv_reg_mr(host.pd, range.pointer(), length, on_demand); }) ==
        EINVAL);
}

}  // namespace ndv::test
