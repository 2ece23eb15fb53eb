// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/capture.hpp"

#include <netinet/udp.h>
#include <sys/stat.h>

#include <vector>

#include "abi/queue.h"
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

using Records = std::vector<u8>;

void append(Records& records, const void* bytes, size_t size) {
  records.insert(records.end(), static_cast<const u8*>(bytes),
                 static_cast<const u8*>(bytes) + size);
}

void append_packet(Records& records, const ndv_frame& frame, const timespec& time) {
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
  append(records, &header, sizeof(header));
  append(records, reinterpret_cast<const u8*>(&ip + 1) - ip_size, ip_size);
  append(records, &udp, sizeof(udp));
  records.resize(records.size() + size);
  ndv_roce_write(&frame, &envelope, &records[records.size() - size]);
}

Records packets_of(const ndv_frame& whole, u32 mtu) {
  const bool has_payload = whole.header.op != NDV_FRAME_READ;
  std::vector<u8> payload(has_payload ? whole.header.length : 0);
  if (!payload.empty()) {
    ndv_payload_read(&whole.payload, payload.data());
  }
  // An InfiniBand port's frames are shown as RoCEv2 too.
  ndv_path path = *whole.path;
  path.slid = 0;
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);

  Records records;
  u32 offset = 0;
  do {
    const u32 length = std::min<u32>(payload.size() - offset, mtu);
    ndv_span span{nullptr, reinterpret_cast<uintptr_t>(payload.data() + offset), length, 0};
    ndv_frame part{whole.header, {&span, 1}, &path};
    part.header.length = has_payload ? length : whole.header.length;
    part.header.psn = (whole.header.psn + offset / mtu) & NDV_QPN_MASK;
    if (offset != 0) {
      part.header.flags &= ~NDV_FRAME_FIRST;
    }
    offset += length;
    if (offset != payload.size()) {
      part.header.flags &= NDV_FRAME_FIRST;
    }
    append_packet(records, part, time);
  } while (offset != payload.size());
  return records;
}

}  // namespace

Capture::Capture(const std::string& path) : file_(fabric::open_capture(path)) {
  struct stat status {};
  fabric::check(::fstat(file_.get(), &status), "cannot examine the capture");
  id_ = (u64{status.st_dev} << 40 ^ status.st_ino) << 1 | 1;
}

void Capture::add(const ndv_frame& frame, u32 mtu) const noexcept {
  const Uncancellable uncancellable;
  try {
    const Records records = packets_of(frame, mtu);
    if (::write(file_.get(), records.data(), records.size()) != std::ssize(records)) {
      debug("cannot write to the capture");
    }
  } catch (const std::bad_alloc& error) {
    debug(error.what());
  }
}

}  // namespace ndv::host
