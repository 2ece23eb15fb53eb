// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/capture.hpp"

#include <fstream>
#include <iterator>

#include "fabric/capture_file.hpp"
#include "tests/fabric/fixture.hpp"

namespace ndv::test {

TEST_CASE_METHOD(TemporaryFolder, "a long frame in several pieces is captured byte for byte") {
  constexpr u32 kMtu = 1024;
  constexpr u32 kPackets = 700;
  constexpr size_t kFileHeader = 24;
  constexpr size_t kHeaders = 16 + 40 + 8 + 12;  // of the record, IPv6, UDP and the transport
  constexpr size_t kRecord = kHeaders + kMtu + 4;
  OwnedFrame owned(NDV_FRAME_SEND, kPackets * kMtu);
  const auto first = reinterpret_cast<uintptr_t>(owned.bytes.data());
  std::array<ndv_span, 3> pieces{{{nullptr, first, 1500, 0},
                                  {nullptr, first + 1500, 10, 0},
                                  {nullptr, first + 1510, kPackets * kMtu - 1510, 0}}};
  owned.frame.payload = {pieces.data(), pieces.size()};
  owned.frame.path = &owned.path;
  for (size_t i = 0; i < owned.bytes.size(); ++i) {
    owned.bytes[i] = i % 251;
  }

  const std::string name = path() + "/capture";
  fabric::start_capture(name);
  host::Capture(name).add(owned.frame, kMtu);

  std::ifstream file(name, std::ios::binary);
  const std::vector<u8> written(std::istreambuf_iterator<char>(file), {});
  REQUIRE(written.size() == kFileHeader + kPackets * kRecord);
  std::vector<u8> payloads;
  for (size_t at = kFileHeader + kHeaders; at < written.size(); at += kRecord) {
    payloads.insert(payloads.end(), &written[at], &written[at + kMtu]);
  }
  CHECK((payloads == owned.bytes));
}

}  // namespace ndv::test
