// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Random choices that can be made again: each follows from a key and a count alone.
#pragma once

#include <cstdint>

namespace ndv::host {

class Dice {
 public:
  Dice(uint64_t key, uint64_t count) : state_(key) { state_ = next() ^ count; }

  uint32_t between(uint32_t least, uint32_t most) { return least + next() % (most - least + 1); }
  bool happens(uint32_t times_per_million) { return next() % 1'000'000 < times_per_million; }

  // SplitMix64, which unlike the standard library's engines needs no time to seed.
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

 private:
  uint64_t state_;
};

}  // namespace ndv::host
