// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/inquiry.hpp"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "fabric/roster.hpp"
#include "fabric/socket.hpp"

namespace ndv::fabric {
namespace {

constexpr std::chrono::seconds kPatience{3};
// Each takes a descriptor, and the asking program has a limit on those.
constexpr size_t kAskedAtOnce = 256;

template <typename Record>
bool read_records(const Descriptor& file, off_t& offset, size_t count,
                  std::vector<Record>& records) {
  struct stat status = {};
  const auto size = static_cast<off_t>(count * sizeof(Record));
  if (::fstat(file.get(), &status) != 0 || size > status.st_size - offset) {
    return false;
  }
  records.resize(count);
  offset += size;
  return ::pread(file.get(), records.data(), size, offset - size) == size;
}

// Empty if the process has left meanwhile.
std::optional<Response> read_response(const Descriptor& socket) {
  Response response;
  std::array<Descriptor, kAttachments> files;
  off_t offset = 0;
  if (receive_message(socket.get(), std::as_writable_bytes(std::span(&response.reply, 1)), files) !=
          sizeof(response.reply) ||
      !read_records(files[0], offset, response.reply.qps, response.qps) ||
      !read_records(files[0], offset, response.reply.regions, response.regions) ||
      !read_records(files[0], offset, response.reply.objects, response.objects) ||
      !read_records(files[0], offset, response.reply.cm_ids, response.cm_ids)) {
    return std::nullopt;
  }
  response.pid = peer_pid(socket.get());
  return response;
}

struct Asked {
  Descriptor socket;
  unsigned node;
};

void collect_responses(const std::vector<Asked>& asked, Responses& responses) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (const auto& [socket, node] : asked) {
    pollfd reply{socket.get(), POLLIN, 0};
    int ready = 0;
    do {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      ready = ::poll(&reply, 1, std::max<int>(static_cast<int>(left.count()), 0));
    } while (ready < 0 && errno == EINTR);
    if (ready != 1) {
      ++responses.missing;
    } else if (auto response = read_response(socket)) {
      response->node = node;
      responses.given.push_back(std::move(*response));
    }
  }
}

}  // namespace

Responses ask_all(const Directory& directory, const control::Request& request,
                  std::optional<unsigned> node) {
  Responses responses;
  std::vector<Asked> sockets;
  for (const Member& member : Roster(directory).members()) {
    if (node && member.node != *node) {
      continue;
    }
    try {
      Descriptor socket = connect_to(directory.socket_path(Service::kControl, member.index));
      send_message(socket.get(), std::as_bytes(std::span(&request, 1)), {});
      sockets.push_back({std::move(socket), member.node % kMaxNodes});
    } catch (const std::system_error& error) {
      if (error.code().value() == EMFILE) {
        throw;
      }
      // Any other has just left, or is still arriving.
      responses.missing += error.code().value() == EAGAIN ? 1 : 0;
    }
    if (sockets.size() == kAskedAtOnce) {
      collect_responses(std::exchange(sockets, {}), responses);
    }
  }
  collect_responses(sockets, responses);
  return responses;
}

}  // namespace ndv::fabric
