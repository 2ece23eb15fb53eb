// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A CQ, and an RC QP connected to itself, whose rings the test writes and reads by hand.
#pragma once

#include "tests/kernel/session.hpp"

namespace ndv::test {

inline constexpr std::uint32_t kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

struct WriteEntry {
  ndv_wqe_ctrl_seg ctrl;
  ndv_wqe_raddr_seg remote;
  ndv_wqe_data_seg local;
};

// A signalled RDMA write.
WriteEntry write_entry(std::uint64_t from, Region source, std::uint64_t to, Region target,
                       std::uint32_t length);

inline std::span<std::uint8_t> bytes_at(void* start, std::size_t length) {
  return {static_cast<std::uint8_t*>(start), length};
}

class RawCq {
 public:
  explicit RawCq(Session& session);

  std::uint32_t handle() const { return handle_; }
  std::span<std::uint8_t> ring_bytes() const { return bytes_at(ring_.data(), ring_.size_bytes()); }
  std::span<std::uint8_t> record_bytes() const { return bytes_at(record_, sizeof(*record_)); }
  bool empty() const;
  // Waits for a completion and consumes it.
  ndv_cqe next();

 private:
  std::span<ndv_cqe> ring_;
  ndv_cq_record* record_;
  std::uint32_t handle_;
  std::uint32_t consumed_ = 0;
};

class RawQp {
 public:
  RawQp(Session& session, const RawCq& cq);

  std::uint32_t number() const { return number_; }
  std::uint32_t handle() const { return handle_; }
  std::span<std::uint8_t> ring_bytes() const { return {ring_, ndv_ring_bytes(geometry_.send)}; }
  std::span<std::uint8_t> record_bytes() const { return bytes_at(record_, sizeof(*record_)); }
  ibv_qp_state state() const;

  // Writes the entry and the record, and leaves the doorbell to the caller.
  void post(WriteEntry entry);
  void set_record(std::uint32_t posted);
  int ring() const { return ring_doorbell(session_.fd(), number_); }

 private:
  void connect_to_itself();

  Session& session_;
  ndv_qp_geometry geometry_{};
  std::uint8_t* ring_;
  ndv_producer_record* record_;
  std::uint32_t handle_;
  std::uint32_t number_;
  std::uint32_t posted_ = 0;
};

// Two registered buffers, the source filled with bytes that differ from page to page.
struct Transfer {
  Transfer(Session& session, std::size_t length);

  WriteEntry entry() const;
  bool arrived() const;
  bool untouched() const;

  Pages source;
  Pages target;
  Region source_region;
  Region target_region;
};

}  // namespace ndv::test
