// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the fabric's cases share, on top of the verbs fixture.
#pragma once

#include <filesystem>
#include <string>

#include "abi/geometry.h"
#include "embedded/shm/ring.hpp"
#include "tests/verbs/suite.hpp"

namespace ndv::test {

// Short, since a socket's address is.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/ndverbs-test-XXXXXX";
};

size_t count_entries(const std::filesystem::path& folder);

// The number after `name` in a file such as /proc/self/status.
uint64_t field_of(const std::filesystem::path& file, const std::string& name, int base = 10);

// A frame, and the bytes that it describes.
class OwnedFrame {
 public:
  OwnedFrame(ndv_frame_op op, u32 length, u8 transport = NDV_QPT_RC);
  OwnedFrame(const OwnedFrame&) = delete;
  OwnedFrame& operator=(const OwnedFrame&) = delete;

  std::vector<u8> bytes;
  ndv_path path{};
  ndv_frame frame{};

 private:
  ndv_span span_{};
};

void put(shm::RingWriter& writer, const ndv_frame& frame, u64 receipt = 0);

// `a` in this process, and `b` in one that the case may stop or kill.
struct Apart {
  void connect(const Options& options = {});

  Peer peer;
  Host here;
  Host there{&peer};
  Endpoint a;
  Endpoint b;
};

// Gives up after one timeout, of the shortest length.
Options impatient();
// Waits for several such timeouts.
void outwait_timeouts();

}  // namespace ndv::test
