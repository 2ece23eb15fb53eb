// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Sends one request to every process of a fabric, and collects the responses.
#pragma once

#include <vector>

#include "fabric/control.hpp"

namespace ndv::tools {

struct Response {
  fabric::control::Reply reply;
  std::vector<fabric::control::QpRecord> qps;
  std::vector<fabric::control::RegionRecord> regions;
};

struct Responses {
  std::vector<Response> given;
  // These processes are stopped or very busy. They act on the request when they run again.
  unsigned missing = 0;
};

Responses ask_all(const fabric::Directory& directory, const fabric::control::Request& request);

}  // namespace ndv::tools
