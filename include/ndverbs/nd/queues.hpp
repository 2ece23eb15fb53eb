// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <cstdint>
#include <ndverbs/nd/memory.hpp>
#include <span>

struct ibv_cq;
struct ibv_qp;
struct ibv_srq;

namespace ndv::nd {
inline namespace v0 {

namespace detail {
struct CompletionQueueState;
struct QueuePairState;
struct SharedQueueState;
}  // namespace detail

enum class Request : uint32_t { kUnknown, kSend, kReceive, kRead, kWrite, kBind, kInvalidate };

struct Completion {
  uint64_t id = 0;                      // as given with the request
  std::error_code error;                // of completion_category()
  Request request = Request::kUnknown;  // devices do not tell after an error
  uint32_t bytes = 0;                   // that a receive took
  uint32_t queue_pair = 0;              // QueuePair::number()
};

class NDV_ND_API CompletionQueue : public detail::Handle<detail::CompletionQueueState> {
 public:
  // Does not wait. Returns how many it has stored.
  size_t poll(std::span<Completion> completions) const;
  // Finishes when there is something to poll, even if it came before the call. It may also finish
  // early, so poll in a loop.
  Operation<> notify() const;
  // Finishes at the next error, or receive of a message sent with Flags::kSolicit. What came before
  // the call does not count, so poll between the call and the wait.
  Operation<> notify_solicited() const;

  uint32_t size() const;
  void resize(uint32_t size) const;

  ibv_cq* native() const;
};

class NDV_ND_API SharedReceiveQueue : public detail::Handle<detail::SharedQueueState> {
 public:
  void receive(uint64_t id, std::span<const Buffer> buffers) const;
  void receive(uint64_t id, const Buffer& buffer) const { receive(id, {&buffer, 1}); }
  // Finishes when a message leaves fewer than `threshold` receives.
  Operation<> notify(uint32_t threshold) const;

  ibv_srq* native() const;
};

enum class Flags : uint32_t {
  kNone = 0,
  kSilent = 1,   // no completion on success; its slot is freed by the next request that has one
  kFence = 2,    // starts after earlier reads have finished
  kSolicit = 4,  // wakes the peer's notify_solicited()
  kInline = 8,   // the data is copied by the call, and need not be registered
};

constexpr Flags operator|(Flags left, Flags right) {
  return static_cast<Flags>(static_cast<uint32_t>(left) | static_cast<uint32_t>(right));
}

struct QueuePairOptions {
  CompletionQueue send_completions{};
  CompletionQueue receive_completions{};  // if empty, the same as for sends
  SharedReceiveQueue shared_receives{};   // if empty, the queue pair has its own
  uint32_t send_depth = 16;
  uint32_t receive_depth = 16;
  uint32_t send_buffers = 1;  // in one request
  uint32_t receive_buffers = 1;
  uint32_t inline_size = 0;
};

// One end of a reliable connection. Receives may be posted before it is connected. A full queue
// throws std::errc::not_enough_memory.
class NDV_ND_API QueuePair : public detail::Handle<detail::QueuePairState> {
 public:
  void receive(uint64_t id, std::span<const Buffer> buffers) const;
  void send(uint64_t id, std::span<const Buffer> buffers, Flags flags = {}) const;
  void read(uint64_t id, std::span<const Buffer> buffers, const RemoteBuffer& source,
            Flags flags = {}) const;
  void write(uint64_t id, std::span<const Buffer> buffers, const RemoteBuffer& target,
             Flags flags = {}) const;

  void receive(uint64_t id, const Buffer& buffer) const { receive(id, {&buffer, 1}); }
  void send(uint64_t id, const Buffer& buffer, Flags flags = {}) const {
    send(id, {&buffer, 1}, flags);
  }
  void read(uint64_t id, const Buffer& buffer, const RemoteBuffer& source, Flags flags = {}) const {
    read(id, {&buffer, 1}, source, flags);
  }
  void write(uint64_t id, const Buffer& buffer, const RemoteBuffer& target,
             Flags flags = {}) const {
    write(id, {&buffer, 1}, target, flags);
  }

  // The result, whose key is new, may be sent to the peer on this queue pair at once.
  RemoteBuffer bind(uint64_t id, const MemoryWindow& window, const MemoryRegion& region,
                    size_t offset, size_t length, Access access, Flags flags = {}) const;
  void invalidate(uint64_t id, const MemoryWindow& window, Flags flags = {}) const;

  // Every unfinished and later request completes with std::errc::operation_canceled.
  void flush() const;

  uint32_t number() const;
  ibv_qp* native() const;
};

}  // namespace v0
}  // namespace ndv::nd
