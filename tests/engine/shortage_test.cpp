// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The engine when its host runs out: each allocation, pin, page and claim is failed in turn.
#include <utility>

#include "tests/engine/checks.hpp"

namespace ndv::sim {
namespace {

struct Supply {
  bool grants() { return until_failure-- != 0; }

  int until_failure = -1;
  int blocks = 0;
  int pages = 0;  // pins and I/O pages
  int groups = 0;
} supply;

}  // namespace
}  // namespace ndv::sim

// NOLINTBEGIN(readability-identifier-naming): the linker's names for --wrap
extern "C" {
void* __real_ndv_alloc(size_t size, bool may_sleep);
void __real_ndv_free(void* memory);

void* __wrap_ndv_alloc(size_t size, bool may_sleep) {
  if (!ndv::sim::supply.grants()) {
    return nullptr;
  }
  ndv::sim::supply.blocks++;
  return __real_ndv_alloc(size, may_sleep);
}

void __wrap_ndv_free(void* memory) {
  ndv::sim::supply.blocks -= memory != nullptr ? 1 : 0;
  __real_ndv_free(memory);
}
}
// NOLINTEND(readability-identifier-naming)

namespace ndv::sim {
namespace {

struct alignas(kPageSize) Page {
  std::array<std::uint8_t, kPageSize> bytes;
};

int supply_page(void* address, ndv_pin* pin) {
  if (!supply.grants()) {
    return -ENOMEM;
  }
  supply.pages++;
  pin->address = address;
  return 0;
}

ndv_host_ops scarce_host() {
  ndv_host_ops ops{};
  ops.pin = [](void*, u64 address, u32, ndv_pin* pin) {
    return supply_page(reinterpret_cast<void*>(address), pin);
  };
  ops.create_io_page = [](void* owner, u64, ndv_pin* page) { return supply_page(owner, page); };
  ops.unpin = ops.destroy_io_page = [](void*, ndv_pin*) { supply.pages--; };
  ops.claim_qpns = [](void*, u32* first) {
    *first = NDV_QPN_BLOCK;
    return supply.grants() ? 0 : -ENOMEM;
  };
  ops.join_group = [](void*, const u8*) {
    if (!supply.grants()) {
      return -ENOMEM;
    }
    supply.groups++;
    return 0;
  };
  ops.leave_group = [](void*, const u8*) { supply.groups--; };
  ops.now = [](void*) -> u64 { return 1; };
  ops.debug = [](void*, u32, const char*) {};
  return ops;
}

// Makes one object of every kind, and destroys them all. The call that fails is made again.
class Life {
 public:
  void live() {
    open();
    create_memory_objects();
    create_cq();
    create_srq();
    create_qp(nullptr);
    create_qp(srq_);
    while (!undo_.empty()) {
      REQUIRE(undo_.back()() == 0);
      undo_.pop_back();
    }
  }

  int failures = 0;

 private:
  void insist(const std::function<int()>& call) {
    const Supply before = supply;
    if (const int result = call(); result != 0) {
      failures++;
      REQUIRE(result == -ENOMEM);
      REQUIRE(supply.pages == before.pages);
      REQUIRE(supply.groups == before.groups);
      REQUIRE(call() == 0);
    }
  }

  template <typename Object, typename Result>
  void later(Result (*destroy)(Object*), Object* object) {
    undo_.emplace_back([=] {
      if constexpr (std::is_void_v<Result>) {
        destroy(object);
        return 0;
      } else {
        return destroy(object);
      }
    });
  }

  // Each has a page to itself, and so needs a pin.
  ndv_mapping fresh(ndv_mapping_kind kind, ndv_mapping_access access, std::uint64_t size) {
    return {kind, {access}, {reinterpret_cast<std::uintptr_t>(&pages_.at(used_++))}, size, 0};
  }
  ndv_mapping ring(ndv_mapping_access access) {
    return fresh(NDV_MAPPING_MEMORY, access, kPageSize);
  }
  ndv_mapping words(ndv_mapping_access access, std::uint64_t count) {
    return fresh(NDV_MAPPING_COALESCED, access, 4 * count);
  }
  ndv_resize_request resize(ndv_mapping_access access, std::uint64_t old_ring) {
    return {{ring(access), {NDV_MAPPING_UNMAP, {}, {old_ring}, 0, 0}}};
  }

  void open() {
    const ndv_device_config config{&ops_, nullptr, kPageSize, kPageSize, 1};
    ndv_device* device = nullptr;
    insist([&] { return ndv_device_create(&config, &device); });
    later(ndv_device_destroy, device);
    const ndv_context_request request{
        NDV_ABI_VERSION, 0, {{NDV_MAPPING_IO_SPACE, {NDV_MAPPING_CACHED}, {}, kPageSize, 0}}};
    ndv_context_response response{};
    insist([&] {
      return ndv_context_create(device, pages_.data(), false, &request, &response, &context_);
    });
    later(ndv_context_destroy, context_);
    insist([&] { return ndv_pd_create(context_, &pd_); });
    later(ndv_pd_destroy, pd_);
  }

