// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "fabric/nodes.hpp"
#include "fabric/words.hpp"
#include "tools/command_line.hpp"
#include "tools/doctor.hpp"
#include "tools/kernel_devices.hpp"

namespace ndv::tools {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

class RunFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: ndv run [OPTIONS] -- COMMAND [ARGUMENT...]\n";
  }
};

}  // namespace

CLI::Validator whole_number(uint32_t least, uint32_t most) {
  const std::string range = fmt::format("from {} to {}", least, most);
  return {[=](std::string& text) -> std::string {
            const auto number = fabric::whole_number_in(text);
            if (!number || *number < least || *number > most) {
              return fmt::format("'{}' is not a whole number {}", text, range);
            }
            text = std::to_string(*number);
            return {};
          },
          range};
}

CLI::Validator node_name() {
  return {[](const std::string& name) { return fabric::flaw_in_node_name(name); }, ""};
}

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "ndv " NDV_VERSION);
  app_.footer("Example: ndv run -- ibv_devinfo");
  add_run();
  add_status();
  add_doctor();
  add_link();
  add_faults();
}

CLI::App* CommandLine::add_command(CLI::App& parent, const char* name, const char* purpose,
                                   const char* example, std::function<int()> action) {
  parent.require_subcommand(0, 1);
  CLI::App* command = parent.add_subcommand(name, purpose);
  command->footer(std::string("Example: ") + example);
  actions_[command] = std::move(action);
  return command;
}

void CommandLine::add_fabric_option(CLI::App* command) {
  command
      ->add_option(
          "--fabric", fabric_,
          "The directory that connects processes (default: $NDV_FABRIC, or one for each user)")
      ->type_name("DIR");
  command->add_flag_callback(
      "--shared", [] { fabric::check(::setenv(fabric::kSharedVariable, "1", 1), "setenv"); },
      "Trust the other users who can write to that directory");
}

void CommandLine::add_run() {
  run_ =
      add_command(app_, "run", "Run a command with the embedded device ndv0",
                  "ndv run --capture traffic.pcap -- ibv_rc_pingpong -g 0\n\n"
                  "The exit status is the command's. It is 127 if the command is not found, 126 if "
                  "it\ncannot be run, and 125 if ndv itself fails.",
                  [this] {
                    run_options_.fabric = fabric_;
                    return run(run_options_, command_.data());
                  });
  run_->formatter(std::make_shared<RunFormatter>());
  fabric::Shape& shape = run_options_.shape;
  run_->preparse_callback([this](size_t) {
    run_options_.shape = fabric::Shape::from_environment();
    run_options_.trial = fabric::Trial::from_environment();
  });
  add_fabric_option(run_);
  run_->add_option("--node", shape.node,
                   "The node of the fabric to run on (default: that of the network namespace)")
      ->type_name("NAME")
      ->check(node_name());
  run_->add_option("--netdev", shape.netdev, "Reach other hosts with RoCEv2 on this netdev")
      ->type_name("IF");
  run_->add_option("--link-layer", link_layer_, "The kind of port (default: ethernet)")
      ->check(CLI::IsMember({"ethernet", "ib"}))
      ->each([&shape](const std::string& kind) { shape.infiniband = kind == "ib"; });
  run_->add_option("--devices", shape.devices, "How many devices there are (default: 1)")
      ->transform(whole_number(1, fabric::kMaxDevices));
  run_->add_option("--ports", shape.ports, "How many ports each has (default: 1)")
      ->transform(whole_number(1, fabric::kMaxPorts));
  run_->add_option_function<std::string>(
          "--capture",
          [this](const std::string& file) {
            if (file.empty()) {
              throw CLI::ValidationError("--capture", "the name is empty");
            }
            run_options_.shape.capture = std::filesystem::absolute(file);
            run_options_.starts_capture = true;
          },
          "Write the traffic to a pcap file, as RoCEv2")
      ->type_name("FILE");
  run_->add_flag("--expect-traffic", run_options_.expects_traffic,
                 "Exit with 66 if the command succeeds and the device carried nothing for it");
  add_trial_options();
}

