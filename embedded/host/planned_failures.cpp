// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/planned_failures.hpp"

#include <atomic>
#include <span>

#include "embedded/host/run_settings.hpp"
#include "embedded/host/support.hpp"

namespace ndv::host {
namespace {

// One for each planned failure, once a call has been counted. They outlast the exit handlers.
std::span<std::atomic<u64>> counted_calls;

}  // namespace

int planned_error(std::string_view verb) {
  const auto& failures = run_settings().trial.failures();
  [[maybe_unused]] static const bool is_ready = [&] {
    static auto& counts = *new std::vector<std::atomic<u64>>(failures.size());
    counted_calls = counts;
    return true;
  }();
  int error = 0;
  for (size_t index = 0; index < failures.size(); ++index) {
    if (failures[index].concerns(verb) && ++counted_calls[index] == failures[index].nth) {
      error = failures[index].error;
    }
  }
  return error;
}

void forget_counted_calls() {
  for (std::atomic<u64>& count : counted_calls) {
    count = 0;
  }
}

}  // namespace ndv::host
