// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/strict/reporter.hpp"

#include <execinfo.h>
#include <sys/socket.h>

#include <cstdarg>
#include <cstdio>
#include <span>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/support.hpp"
#include "fabric/posix.hpp"

namespace ndv::strict {
namespace {

bool send_all(int socket, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return false;
    }
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
  return true;
}

size_t hash_of(const CallStack& stack) {
  const auto bytes = std::as_bytes(stack.frames());
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

CallStack stack_of_caller() {
  CallStack stack{};
  stack.depth = ::backtrace(reinterpret_cast<void**>(stack.addresses.data()),
                            static_cast<int>(stack.addresses.size()));
  return stack;
}

Reporter::Reporter(const std::string& collector, std::pmr::memory_resource* arena)
    : folder_(collector.substr(0, collector.rfind('/'))),
      name_(collector.substr(collector.rfind('/') + 1)),
      reported_(arena) {
  // The first one loads the unwinder.
  stack_of_caller();
}

void Reporter::report(FindingKind kind, Subject subject, std::initializer_list<Party> parties,
                      const char* format, ...) {
  fabric::Finding finding{};
  finding.variant = std::hash<std::string_view>()(format);
  size_t place = finding.variant;
  size_t count = 0;
  for (const Party& party : parties) {
    if (party.stack) {
      fabric::Finding::Party& entry = finding.parties.at(count++);
      std::snprintf(entry.deed.data(), entry.deed.size(), "%s", party.deed);
      entry.stack = *party.stack;
      place = place * 31 + hash_of(entry.stack);
    }
  }
  if (!reported_.insert(place).second) {
    return;
  }
  const host::KeepErrno keep_errno;
  const host::Uncancellable uncancellable;
  va_list values;
  va_start(values, format);
  std::vsnprintf(finding.sentence.data(), finding.sentence.size(), format, values);
  va_end(values);
  std::snprintf(finding.program.data(), finding.program.size(), "%s",
                program_invocation_short_name);
  finding.kind = kind;
  finding.pid = ::getpid();
  finding.qpn = subject.qpn;
  finding.has_wr_id = subject.wr_id ? 1 : 0;
  finding.wr_id = subject.wr_id.value_or(0);
  if (!send(finding)) {
    ::dprintf(STDERR_FILENO, "ndverbs: process %d cannot reach its ndv run to report: %s\n",
              finding.pid, finding.sentence.data());
  }
}

// The folder's path may be too long for a socket's address.
bool Reporter::send(const fabric::Finding& finding) const {
  const fabric::Descriptor folder(::open(folder_.c_str(), O_PATH | O_CLOEXEC));
  const fabric::Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::snprintf(address.sun_path, sizeof(address.sun_path), "/proc/thread-self/fd/%d/%s",
                folder.get(), name_.c_str());
  if (TEMP_FAILURE_RETRY(
          ::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address))) != 0 ||
      !send_all(socket.get(), std::as_bytes(std::span(&finding, 1)))) {
    return false;
  }
  const fabric::Descriptor maps(::open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC));
  std::array<std::byte, 4096> text;
  for (ssize_t length = 0; (length = ::read(maps.get(), text.data(), text.size())) > 0 &&
                           send_all(socket.get(), std::span(text).first(length));) {
  }
  return true;
}

}  // namespace ndv::strict
