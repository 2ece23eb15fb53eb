// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/report.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "fabric/words.hpp"
#include "tools/installation.hpp"
#include "tools/symbols.hpp"

namespace ndv::tools {
namespace {

using fabric::text_in;

DescribeAddress* load_describer() {
  const std::string path = library_directory() / NDV_SYMBOLS_FILE;
  void* module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = module != nullptr ? ::dlsym(module, kDescribeSymbol) : nullptr;
  if (function == nullptr) {
    std::fprintf(stderr, "ndv: reports lack their call stacks: %s\n", ::dlerror());
  }
  return reinterpret_cast<DescribeAddress*>(function);
}

// Without the version of a library's symbol, the suffix of a compiler's copy, and the parameters.
std::string plain_name(const char* symbol) {
  std::string name = symbol != nullptr ? symbol : "";
  name.resize(std::min(name.find_first_of("@."), name.size()));
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  if (!demangled) {
    return name;
  }
  name = demangled.get();
  int depth = 0;
  for (size_t at = name.rfind(')') + 1; at-- != 0;) {
    depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
    if (depth == 0) {
      return name.substr(0, at);
    }
  }
  return name;
}

void add_frame(void* argument, const SourcePlace& place) {
  auto& frames = *static_cast<std::vector<Frame>*>(argument);
  const auto or_nothing = [](const char* text) { return text != nullptr ? text : ""; };
  // What the device has called, such as a sanitizer's backtrace(), goes with the device's frames.
  if (place.module != nullptr && is_of_device(place.module)) {
    frames.clear();
  } else {
    frames.push_back({plain_name(place.function), or_nothing(place.file), place.line,
                      or_nothing(place.module), place.offset});
  }
}

std::vector<Frame> frames_of(const fabric::CallStack& stack, const std::string& maps) {
  static DescribeAddress* const describe = load_describer();
  std::vector<Frame> frames;
  for (const uintptr_t address : stack.frames()) {
    if (describe == nullptr || (!frames.empty() && frames.back().function == "main")) {
      break;
    }
    describe(maps.c_str(), address, add_frame, &frames);
  }
  return frames;
}

std::string text_of_frame(const Frame& frame) {
  const std::string function = frame.function.empty() ? "" : frame.function + " ";
  return frame.file.empty() ? fmt::format("{}({}+{:#x})", function, frame.module, frame.offset)
                            : fmt::format("{}{}:{}", function, frame.file, frame.line);
}

nlohmann::ordered_json json_of_frame(const Frame& frame) {
  const auto known = [](const auto& value, bool is_known) {
    return is_known ? nlohmann::ordered_json(value) : nullptr;
  };
  return {{"function", known(frame.function, !frame.function.empty())},
          {"file", known(frame.file, !frame.file.empty())},
          {"line", known(frame.line, !frame.file.empty())},
          {"module", known(frame.module, !frame.module.empty())},
          {"offset", frame.offset}};
}

}  // namespace

Report::Report(const fabric::Finding& finding, const std::string& maps, uint32_t run_seed)
    : kind(fabric::kFindingKinds.at(static_cast<size_t>(finding.kind)).name),
      sentence(text_in(finding.sentence)),
      program(text_in(finding.program)),
      pid(finding.pid),
      qpn(finding.qpn),
      wr_id(finding.has_wr_id != 0 ? std::optional(finding.wr_id) : std::nullopt),
      seed(run_seed),
      place(std::to_string(finding.variant)) {
  for (const fabric::Finding::Party& party : finding.parties) {
    if (party.deed.front() != 0) {
      stacks.push_back({text_in(party.deed), frames_of(party.stack, maps)});
      for (const Frame& frame : stacks.back().frames) {
        place += fmt::format(" {}+{}", frame.module, frame.offset);
      }
    }
  }
}

std::string Report::as_text() const {
  std::string text = fmt::format("ndv: {}: {}\n  process {} ({}){}{}, --seed {}\n", kind, sentence,
                                 pid, program, qpn != 0 ? fmt::format(", QP {:#x}", qpn) : "",
                                 wr_id ? fmt::format(", wr_id {:#x}", *wr_id) : "", seed);
  for (const Stack& stack : stacks) {
    text += fmt::format("  {} at\n", stack.deed);
    for (const Frame& frame : stack.frames) {
      text += fmt::format("    {}\n", text_of_frame(frame));
    }
  }
  return text;
}

std::string Report::as_json_line() const {
  using Json = nlohmann::ordered_json;
  Json report = {{"kind", kind},
                 {"message", sentence},
                 {"pid", pid},
                 {"program", program},
                 {"qp", qpn != 0 ? Json(qpn) : nullptr},
                 {"wr_id", wr_id ? Json(*wr_id) : nullptr},
                 {"seed", seed},
                 {"stacks", Json::array()}};
  for (const Stack& stack : stacks) {
    Json frames = Json::array();
    std::ranges::transform(stack.frames, std::back_inserter(frames), json_of_frame);
    report["stacks"].push_back({{"what", stack.deed}, {"frames", frames}});
  }
  return report.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ndv::tools
