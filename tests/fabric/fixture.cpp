// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/fabric/fixture.hpp"

#include <algorithm>
#include <fstream>

namespace ndv::test {

TemporaryFolder::TemporaryFolder() {
  must_hold(mkdtemp(path_.data()) != nullptr, "mkdtemp");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

size_t count_entries(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

uint64_t field_of(const std::filesystem::path& file, const std::string& name, int base) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(name + ":")) {
      return std::stoull(line.substr(name.size() + 1), nullptr, base);
    }
  }
  throw std::runtime_error(file.string() + " has no " + name);
}

OwnedFrame::OwnedFrame(ndv_frame_op op, u32 length, u8 transport) : bytes(length) {
  static u32 state = 1;
  std::ranges::generate(bytes, [] { return (state = state * 1664525 + 1013904223) >> 24; });
  span_ = {nullptr, reinterpret_cast<uintptr_t>(bytes.data()), length, 0};
  frame.header.op = op;
  frame.header.flags = NDV_FRAME_FIRST | NDV_FRAME_LAST;
  frame.header.transport = transport;
  frame.header.length = length;
  frame.header.total = length;
  frame.payload = {&span_, 1};
  frame.path = &path;
}

void put(shm::RingWriter& writer, const ndv_frame& frame, u64 receipt) {
  const auto reservation = writer.reserve(frame, receipt, {});
  shm::RingWriter::fill(reservation, frame);
  shm::RingWriter::publish(reservation);
}

void Apart::connect(const Options& options) {
  a = Endpoint(here, options);
  b = Endpoint(there, options);
  join(a, b);
}

Options impatient() {
  return {.timeout = 1, .retries = 0};
}

void outwait_timeouts() {
  std::this_thread::sleep_for(std::chrono::milliseconds(60));
}

}  // namespace ndv::test
