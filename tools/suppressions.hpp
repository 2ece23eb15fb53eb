// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The reports that a user has asked not to see.
#pragma once

#include <string>
#include <vector>

#include "tools/report.hpp"

namespace ndv::tools {

class Suppressions {
 public:
  // Adds the lines KIND:PATTERN of a file. Throws std::invalid_argument, which names the line.
  void read(const std::string& path);
  bool silence(const Report& report) const;

 private:
  struct Rule {
    std::string kind;  // empty for all
    std::string pattern;
  };

  void add(std::string_view line);

  std::vector<Rule> rules_;
};

}  // namespace ndv::tools
