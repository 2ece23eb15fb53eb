// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/command.hpp"

#include <algorithm>

namespace ndv::uverbs {

// A longer request comes from a later ABI, and is good as long as it asks for nothing new.
void Command::read_bytes(std::uint16_t id, std::span<std::byte> request, int error_if_short,
                         int error_if_long) const {
  const auto given = attributes_.input(id);
  require(given.size() >= request.size(), error_if_short, "the request is too short");
  const auto rest = given.subspan(request.size());
  require(std::all_of(rest.begin(), rest.end(), [](std::byte b) { return b == std::byte{0}; }),
          error_if_long, "the request has fields that are unknown");
  Attributes::copy_padded(request, given);
}

void Command::require_room(std::uint16_t id, std::size_t size, int error) const {
  require(attributes_.output(id).size() >= size, error, "there is no room for the response");
}

}  // namespace ndv::uverbs
