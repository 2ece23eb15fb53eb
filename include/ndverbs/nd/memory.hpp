// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cstddef>
#include <cstdint>
#include <ndverbs/nd/handle.hpp>
#include <ndverbs/nd/operation.hpp>
#include <span>

struct ibv_mr;
struct ibv_mw;

namespace ndv::nd {
inline namespace v0 {

namespace detail {
struct RegionState;
struct WindowState;
}  // namespace detail

// Any region can be sent from. No flag implies another, and devices refuse kRemoteWrite without
// kLocalWrite.
enum class Access : uint32_t {
  kNone = 0,
  kLocalWrite = 1,  // receive, or read from a peer, into it
  kRemoteWrite = 2,
  kRemoteRead = 4,
  kBindWindows = 16,
};

constexpr Access operator|(Access left, Access right) {
  return static_cast<Access>(static_cast<uint32_t>(left) | static_cast<uint32_t>(right));
}

// Part of a region, for a request. It does not keep the region alive.
struct Buffer {
  uint64_t address = 0;
  uint32_t length = 0;
  uint32_t key = 0;
};

// What a peer needs to read or write a region or window. In host byte order.
struct RemoteBuffer {
  uint64_t address = 0;
  uint64_t length = 0;
  uint32_t key = 0;
  uint32_t reserved = 0;

  // What lies `offset` bytes further on.
  NDV_ND_API RemoteBuffer from(uint64_t offset) const;
};

// The memory stays the caller's, and has to outlive the registration.
class NDV_ND_API MemoryRegion : public detail::Handle<detail::RegionState> {
 public:
  std::span<std::byte> memory() const;
  Buffer buffer() const;
  Buffer buffer(size_t offset, size_t length) const;
  RemoteBuffer remote() const;

  // For every handle of the region. Fails while a window is bound to it.
  Operation<> deregister() const;

  // Null once deregistered.
  ibv_mr* native() const;
};

// Remote access to part of a region through one queue pair, which binds and invalidates it. It
// keeps alive the regions and queue pairs that it has been bound with.
class NDV_ND_API MemoryWindow : public detail::Handle<detail::WindowState> {
 public:
  ibv_mw* native() const;
};

}  // namespace v0
}  // namespace ndv::nd
