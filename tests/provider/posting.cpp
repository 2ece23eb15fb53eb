// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a post leaves in the ring and on the UAR page, where no verb can see it.
#include <sys/mman.h>
#include <unistd.h>

#include <vector>

#include "providers/ndverbs/qp.hpp"
#include "providers/ndverbs/srq.hpp"
#include "tests/support/catch.hpp"

namespace ndv::provider {
namespace {

// An RC QP of two entries in RTS. Its command descriptor is a memory file that holds the UAR page,
// so a doorbell call fails with ENOTTY, and shows in errno.
struct TestQp {
  static constexpr uint32_t kEntrySize = 64;
  static constexpr uint32_t kInline = 28;

  TestQp() {
    REQUIRE(ftruncate(fd, static_cast<off_t>(page_size())) == 0);
    REQUIRE(context.doorbell.map(fd, {}) == 0);
    set_state(NDV_UAR_ASLEEP);
    device.context = &context;
    qp.verbs().context = &device.padded.verbs.context;
    qp.verbs().state = IBV_QPS_RTS;
    qp.operations = kReliableOperations;
    qp.max_send_sge = 2;
    qp.max_recv_sge = 2;
    qp.max_inline_data = kInline;
    qp.owner = &context;
    qp.doorbell_queue = context.doorbell.find_queue(qp.verbs().qp_num, 33);
    REQUIRE(qp.send.create(sends.data(), ndv_ring_for(2, kEntrySize)));
    REQUIRE(qp.receive.create(reinterpret_cast<std::byte*>(receives.data()),
                              ndv_ring_for(1, sizeof(receives))));
    REQUIRE(qp.send_record.allocate(context.records));
    REQUIRE(qp.receive_record.allocate(context.records));
    set_post_functions(qp.ex);
  }

  ~TestQp() {
    context.doorbell.unmap();
    close(fd);
  }

  void set_state(uint32_t state) const { REQUIRE(pwrite(fd, &state, sizeof(state), 0) > 0); }

  ndv_uar uar() const {
    ndv_uar page{};
    REQUIRE(pread(fd, &page, sizeof(page), 0) == sizeof(page));
    return page;
  }

  template <class Request, class Post>
  int post(Post verb, Request request, std::vector<ibv_sge>& elements) {
    request.sg_list = elements.data();
    request.num_sge = static_cast<int>(elements.size());
    Request* refused = nullptr;
    errno = 0;
    const int error = verb(&qp.verbs(), &request, &refused);
    called_device = errno == ENOTTY;
    CHECK(refused == (error ? &request : nullptr));
    return error;
  }

  int send(std::vector<ibv_sge> elements = {}, unsigned flags = 0,
           ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE) {
    ibv_send_wr request{};
    request.opcode = opcode;
    request.send_flags = flags;
    return post(post_send, request, elements);
  }

  int receive(std::vector<ibv_sge> elements = {}) {
    return post(post_recv, ibv_recv_wr{}, elements);
  }

  template <class Segment>
  Segment segment(size_t offset) const {
    Segment copy{};
    std::memcpy(&copy, &sends.at(offset), sizeof(copy));
    return copy;
  }

  bool second_entry_is_untouched() const {
    return std::all_of(sends.begin() + kEntrySize, sends.end(),
                       [](std::byte value) { return value == std::byte{}; });
  }

  uint32_t posted() const { return be32toh(qp.send_record->posted); }

