// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/units.hpp"

#include <fmt/core.h>

#include <cmath>
#include <span>
#include <stdexcept>

#include "fabric/words.hpp"

namespace ndv::tools {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

constexpr Unit kTimeUnits[] = {
    {"s", 1e9},     {"sec", 1e9}, {"secs", 1e9}, {"ms", 1e6},    {"msec", 1e6},
    {"msecs", 1e6}, {"us", 1e3},  {"usec", 1e3}, {"usecs", 1e3}, {"µs", 1e3},
    {"ns", 1},      {"nsec", 1},  {"nsecs", 1},  {"", 1e3},
};
constexpr Unit kRatePrefixes[] = {
    {"", 1},        {"k", 1e3},     {"m", 1e6},     {"g", 1e9},     {"t", 1e12},
    {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}, {"ti", 0x1p40},
};

[[noreturn]] void refuse_value(std::string_view text, std::string_view cause) {
  throw std::invalid_argument(fmt::format("'{}' {}", text, cause));
}

struct Amount {
  double number;
  std::string_view unit;
};

Amount amount_in(std::string_view text) {
  const char* end = std::to_address(text.end());
  double number = 0;
  const auto read = std::from_chars(std::to_address(text.begin()), end, number);
  if (read.ec != std::errc() || !std::isfinite(number)) {
    refuse_value(text, "is not a number, with or without a unit");
  }
  if (std::signbit(number)) {
    refuse_value(text, "is not 0 or above");
  }
  if (read.ptr != end && *read.ptr == ',') {
    refuse_value(text, "has a comma; write a fraction with a point");
  }
  return {number, fabric::trimmed({read.ptr, end})};
}

std::string in_largest_unit(double number, std::initializer_list<Unit> units) {
  const Unit* unit = units.begin();
  while (unit + 1 != units.end() && number < unit->size) {
    ++unit;
  }
  return fmt::format("{:.6g}{}", number / unit->size, unit->name);
}

}  // namespace

uint64_t nanoseconds_in(std::string_view text) {
  const auto [number, name] = amount_in(text);
  const Unit* unit = fabric::find_by_name(kTimeUnits, name);
  if (unit == nullptr) {
    refuse_value(text, "has an unknown unit; use s, ms, us or ns");
  }
  const double nanoseconds = number * unit->size;
  if (nanoseconds > 60e9 || (nanoseconds < 1 && nanoseconds != 0)) {
    refuse_value(text, "is not 0, or from 1ns to 60s");
  }
  return std::llround(nanoseconds);
}

uint64_t bits_per_second_in(std::string_view text) {
  constexpr size_t kSuffix = 3;
  const auto [number, name] = amount_in(text);
  const size_t split = name.size() - std::min(name.size(), kSuffix);
  const bool is_bytes = fabric::is_word(name.substr(split), "bps");
  const Unit* prefix = fabric::find_by_name(kRatePrefixes, name.substr(0, split));
  if (prefix == nullptr ||
      !(name.empty() || is_bytes || fabric::is_word(name.substr(split), "bit"))) {
    refuse_value(text,
                 "has an unknown unit; use bit, kbit, mbit, gbit or tbit, or for bytes bps, "
                 "kbps, mbps, gbps or tbps");
  }
  const double rate = number * prefix->size * (is_bytes ? 8 : 1);
  if (rate < 1e3 || rate > 1e13) {
    refuse_value(text, "is not from 1kbit to 10tbit");
  }
  return std::llround(rate);
}

// A smaller one would be none at all.
uint32_t millionths_in(std::string_view percentage) {
  const auto [number, unit] = amount_in(percentage);
  if (!unit.empty() && unit != "%") {
    refuse_value(percentage, "is not a percentage");
  }
  if (number > 100 || (number < 0.0001 && number != 0)) {
    refuse_value(percentage, "is not 0, or from 0.0001 to 100");
  }
  return std::lround(number * 10'000);
}

std::string time_as_text(double nanoseconds) {
  return in_largest_unit(nanoseconds, {{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"ns", 1}});
}

std::string rate_as_text(double bits_per_second) {
  return in_largest_unit(bits_per_second,
                         {{"tbit", 1e12}, {"gbit", 1e9}, {"mbit", 1e6}, {"kbit", 1e3}, {"bit", 1}});
}

}  // namespace ndv::tools
