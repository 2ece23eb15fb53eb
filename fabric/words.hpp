// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reading the words and numbers that users type, or that another process sends.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ndv::fabric {

// Of a field that may lack its terminator.
template <size_t kSize>
std::string text_in(const std::array<char, kSize>& characters) {
  return {characters.data(), ::strnlen(characters.data(), kSize)};
}

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  return first == std::string_view::npos
             ? std::string_view()
             : text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

// Removes the first field, and its separator, from `text`.
inline std::string_view take_field(std::string_view& text, std::string_view separators) {
  const std::string_view field = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return trimmed(field);
}

// In any case of letters.
inline bool is_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(text, word, [](unsigned char one, unsigned char other) {
    return std::tolower(one) == std::tolower(other);
  });
}

inline std::string_view without_prefix(std::string_view text, std::string_view prefix) {
  return is_word(text.substr(0, prefix.size()), prefix) ? text.substr(prefix.size()) : text;
}

// Decimal, or hexadecimal after 0x.
inline std::optional<uint64_t> whole_number_in(std::string_view text) {
  const std::string_view digits = without_prefix(text, "0x");
  const char* end = std::to_address(digits.end());
  uint64_t number = 0;
  const auto read =
      std::from_chars(std::to_address(digits.begin()), end, number, digits == text ? 10 : 16);
  return read.ec == std::errc() && read.ptr == end ? std::optional(number) : std::nullopt;
}

// The `name` of each of `entries`, for a message.
template <typename Entries>
std::string list_of_names(const Entries& entries) {
  std::string list;
  for (const auto& entry : entries) {
    list.append(list.empty() ? "" : ", ").append(entry.name);
  }
  return list;
}

// The one of `entries` with that `name`, or null.
template <typename Entries>
auto find_by_name(const Entries& entries, std::string_view name) -> decltype(&entries[0]) {
  for (const auto& entry : entries) {
    if (is_word(name, entry.name)) {
      return &entry;
    }
  }
  return nullptr;
}

}  // namespace ndv::fabric
