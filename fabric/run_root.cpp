// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/run_root.hpp"

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "fabric/posix.hpp"

namespace ndv::fabric {
namespace {

// PID:START:FABRIC. The start time tells the root from a process that has the same id later, or in
// another namespace.
constexpr const char* kRootVariable = "NDV_RUN_ROOT";

struct ProcessRecord {
  pid_t pid = 0;
  pid_t parent = 0;
  uint64_t start = 0;

  std::string label() const { return std::to_string(pid) + ":" + std::to_string(start) + ":"; }
};

// Reads the number that follows the first `skipped` spaces.
template <typename Number>
bool read_field(std::string_view text, unsigned skipped, Number& number) {
  for (; skipped > 0; --skipped) {
    const size_t space = text.find(' ');
    if (space == std::string_view::npos) {
      return false;
    }
    text.remove_prefix(space + 1);
  }
  return std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
}

std::optional<ProcessRecord> read_process(const std::string& name) {
  const Descriptor file(::open(("/proc/" + name + "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> text{};
  if (!file || ::read(file.get(), text.data(), text.size() - 1) <= 0) {
    return std::nullopt;
  }
  // Field 2 is the command's name, which may hold any character. The others needed are 4 and 22.
  const char* name_end = std::strrchr(text.data(), ')');
  ProcessRecord record;
  if (name_end != nullptr && read_field(text.data(), 0, record.pid) &&
      read_field(name_end, 4 - 2, record.parent) && read_field(name_end, 22 - 2, record.start)) {
    return record;
  }
  return std::nullopt;
}

// A /proc that was mounted for another PID namespace has ids that mean nothing here.
std::optional<ProcessRecord> read_this_process() {
  const auto self = read_process("self");
  return self && self->pid == ::getpid() && self->parent == ::getppid() ? self : std::nullopt;
}

std::string_view value_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::optional<ProcessRecord> recorded_root() {
  const std::string_view recorded = value_of(kRootVariable);
  auto process = recorded.empty() ? std::nullopt : read_this_process();
  while (process && !recorded.starts_with(process->label())) {
    const auto parent = read_process(std::to_string(process->parent));
    // A younger one has only taken the id of a parent that has just ended.
    process = parent && parent->start <= process->start ? parent : std::nullopt;
  }
  return process;
}

}  // namespace

bool is_placement_off() {
  const std::string_view value = value_of(kNoPlacementVariable);
  return !value.empty() && value != "0";
}

void start_run(const std::string& fabric_path) {
  const auto outer = recorded_root();
  if (outer && value_of(kRootVariable) == outer->label() + fabric_path) {
    return;
  }
  const auto self = read_this_process();
  check(::setenv(kRootVariable, self ? (self->label() + fabric_path).c_str() : "", 1),
        kRootVariable);
}

std::optional<pid_t> find_run_root() {
  const auto root = recorded_root();
  return root ? std::optional(root->pid) : std::nullopt;
}

}  // namespace ndv::fabric
