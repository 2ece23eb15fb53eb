// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The processes of a measurement, and the sockets between them.
#pragma once

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace ndv::bench {

template <typename Result>
Result need(Result result, const char* what) {
  if (!result) {
    throw std::runtime_error(std::string(what) + " failed");
  }
  return result;
}

// Joins two processes. It is made before they fork, and each then keeps one end.
class Line {
 public:
  Line() { need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends_.data()) == 0, "socketpair"); }

  // With the other end closed here, the other process's death ends a wait for it.
  int keep(bool first) const {
    close(ends_[first ? 1 : 0]);
    return ends_[first ? 0 : 1];
  }

 private:
  std::array<int, 2> ends_{};
};

// Returns once the other process has called it too.
template <typename Value = char>
Value trade(int socket, Value value = {}) {
  need(write(socket, &value, sizeof(value)) > 0 && read(socket, &value, sizeof(value)) > 0,
       "reaching the other process");
  return value;
}

inline bool fork_and_be_parent() {
  const pid_t child = fork();
  need(child >= 0, "fork");
  return child != 0;
}

inline void await_children() {
  for (int status = 0; wait(&status) > 0;) {
    need(status == 0, "another process");
  }
}

// Calls `measure(leads, socket)` here and in a child, and prints the figure that it returns here.
template <typename Measure>
void run_both_sides(Measure measure) {
  const Line line;
  const bool leads = fork_and_be_parent();
  const double figure = measure(leads, line.keep(leads));
  if (leads) {
    await_children();
    std::printf("%g\n", figure);
  }
}

using Arguments = std::vector<std::string>;

// A program's whole main(). Its forked processes end here too.
inline int run_program(int argc, char** argv, void (*run)(const Arguments&)) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
    return 1;
  }
}

}  // namespace ndv::bench
