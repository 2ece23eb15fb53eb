// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/collector.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstdio>
#include <cstring>
#include <random>

namespace ndv::tools {
namespace {

bool write_all(int fd, std::string_view text) {
  for (ssize_t written = 0; !text.empty(); text.remove_prefix(written)) {
    written = ::write(fd, text.data(), text.size());
    if (written < 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

Collector::Collector(const fabric::Directory& directory, uint32_t seed, Suppressions suppressions,
                     const std::string& json_path)
    : directory_(directory),
      seed_(seed),
      suppressions_(std::move(suppressions)),
      json_path_(json_path),
      name_("reports-" + std::to_string(std::random_device()())),
      listener_(fabric::check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  if (!json_path.empty()) {
    json_ = fabric::Descriptor(fabric::check(
        ::open(json_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666),
        ("cannot write " + json_path).c_str()));
  }
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", directory_.fd(),
                name_.c_str());
  fabric::check(::fchmod(listener_.get(), 0600), "cannot protect a socket");
  fabric::check(::bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)),
                ("cannot bind " + path()).c_str());
  directory_.share(name_);
  fabric::check(::listen(listener_.get(), SOMAXCONN), "cannot listen");
}

Collector::~Collector() {
  stop();
  ::unlinkat(directory_.fd(), name_.c_str(), 0);
}

void Collector::start() {
  thread_ = std::thread([this] { serve(); });
}

// Those who have connected are still accepted after this, and then accept() fails.
void Collector::stop() {
  ::shutdown(listener_.get(), SHUT_RD);
  if (thread_.joinable()) {
    thread_.join();
  }
}

size_t Collector::finish() {
  stop();
  if (json_error_ != 0) {
    fabric::fail(json_error_, "cannot write " + json_path_);
  }
  return places_.size();
}

void Collector::serve() {
  while (const fabric::Descriptor caller{static_cast<int>(
      TEMP_FAILURE_RETRY(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)))}) {
    hear(caller.get());
  }
}

// A process that is stopped half-way must not keep the run from ending.
void Collector::hear(int caller) {
  const timeval patience{10, 0};
  ::setsockopt(caller, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  std::string message;
  std::array<char, 65536> piece;
  for (ssize_t length = 0;
       (length = TEMP_FAILURE_RETRY(::read(caller, piece.data(), piece.size()))) > 0;) {
    message.append(piece.data(), length);
  }
  fabric::Finding finding{};
  if (message.copy(reinterpret_cast<char*>(&finding), sizeof(finding)) == sizeof(finding) &&
      static_cast<size_t>(finding.kind) < fabric::kFindingKinds.size()) {
    publish(Report(finding, message.substr(sizeof(finding)), seed_));
  }
}

void Collector::publish(const Report& report) {
  if (suppressions_.silence(report) || !places_.insert(report.place).second) {
    return;
  }
  write_all(STDERR_FILENO, report.as_text());
  if (json_ && !write_all(json_.get(), report.as_json_line())) {
    json_error_ = errno;
  }
}

}  // namespace ndv::tools
