// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/run.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "fabric/capture_file.hpp"
#include "tools/environment.hpp"

namespace ndv::tools {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

}  // namespace

int run(const RunOptions& options, char** command) {
  enter_embedded_environment(options.fabric, options.shape);
  if (options.starts_capture) {
    fabric::start_capture(options.shape.capture);
  }
  ::execvp(command[0], command);
  const int error = errno;
  std::fprintf(stderr, "ndv: cannot run %s: %s\n", command[0], std::strerror(error));
  return error == ENOENT ? kNotFound : kCannotExecute;
}

}  // namespace ndv::tools
