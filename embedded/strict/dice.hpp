// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Strict mode's choices. Each follows from the seed and from what the program itself has done in
// order, and not from a number that the fabric has given out, or from the time.
#pragma once

#include "embedded/host/dice.hpp"

namespace ndv::strict {

enum class Occasion : uint8_t { kRequest, kResponse, kRelaxedWrite };

class Dice : public host::Dice {
 public:
  // For the `count`th such occasion of the QP that its process has created as the `ordinal`th.
  Dice(uint32_t seed, uint32_t ordinal, Occasion occasion, uint64_t count)
      : host::Dice(uint64_t{seed} << 32 | ordinal, count << 8 | static_cast<uint8_t>(occasion)) {}
};

}  // namespace ndv::strict
