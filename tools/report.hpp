// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A finding of strict mode, with its call stacks in words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fabric/finding.hpp"

namespace ndv::tools {

// What is not known is empty.
struct Frame {
  std::string function;
  std::string file;
  int line = 0;
  std::string module;
  uint64_t offset = 0;
};

struct Report {
  struct Stack {
    std::string deed;
    std::vector<Frame> frames;  // from the program's call into the device, up to main()
  };

  // `maps` is the text of the process's /proc/PID/maps.
  Report(const fabric::Finding& finding, const std::string& maps, uint32_t run_seed);

  std::string as_text() const;
  std::string as_json_line() const;

  std::string kind;
  std::string sentence;
  std::string program;
  int pid;
  uint32_t qpn;
  std::optional<uint64_t> wr_id;
  uint32_t seed;
  std::vector<Stack> stacks;
  // Equal for the same fault at the same place, in any process.
  std::string place;
};

}  // namespace ndv::tools
