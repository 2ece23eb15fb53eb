// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Sends one request to every process of a fabric or a node, and collects the responses.
#pragma once

#include <vector>

#include "fabric/control.hpp"

namespace ndv::fabric {

struct Response : control::Report {
  control::Reply reply;
  unsigned node = 0;
  pid_t pid = 0;  // in the asking process's namespace; 0 if it is not in it
};

struct Responses {
  std::vector<Response> given;
  // These processes are stopped or very busy. They act on the request when they run again.
  unsigned missing = 0;
};

Responses ask_all(const Directory& directory, const control::Request& request,
                  std::optional<unsigned> node = {});

}  // namespace ndv::fabric
