// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The command line of ndv.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "tools/run.hpp"

namespace ndv::tools {
namespace {

constexpr const char* kRunUsage = "ndv run [OPTIONS] -- COMMAND [ARGUMENT...]";

class RunFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return std::string("Usage: ") + kRunUsage + "\n";
  }
};

void add_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Run a command with the embedded device ndv0");
  run->formatter(std::make_shared<RunFormatter>());
  run->footer(
      "The exit status is the command's. It is 127 if the command is not found, 126 if it\n"
      "cannot be run, and 125 if ndv itself fails.");
  run->add_option_function<std::string>(
         "--fabric", [&options](const std::string& path) { options.fabric = path; },
         "The directory that connects processes (default: $NDV_FABRIC, or one for each user)")
      ->type_name("DIR");
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("A software RDMA device", "ndv");
  app.set_version_flag("--version", "ndv " NDV_VERSION);
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return std::string("ndv: ") + error.what() + "\nUsage: " + kRunUsage + "\n";
  });
  RunOptions options;
  add_run(app, options);

  // The parser never sees the command, since it would give some arguments a meaning.
  char** const end = argv + argc;
  char** const separator = std::find(argv, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(separator - argv), argv);
    if (app.get_subcommands().empty()) {
      throw CLI::RequiredError("a subcommand");
    }
    if (end - separator < 2) {
      throw CLI::RequiredError("a command after --");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kOwnFailure;
  }
  return run(options, separator + 1);
}

}  // namespace
}  // namespace ndv::tools

int main(int argc, char** argv) {
  try {
    return ndv::tools::parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ndv: %s\n", error.what());
    return ndv::tools::kOwnFailure;
  }
}
