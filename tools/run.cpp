// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/run.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>

#include "fabric/capture_file.hpp"
#include "fabric/witness.hpp"
#include "tools/child.hpp"
#include "tools/collector.hpp"
#include "tools/environment.hpp"

namespace ndv::tools {
namespace {

constexpr int kFoundWanting = 66;
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

int become(char** command) {
  ::execvp(command[0], command);
  const int error = errno;
  std::fprintf(stderr, "ndv: cannot run %s: %s\n", command[0], std::strerror(error));
  return error == ENOENT ? kNotFound : kCannotExecute;
}

// For a program that looks at `ulimit -l`. The device does not go by it.
void show_memlock(uint64_t bytes) {
  rlimit limit{};
  if (bytes != fabric::DeviceLimits::kUnlimited && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    limit.rlim_cur = std::min<rlim_t>(bytes, limit.rlim_max);
    fabric::check(::setrlimit(RLIMIT_MEMLOCK, &limit), "cannot set the locked-memory limit");
  }
}

struct Outcome {
  int wait_status = 0;
  bool has_traffic = true;
  size_t reports = 0;
};

Outcome supervise(const RunOptions& options, fabric::Trial trial, char** command) {
  const fabric::Directory directory(fabric::default_path());
  std::optional<Collector> collector;
  std::optional<fabric::Witness> witness;
  if (options.is_strict) {
    collector.emplace(directory, trial.seed.value(), options.suppressions, options.report_file);
    trial.collector = collector->path();
    trial.to_environment();
  }
  if (options.expects_traffic) {
    witness.emplace(directory);
  }
  const int status = run_as_child([&] { return become(command); },
                                  [&] { collector ? collector->start() : void(); });
  return {status, !witness || witness->conclude(), collector ? collector->finish() : 0};
}

int judge(const RunOptions& options, const fabric::Trial& trial, char** command) {
  const Outcome outcome = supervise(options, trial, command);
  if (outcome.wait_status != 0) {
    if (options.is_strict && outcome.reports == 0) {
      std::fprintf(stderr, "ndv: %s has failed under --strict --seed %u\n", command[0],
                   trial.seed.value());
    }
    return end_like(outcome.wait_status);
  }
  if (!outcome.has_traffic) {
    std::fprintf(stderr, "ndv: %s succeeded, but the device carried no traffic for it\n",
                 command[0]);
  }
  return outcome.has_traffic && outcome.reports == 0 ? 0 : kFoundWanting;
}

}  // namespace

int run(const RunOptions& options, char** command) {
  enter_embedded_environment(options.fabric, options.shape);
  if (options.starts_capture) {
    fabric::start_capture(options.shape.capture);
  }
  fabric::Trial trial = options.trial;
  if (options.is_strict) {
    trial.seed = options.seed.value_or(trial.seed.value_or(std::random_device()() % 1'000'000));
  }
  trial.to_environment();
  show_memlock(trial.limits().memlock);
  return options.expects_traffic || options.is_strict ? judge(options, trial, command)
                                                      : become(command);
}

}  // namespace ndv::tools