void CommandLine::add_trial_options() {
  const auto add_repeatable = [this](const char* name, auto take, const char* purpose) {
    const auto take_all = [=](const std::vector<std::string>& values) {
      try {
        std::ranges::for_each(values, take);
      } catch (const std::invalid_argument& error) {
        throw CLI::ValidationError(name, error.what());
      }
    };
    return run_->add_option_function<std::vector<std::string>>(name, take_all, purpose)
        ->allow_extra_args(false);
  };
  RunOptions& options = run_options_;
  CLI::Option* strict = run_->add_flag(
      "--strict", options.is_strict,
      "Be as awkward as an adapter may be, report the command's bugs, and then exit with 66");
  run_->add_option_function<uint32_t>(
          "--seed", [&options](uint32_t seed) { options.seed = seed; },
          "For strict mode's choices (default: any)")
      ->transform(whole_number(0, UINT32_MAX))
      ->needs(strict);
  run_->add_option("--report", options.report_file, "Also write the reports as JSON Lines")
      ->type_name("FILE")
      ->check([](const std::string& file) { return file.empty() ? "the name is empty" : ""; })
      ->needs(strict);
  add_repeatable(
      "--suppress", [&options](const std::string& path) { options.suppressions.read(path); },
      "Leave out the reports that match a line KIND:FUNCTION or KIND:LIBRARY")
      ->type_name("FILE")
      ->needs(strict);
  add_repeatable(
      "--limit", [&options](const std::string& text) { options.trial.add_limit(text); },
      "Lower a limit of the device, as in max_sge=2")
      ->type_name("NAME=VALUE");
  add_repeatable(
      "--fail", [&options](const std::string& text) { options.trial.add_failure(text); },
      "Fail each process's Nth call of a verb, or with completion:N[:STATUS] its Nth request")
      ->type_name("VERB[:N[:ERRNO]]");
}

void CommandLine::add_status() {
  CLI::App* status =
      add_command(app_, "status", "Show nodes, faults, devices, processes and counters",
                  "ndv status --watch", [this] {
                    status_options_.fabric = fabric_;
                    show_status(status_options_);
                    return 0;
                  });
  add_fabric_option(status);
  CLI::Option* json = status->add_flag("--json", status_options_.json, "Print JSON");
  status
      ->add_flag("--sysfs", status_options_.sysfs,
                 "Update the folder that stands for /sys, for a monitor, and print its path")
      ->excludes(json);
  status->add_flag("--watch", status_options_.watch, "Repeat every second, with rates");
}

void CommandLine::add_doctor() {
  doctor_ = add_command(app_, "doctor", "Find out why no device shows",
                        "ndv doctor -- mpirun\n\n"
                        "With a command, it checks the libibverbs that the command would load.",
                        [this] {
                          const std::vector<std::string> command(command_.begin(), command_.end());
                          return examine_machine(fabric_, command) ? 0 : kFailure;
                        });
  add_fabric_option(doctor_);
}

void CommandLine::add_link() {
  const char* example = "ndv link add ndv0 --netdev eth0";
  CLI::App* link = add_command(app_, "link", "Add or delete a kernel device", example);
  CLI::App* add = add_command(*link, "add", "Add a kernel device on a netdev", example, [this] {
    tools::add_link(device_, netdev_);
    return 0;
  });
  add->add_option("name", device_, "The new device's name")->required();
  add->add_option("netdev,--netdev", netdev_, "An Ethernet netdev")->type_name("IF")->required();
  CLI::App* del = add_command(*link, "del", "Delete a kernel device", "ndv link del ndv0", [this] {
    delete_link(device_);
    return 0;
  });
  del->add_option("name", device_, "The device's name")->required();
}

void CommandLine::check_usage(bool has_separator) {
  if (has_separator && !run_->parsed() && !doctor_->parsed()) {
    throw CLI::ValidationError("--", "only ndv run and ndv doctor take a command");
  }
  if ((has_separator || run_->parsed()) && command_.empty()) {
    throw CLI::RequiredError("a command after --");
  }
  if (faults_->parsed()) {
    check_fault_usage();
  }
  if (!run_->parsed()) {
    return;
  }
  try {
    run_options_.shape.check();
  } catch (const std::system_error& error) {
    throw CLI::ValidationError(error.what());
  }
}

int CommandLine::parse_and_run(int argc, char** argv) {
  // The parser never sees the command, since it would give some arguments a meaning.
  char** const separator = std::find(argv, argv + argc, std::string_view("--"));
  command_ = {std::min(separator + 1, argv + argc), argv + argc};
  const CLI::App* chosen = &app_;
  try {
    app_.parse(static_cast<int>(separator - argv), argv);
    while (!chosen->get_subcommands().empty()) {
      chosen = chosen->get_subcommands().front();
    }
    if (!actions_[chosen]) {
      throw CLI::RequiredError("a subcommand");
    }
    check_usage(separator != argv + argc);
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    std::fprintf(stderr, "ndv: %s (try --help)\n", error.what());
    return kBadUsage;
  }
  try {
    return actions_[chosen]();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ndv: %s\n", error.what());
    return chosen == run_ ? kOwnFailure : kFailure;
  }
}

}  // namespace ndv::tools

int main(int argc, char** argv) {
  try {
    return ndv::tools::CommandLine().parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ndv: %s\n", error.what());
    return ndv::tools::kOwnFailure;
  }
}
