// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/suppressions.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "fabric/words.hpp"

namespace ndv::tools {
namespace {

// A function goes by its whole name or its last part. A library goes by its path, its file's name,
// or that up to .so or with fewer numbers behind it. A source file goes by the end of its path.
bool matches(const std::string& pattern, const Frame& frame) {
  const std::string file = std::filesystem::path(frame.module).filename();
  const auto fits = [](const std::string& glob, const std::string& name) {
    return !name.empty() && ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  return fits(pattern, frame.function) || fits("*::" + pattern, frame.function) ||
         fits(pattern, frame.file) || fits("*/" + pattern, frame.file) ||
         fits(pattern, frame.module) || fits(pattern, file) ||
         (file.find(".so") != std::string::npos && fits(pattern + ".*", file));
}

}  // namespace

void Suppressions::add(std::string_view line) {
  if (line.find('\0') != std::string_view::npos) {
    throw std::invalid_argument("this is not text in UTF-8");
  }
  line = fabric::take_field(line, "#");
  if (line.empty()) {
    return;
  }
  const std::string_view name = fabric::take_field(line, ":");
  const auto* kind = fabric::find_by_name(fabric::kFindingKinds, name);
  if (kind == nullptr && name != "*") {
    throw std::invalid_argument(
        fmt::format("expected KIND:PATTERN, where '{}' is not * or one of {}", name,
                    fabric::list_of_names(fabric::kFindingKinds)));
  }
  if (fabric::trimmed(line).empty()) {
    throw std::invalid_argument(fmt::format("expected a function or library after '{}:'", name));
  }
  rules_.push_back(
      {std::string(kind != nullptr ? kind->name : ""), std::string(fabric::trimmed(line))});
}

void Suppressions::read(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::ifstream file(path);
  std::array<char, 4096> line{};
  int number = 1;
  try {
    for (; file.getline(line.data(), line.size()); ++number) {
      const size_t length = file.gcount() - (file.eof() ? 0 : 1);
      const std::string_view text = fabric::trimmed({line.data(), length});
      if (text.find('\r') != std::string_view::npos) {
        throw std::invalid_argument("lines must end with LF or CRLF, not with CR alone");
      }
      add(fabric::without_prefix(text, kByteOrderMark));
    }
    if (!file.eof()) {
      throw std::invalid_argument(file.gcount() != 0 ? "the line is too long"
                                                     : std::strerror(errno));
    }
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(file.gcount() != 0
                                    ? fmt::format("{}:{}: {}", path, number, error.what())
                                    : fmt::format("cannot read {}: {}", path, error.what()));
  }
}

bool Suppressions::silence(const Report& report) const {
  for (const Rule& rule : rules_) {
    for (const Report::Stack& stack : report.stacks) {
      if ((rule.kind.empty() || rule.kind == report.kind) &&
          std::ranges::any_of(stack.frames,
                              [&](const Frame& frame) { return matches(rule.pattern, frame); })) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace ndv::tools
