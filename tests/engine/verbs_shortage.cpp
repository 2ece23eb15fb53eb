// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The provider and the embedded host when memory runs out: each malloc and mmap is failed in turn.
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include "tests/engine/heap.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

// Makes an object with each allocation failing in turn, and destroys it likewise if it came about.
// The next attempt must work. Returns how many attempts failed.
template <typename Create, typename Destroy>
int sweep(Create create, Destroy destroy, bool check_each) {
  int failures = 0;
  for (int successes = 0;; ++successes) {
    const Census before = Census::now();
    fail_allocation_after(successes);
    auto* object = create();
    const int error = object == nullptr ? errno : 0;
    const int refusal = object != nullptr ? destroy(object) : 0;
    const bool ran_out = stop_failing();
    auto* next = create();
    REQUIRE((next != nullptr && destroy(next) == 0));
    const Census after = Census::now();

    CAPTURE(successes);
    REQUIRE(refusal == 0);
    if (check_each) {
      REQUIRE(after == before);
    }
    if (!ran_out) {
      REQUIRE(error == 0);
      return failures;
    }
    // When the libraries cannot open a device file, they try /dev/char and report that error.
    constexpr bool kOpensFile = std::is_same_v<decltype(object), ibv_context*> ||
                                std::is_same_v<decltype(object), rdma_event_channel*>;
    const bool lacks_path = kOpensFile && error == ENOENT;
    CAPTURE(error);
    REQUIRE((object != nullptr || error == ENOMEM || lacks_path));
    failures += object == nullptr ? 1 : 0;
  }
}

// Tables grow on first use, and keep their size. So only the second sweep expects nothing to stay,
// and what the first one leaves must go when the device is closed.
template <typename Create, typename Destroy>
void exhaust(const char* name, Create create, Destroy destroy) {
  INFO(name);
  CHECK(sweep(create, destroy, false) > 0);
  sweep(create, destroy, true);
}

ibv_device* first_device() {
  static ibv_device** const devices = ibv_get_device_list(nullptr);
  REQUIRE(devices != nullptr);
  REQUIRE(devices[0] != nullptr);
  return devices[0];
}

void exhaust_memory_objects(ibv_pd* pd) {
  static char bytes[100];
  ibv_ah_attr path{};
  path.is_global = path.port_num = 1;
  REQUIRE(ibv_query_gid(pd->context, 1, 0, &path.grh.dgid) == 0);
  const auto reg_mr = [&] { return ibv_reg_mr(pd, bytes, sizeof(bytes), IBV_ACCESS_LOCAL_WRITE); };
  const auto alloc_mw = [&] { return ibv_alloc_mw(pd, IBV_MW_TYPE_2); };
  const auto create_ah = [&] { return ibv_create_ah(pd, &path); };
  exhaust("region", reg_mr, ibv_dereg_mr);
  exhaust("window", alloc_mw, ibv_dealloc_mw);
  exhaust("address handle", create_ah, ibv_destroy_ah);
}

// A resize may fail, and the queue must then still be whole.
void exhaust_shared_queues(ibv_pd* pd) {
  const auto create_channel = [&] { return ibv_create_comp_channel(pd->context); };
  const auto create_cq = [&] { return ibv_create_cq(pd->context, 16, nullptr, nullptr, 0); };
  const auto create_srq = [&] {
    ibv_srq_init_attr attr{nullptr, {16, 1, 0}};
    return ibv_create_srq(pd, &attr);
  };
  exhaust("channel", create_channel, ibv_destroy_comp_channel);
  exhaust("CQ", create_cq, [](ibv_cq* cq) {
    const int result = ibv_resize_cq(cq, 1000);
    return result == 0 || result == ENOMEM ? ibv_destroy_cq(cq) : result;
  });
  exhaust("SRQ", create_srq, [](ibv_srq* srq) {
    ibv_srq_attr attr{1000, 0, 0};
    const int result = ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR);
    return result == 0 || result == ENOMEM ? ibv_destroy_srq(srq) : result;
  });
}

void exhaust_qps(ibv_pd* pd) {
  ibv_cq* cq = ibv_create_cq(pd->context, 16, nullptr, nullptr, 0);
  REQUIRE(cq != nullptr);
  const auto create = [&](ibv_qp_type type) {
    ibv_qp_init_attr attr{nullptr, cq, cq, nullptr, {16, 16, 1, 1, 0}, type, 0};
    return ibv_create_qp(pd, &attr);
  };
  const auto create_rc = [&] { return create(IBV_QPT_RC); };
  const auto create_ud = [&] { return create(IBV_QPT_UD); };
  exhaust("QP", create_rc, ibv_destroy_qp);
  exhaust("QP in a group", create_ud, [](ibv_qp* qp) {
    const ibv_gid group{{0xff, 0x0e, 1}};
    int result = ibv_attach_mcast(qp, &group, 0);
    result = result == 0 ? ibv_detach_mcast(qp, &group, 0) : result;
    return result == 0 || result == ENOMEM ? ibv_destroy_qp(qp) : result;
  });
  REQUIRE(ibv_destroy_cq(cq) == 0);
}

void exhaust_context() {
  ibv_device* device = first_device();
  ibv_context* context = ibv_open_device(device);
  REQUIRE(context != nullptr);
  const auto open_another = [&] { return ibv_open_device(device); };
  const auto alloc_pd = [&] { return ibv_alloc_pd(context); };
  exhaust("second context", open_another, ibv_close_device);
  exhaust("PD", alloc_pd, ibv_dealloc_pd);
  ibv_pd* pd = alloc_pd();
  REQUIRE(pd != nullptr);
  exhaust_memory_objects(pd);
  exhaust_shared_queues(pd);
  exhaust_qps(pd);
  REQUIRE(ibv_dealloc_pd(pd) == 0);
  REQUIRE(ibv_close_device(context) == 0);
}

// With no other context, each of these joins the fabric and starts the device's threads.
TEST_CASE("a first open that fails leaves nothing behind") {
  ibv_device* device = first_device();
  const auto open = [&] { return ibv_open_device(device); };
  REQUIRE(ibv_close_device(open()) == 0);
  exhaust("first context", open, ibv_close_device);
}

TEST_CASE("an object that cannot be made leaves nothing behind") {
  // This round also loads libraries, and leaves libc with the stacks of threads.
  exhaust_context();
  const Census before = Census::now();
  exhaust_context();
  const Census after = Census::now();
  CHECK(after == before);
}

// Last, since librdmacm keeps the device open.
TEST_CASE("an rdma_cm id that cannot be made or bound leaves nothing behind") {
  rdma_event_channel* channel = rdma_create_event_channel();
  REQUIRE(channel != nullptr);
  exhaust("channel", rdma_create_event_channel, [](rdma_event_channel* other) {
    rdma_destroy_event_channel(other);
    return 0;
  });
  int fd = -1;
  const auto open_file = [&] {
    fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC);
    return fd >= 0 ? &fd : nullptr;
  };
  exhaust("the channel's file", open_file, [](const int* opened) { return close(*opened); });
  const auto create_id = [&] {
    rdma_cm_id* id = nullptr;
    return rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0 ? id : nullptr;
  };
  exhaust("id", create_id, [](rdma_cm_id* id) {
    const bool expected = rdma_listen(id, 0) == 0 || errno == ENOMEM;
    return expected ? rdma_destroy_id(id) : errno;
  });
  rdma_destroy_event_channel(channel);
}

}  // namespace
}  // namespace ndv::test
