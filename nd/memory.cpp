// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/objects.hpp"

namespace ndv::nd {
inline namespace v0 {

using detail::fail;
using detail::Handles;

static_assert(static_cast<int>(Access::kLocalWrite) == IBV_ACCESS_LOCAL_WRITE &&
              static_cast<int>(Access::kRemoteWrite) == IBV_ACCESS_REMOTE_WRITE &&
              static_cast<int>(Access::kRemoteRead) == IBV_ACCESS_REMOTE_READ &&
              static_cast<int>(Access::kBindWindows) == IBV_ACCESS_MW_BIND);

detail::RegionState::~RegionState() {
  deregister();
}

int detail::RegionState::deregister() {
  ibv_mr* registered = mr.exchange(nullptr);
  if (registered == nullptr) {
    return EINVAL;
  }
  const int error = error_of(ibv_dereg_mr(registered));
  if (error != 0) {
    mr = registered;
  }
  return error;
}

void detail::RegionState::check_range(size_t offset, size_t length) const {
  if (offset > memory.size() || length > memory.size() - offset) {
    fail(ERANGE, "the range ends past the region");
  }
}

Operation<MemoryRegion> Adapter::register_memory(std::span<std::byte> memory, Access access) const {
  const auto region = std::make_shared<detail::RegionState>(state_of(*this));
  region->memory = memory;
  const auto job = [&state = *region, access] {
    ibv_mr* mr = ibv_reg_mr(state.adapter->pd.get(), state.memory.data(), state.memory.size(),
                            static_cast<unsigned>(access));
    if (mr == nullptr) {
      return detail::last_error();
    }
    state.local_key = mr->lkey;
    state.remote_key = mr->rkey;
    state.mr = mr;
    return 0;
  };
  return Handles::operation<MemoryRegion>(
      region->scheduler().start_job(region, "cannot register memory", job), region);
}

Operation<> MemoryRegion::deregister() const {
  const auto& region = state_of(*this);
  return Handles::operation(region->scheduler().start_job(
      region, "cannot deregister memory", [&state = *region] { return state.deregister(); }));
}

std::span<std::byte> MemoryRegion::memory() const {
  return state_of(*this)->memory;
}

Buffer MemoryRegion::buffer() const {
  return buffer(0, memory().size());
}

Buffer MemoryRegion::buffer(size_t offset, size_t length) const {
  const auto& region = *state_of(*this);
  region.check_range(offset, length);
  if (!std::in_range<uint32_t>(length)) {
    fail(EMSGSIZE, "a buffer holds less than 4 GiB");
  }
  return {reinterpret_cast<uintptr_t>(region.memory.data()) + offset, static_cast<uint32_t>(length),
          region.local_key};
}

RemoteBuffer MemoryRegion::remote() const {
  const auto& region = *state_of(*this);
  return {reinterpret_cast<uintptr_t>(region.memory.data()), region.memory.size(),
          region.remote_key};
}

ibv_mr* MemoryRegion::native() const {
  return state_of(*this)->mr;
}

RemoteBuffer RemoteBuffer::from(uint64_t offset) const {
  if (offset > length) {
    fail(ERANGE, "the offset is past the remote buffer");
  }
  return {address + offset, length - offset, key};
}

MemoryWindow Adapter::create_memory_window() const {
  auto window = std::make_shared<detail::WindowState>(state_of(*this));
  window->mw.reset(detail::created(ibv_alloc_mw(native_protection_domain(), IBV_MW_TYPE_2),
                                   "cannot create a memory window"));
  return Handles::wrap<MemoryWindow>(std::move(window));
}

ibv_mw* MemoryWindow::native() const {
  return state_of(*this)->mw.get();
}

}  // namespace v0
}  // namespace ndv::nd