  void create_memory_objects() {
    const ndv_mr_attr attr{pd_,    {pages_.back().bytes.data(), nullptr, false}, 0, kPageSize, 0,
                           nullptr};
    const ndv_path path{};
    ndv_mr* mr = nullptr;
    ndv_mw* mw = nullptr;
    ndv_ah* ah = nullptr;
    insist([&] { return ndv_mr_create(&attr, &mr); });
    insist([&] { return ndv_mr_change(mr, &attr); });
    insist([&] { return ndv_mw_create(pd_, 2, &mw); });
    insist([&] { return ndv_ah_create(pd_, &path, true, &ah); });
    later(ndv_mr_destroy, mr);
    later(ndv_mw_destroy, mw);
    later(ndv_ah_destroy, ah);
  }

  void create_cq() {
    ndv_cq_attr attr{nullptr, 8, true};
    const ndv_cq_request request{
        sizeof(ndv_cqe),
        0,
        {ring(NDV_MAPPING_WRITE), words(NDV_MAPPING_READ, 2), words(NDV_MAPPING_WRITE, 1)}};
    ndv_cq_response response{};
    insist([&] { return ndv_cq_create(context_, &attr, &request, &response, &cq_); });
    later(ndv_cq_destroy, cq_);
    const ndv_resize_request larger = resize(NDV_MAPPING_WRITE, response.results[NDV_CQ_RING].id);
    ndv_resize_response resized{};
    u32 entries = 32;
    insist([&] { return ndv_cq_resize(cq_, &entries, &larger, &resized); });
  }

  void create_srq() {
    ndv_srq_attr attr{7, 1, 0};
    const ndv_srq_request request{{ring(NDV_MAPPING_READ), words(NDV_MAPPING_READ, 1)}};
    ndv_srq_response response{};
    insist([&] { return ndv_srq_create(pd_, nullptr, &attr, &request, &response, &srq_); });
    later(ndv_srq_destroy, srq_);
    const ndv_resize_request larger = resize(NDV_MAPPING_READ, response.results[NDV_SRQ_RING].id);
    ndv_resize_response resized{};
    attr.max_wr = 31;
    insist([&] { return ndv_srq_modify(srq_, &attr, NDV_SRQ_MAX_WR, &larger, &resized); });
  }

  // RC with its own receives, or UD in a group.
  void create_qp(ndv_srq* srq) {
    const ndv_qp_type type = srq != nullptr ? NDV_QPT_UD : NDV_QPT_RC;
    ndv_qp_init init{nullptr, type, cq_, cq_, srq, {4, 4, 1, 1, 0}, false};
    const ndv_qp_request request{{ring(NDV_MAPPING_READ), words(NDV_MAPPING_READ, 1),
                                  srq != nullptr ? ndv_mapping{} : words(NDV_MAPPING_MODIFY, 2)}};
    ndv_qp_response response{};
    ndv_qp* qp = nullptr;
    insist([&] { return ndv_qp_create(pd_, &init, &request, &response, &qp); });
    later(ndv_qp_destroy, qp);
    if (type == NDV_QPT_UD) {
      static constexpr u8 kGroup[NDV_GID_SIZE] = {0xff, 0x0e};
      insist([&] { return ndv_qp_attach_group(qp, kGroup); });
      undo_.emplace_back([qp] { return ndv_qp_detach_group(qp, kGroup); });
    }
  }

  const ndv_host_ops ops_ = scarce_host();
  std::vector<Page> pages_{16};
  std::size_t used_ = 1;  // the first is the I/O page
  std::vector<std::function<int()>> undo_;
  ndv_context* context_ = nullptr;
  ndv_pd* pd_ = nullptr;
  ndv_cq* cq_ = nullptr;
  ndv_srq* srq_ = nullptr;
};

TEST_CASE("whichever allocation or pin fails, the call can be made again and nothing leaks") {
  int successes = 0;
  for (bool failed = true; failed; successes++) {
    CAPTURE(successes);
    supply = {successes};
    Life life;
    life.live();
    const Supply left = std::exchange(supply, {});
    failed = left.until_failure < 0;
    REQUIRE(life.failures == (failed ? 1 : 0));
    REQUIRE(std::vector{left.blocks, left.pages, left.groups} == std::vector{0, 0, 0});
  }
  // Twelve pins, and a block for each of eleven objects, at the least.
  CHECK(successes > 23);
}

}  // namespace
}  // namespace ndv::sim
