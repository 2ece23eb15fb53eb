// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Strict mode's choices. Each follows from the seed and from what the program itself has done in
// order, and not from a number that the fabric has given out, or from the time.
#pragma once

#include <cstdint>

namespace ndv::strict {

enum class Occasion : uint8_t { kRequest, kResponse, kRelaxedWrite };

class Dice {
 public:
  // For the `count`th such occasion of the QP that its process has created as the `ordinal`th.
  Dice(uint32_t seed, uint32_t ordinal, Occasion occasion, uint64_t count)
      : state_(uint64_t{seed} << 32 | ordinal) {
    state_ = next() ^ (count << 8 | static_cast<uint8_t>(occasion));
  }

  uint32_t between(uint32_t least, uint32_t most) { return least + next() % (most - least + 1); }

 private:
  // SplitMix64, which unlike the standard library's engines needs no time to seed.
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  uint64_t state_;
};

}  // namespace ndv::strict
