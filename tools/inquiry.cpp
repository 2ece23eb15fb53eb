// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/inquiry.hpp"

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <chrono>
#include <optional>

#include "fabric/roster.hpp"
#include "fabric/socket.hpp"

namespace ndv::tools {
namespace {

constexpr std::chrono::seconds kPatience{3};

// A socket for each process may be more than the usual soft limit allows.
void allow_many_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

template <typename Record>
bool read_records(const fabric::Descriptor& file, off_t& offset, size_t count,
                  std::vector<Record>& records) {
  struct stat status {};
  const auto size = static_cast<off_t>(count * sizeof(Record));
  if (::fstat(file.get(), &status) != 0 || size > status.st_size - offset) {
    return false;
  }
  records.resize(count);
  offset += size;
  return ::pread(file.get(), records.data(), size, offset - size) == size;
}

// Empty if the process has left meanwhile.
std::optional<Response> read_response(const fabric::Descriptor& socket) {
  Response response;
  std::array<fabric::Descriptor, fabric::kAttachments> files;
  off_t offset = 0;
  if (fabric::receive_message(socket.get(), std::as_writable_bytes(std::span(&response.reply, 1)),
                              files) != sizeof(response.reply) ||
      !read_records(files[0], offset, response.reply.qps, response.qps) ||
      !read_records(files[0], offset, response.reply.regions, response.regions)) {
    return std::nullopt;
  }
  return response;
}

}  // namespace

Responses ask_all(const fabric::Directory& directory, const fabric::control::Request& request) {
  using Clock = std::chrono::steady_clock;
  allow_many_descriptors();
  Responses responses;
  std::vector<fabric::Descriptor> sockets;
  for (const uint32_t index : fabric::Roster(directory).member_indices()) {
    try {
      fabric::Descriptor socket =
          fabric::connect_to(directory.socket_path(fabric::Service::kControl, index));
      fabric::send_message(socket.get(), std::as_bytes(std::span(&request, 1)), {});
      sockets.push_back(std::move(socket));
    } catch (const std::system_error& error) {
      // Any other has just left, or is still arriving.
      responses.missing += error.code().value() == EAGAIN ? 1 : 0;
    }
  }
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (const fabric::Descriptor& socket : sockets) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd reply{socket.get(), POLLIN, 0};
    if (::poll(&reply, 1, std::max<int>(static_cast<int>(left.count()), 0)) != 1) {
      ++responses.missing;
    } else if (auto response = read_response(socket)) {
      responses.given.push_back(std::move(*response));
    }
  }
  return responses;
}

}  // namespace ndv::tools
