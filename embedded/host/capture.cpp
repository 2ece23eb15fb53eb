// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/capture.hpp"

#include <netinet/udp.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <span>

#include "abi/queue.h"
#include "embedded/host/keep_errno.hpp"
#include "embedded/host/support.hpp"
#include "engine/roce/grh.h"
#include "engine/roce/roce.h"
#include "fabric/capture_file.hpp"

namespace ndv::host {
namespace {

struct PacketHeader {
  u32 seconds;
  u32 nanoseconds;
  u32 captured;
  u32 length;
};

// Room for the packets of most frames, which then take one write.
constexpr size_t kBufferSize = size_t{256} * 1024;
constexpr size_t kLongestPayload = NDV_ROCE_MAX_PACKET - NDV_ROCE_OVERHEAD;
constexpr size_t kLongestRecord =
    sizeof(PacketHeader) + sizeof(ndv_grh) + sizeof(udphdr) + NDV_ROCE_MAX_PACKET;

u8* append(u8* at, const void* bytes, size_t size) {
  return std::copy_n(static_cast<const u8*>(bytes), size, at);
}

// Returns the record's end.
u8* append_packet(u8* at, const ndv_frame& frame, const timespec& time) {
  const u32 size = ndv_roce_size(&frame);
  const ndv_envelope envelope{ndv_roce_source_port(&frame), 0, false, false};
  udphdr udp{};
  udp.source = htobe16(envelope.source_port);
  udp.dest = htobe16(NDV_ROCE_PORT);
  udp.len = htobe16(sizeof(udp) + size);
  ndv_grh ip{};
  ndv_grh_build(&frame, &ip);
  const u32 ip_size = ndv_gid_is_ipv4(frame.path->dgid) ? sizeof(ip.v4) : sizeof(ip.v6);

  const u32 length = ip_size + sizeof(udp) + size;
  const PacketHeader header{static_cast<u32>(time.tv_sec), static_cast<u32>(time.tv_nsec), length,
                            length};
  at = append(at, &header, sizeof(header));
  at = append(at, reinterpret_cast<const u8*>(&ip + 1) - ip_size, ip_size);
  at = append(at, &udp, sizeof(udp));
  ndv_roce_write(&frame, &envelope, at);
  return at + size;
}

// Copies the part of a payload that begins at `offset`.
void read_part(const ndv_payload& payload, u32 offset, std::span<u8> sink) {
  for (ndv_span span : std::span(payload.spans, payload.count)) {
    const u32 skipped = std::min(offset, span.length);
    offset -= skipped;
    span.offset += skipped;
    span.length = std::min<size_t>(span.length - skipped, sink.size());
    const ndv_payload part{&span, 1};
    ndv_payload_read(&part, sink.data());
    sink = sink.subspan(span.length);
  }
}

}  // namespace

struct Capture::Workspace {
  Lock lock;
  std::array<u8, kLongestPayload> payload;
  std::array<u8, kBufferSize> records;
};

Capture::Capture(const std::string& path)
    : file_(fabric::open_capture(path)), workspace_(std::make_unique<Workspace>()) {
  struct stat status = {};
  fabric::check(::fstat(file_.get(), &status), "cannot examine the capture");
  id_ = (u64{status.st_dev} << 40 ^ status.st_ino) << 1 | 1;
}

Capture::~Capture() = default;

void Capture::add(const ndv_frame& frame, u32 mtu) const noexcept {
  const KeepErrno keep_errno;
  const Uncancellable uncancellable;
  const std::lock_guard guard(workspace_->lock);
  const bool has_payload = frame.header.op != NDV_FRAME_READ;
  const u32 total = has_payload ? frame.header.length : 0;
  mtu = std::min<u32>(mtu, kLongestPayload);
  // An InfiniBand port's frames are shown as RoCEv2 too.
  ndv_path path = *frame.path;
  path.slid = 0;
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);

  u8* const first = workspace_->records.data();
  u8* end = first;
  u32 offset = 0;
  do {
    const u32 length = std::min(total - offset, mtu);
    if (length != 0) {
      read_part(frame.payload, offset, std::span(workspace_->payload).first(length));
    }
    ndv_span span{nullptr, reinterpret_cast<uintptr_t>(workspace_->payload.data()), length, 0};
    ndv_frame part{frame.header, {&span, 1}, &path};
    part.header.length = has_payload ? length : frame.header.length;
    part.header.psn = (frame.header.psn + offset / mtu) & NDV_QPN_MASK;
    if (offset != 0) {
      part.header.flags &= ~NDV_FRAME_FIRST;
    }
    offset += length;
    if (offset != total) {
      part.header.flags &= NDV_FRAME_FIRST;
    }
    end = append_packet(end, part, time);
    if (offset == total || end + kLongestRecord > first + kBufferSize) {
      if (::write(file_.get(), first, end - first) != end - first) {
        debug("cannot write to the capture");
      }
      end = first;
    }
  } while (offset != total);
}

}  // namespace ndv::host