  Context context;
  Qp qp{};
  alignas(kEntrySize) std::array<std::byte, 2 * kEntrySize> sends{};
  std::array<ndv_wqe_data_seg, 2> receives{};
  OpenDevice device{};
  int fd = memfd_create("uar", MFD_CLOEXEC);
  bool called_device = false;
};

}  // namespace

TEST_CASE_METHOD(TestQp, "a sleeping device is called, and an awake one finds a bit") {
  REQUIRE(send() == 0);
  CHECK(called_device);
  CHECK(uar().busy[1] == 0);
  set_state(NDV_UAR_AWAKE);
  REQUIRE(send() == 0);
  CHECK_FALSE(called_device);
  CHECK(uar().busy[1] == 2);
  CHECK(posted() == 2);
}

TEST_CASE_METHOD(TestQp, "a receive rings the doorbell only if the device wants it") {
  const bool wanted = GENERATE(false, true);
  qp.receive_record->wants_doorbell = htobe32(wanted);
  REQUIRE(receive() == 0);
  CHECK(called_device == wanted);
  CHECK(be32toh(qp.receive_record->posted) == 1);
}

TEST_CASE_METHOD(TestQp, "every post to a removed device is EIO") {
  set_state(NDV_UAR_REMOVED);
  CHECK(send() == EIO);
  CHECK(receive() == EIO);
  ibv_wr_start(&qp.ex);
  ibv_wr_send(&qp.ex);
  CHECK(ibv_wr_complete(&qp.ex) == EIO);
  CHECK(posted() == 0);

  Srq srq{};
  srq.owner = &context;
  ibv_recv_wr request{};
  ibv_recv_wr* refused = nullptr;
  CHECK(post_srq_recv(&srq, &request, &refused) == EIO);
  CHECK(refused == &request);
}

TEST_CASE_METHOD(TestQp, "empty elements are left out, and a huge one does not read as inline") {
  REQUIRE(send({{0x10, 0, 1}, {0x20, 0x80000004, 2}}, IBV_SEND_FENCE) == 0);
  CHECK(segment<ndv_wqe_ctrl_seg>(0).fence_size == (NDV_WQE_FENCE | 3));
  CHECK(be32toh(segment<ndv_wqe_data_seg>(32).byte_count) == NDV_MAX_SEG_LENGTH);
  CHECK(be32toh(segment<ndv_wqe_data_seg>(32).lkey) == 2);

  REQUIRE(receive({{0x10, 0, 1}, {0x20, 8, 2}}) == 0);
  CHECK(be32toh(receives[0].lkey) == 2);
  CHECK(be32toh(receives[1].lkey) == NDV_END_OF_LIST_KEY);
}

TEST_CASE_METHOD(TestQp, "a payload that does not fit is refused, and harms no other entry") {
  const std::vector<char> data(kInline + 1, 'x');
  const auto address = reinterpret_cast<uintptr_t>(data.data());
  CHECK(send({{address, kInline + 1, 0}}, IBV_SEND_INLINE) == EINVAL);
  CHECK(send({{address, kInline, 0}, {address, 1, 0}}, IBV_SEND_INLINE) == EINVAL);
  CHECK(send({{address, 8, 0}, {address, UINT32_MAX - 3, 0}}, IBV_SEND_INLINE) == EINVAL);
  CHECK(send({{address, 4, 1}, {address, 4, 1}}, 0, IBV_WR_ATOMIC_FETCH_AND_ADD) == EINVAL);
  CHECK(send({{address, 1, 1}, {address, 1, 1}, {address, 1, 1}}) == EINVAL);
  CHECK(posted() == 0);
  CHECK_FALSE(called_device);
  CHECK(send({{address, kInline - 1, 0}, {address, 1, 0}}, IBV_SEND_INLINE) == 0);
  CHECK(be32toh(segment<ndv_wqe_inline_seg>(32).byte_count) == (NDV_WQE_INLINE | kInline));
  CHECK(second_entry_is_untouched());
}

TEST_CASE_METHOD(TestQp, "a batch that fails or is aborted posts nothing") {
  ibv_wr_start(&qp.ex);
  SECTION("one request too many") {
    for (int n = 0; n < 3; ++n) {
      ibv_wr_send(&qp.ex);
    }
    CHECK(ibv_wr_complete(&qp.ex) == ENOMEM);
  }
  SECTION("a payload with no request") {
    ibv_wr_set_sge(&qp.ex, 1, 0x10, 8);
    CHECK(ibv_wr_complete(&qp.ex) == EINVAL);
  }
  SECTION("two payloads") {
    ibv_wr_send(&qp.ex);
    ibv_wr_set_sge(&qp.ex, 1, 0x10, 8);
    ibv_wr_set_sge(&qp.ex, 1, 0x10, 8);
    CHECK(ibv_wr_complete(&qp.ex) == EINVAL);
  }
  SECTION("a datagram with no destination") {
    qp.operations = kDatagramOperations;
    ibv_wr_send(&qp.ex);
    CHECK(ibv_wr_complete(&qp.ex) == EINVAL);
    qp.operations = kReliableOperations;
  }
  SECTION("an abort") {
    ibv_wr_send(&qp.ex);
    ibv_wr_abort(&qp.ex);
  }
  CHECK(posted() == 0);
  CHECK(send() == 0);
  CHECK(send() == 0);
  CHECK(send() == ENOMEM);
}

}  // namespace ndv::provider
