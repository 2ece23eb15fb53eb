// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A plausible request for each uverbs command.
#pragma once

#include "tests/fuzz/caller.hpp"

namespace ndv::fuzz {

struct VerbsRequest {
  Buffer core;
  Buffer driver{};
};

// `qpn` is where a QP is connected to, and `ring` the mapping that a resize replaces.
VerbsRequest verbs_request(Input& input, std::uint32_t number, std::uint32_t qpn,
                           std::uint64_t ring);

// Moves every address in the request that could be used into the arena, or just past it.
void confine(std::uint32_t number, VerbsRequest& request);

}  // namespace ndv::fuzz
