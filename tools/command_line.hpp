// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The command line of ndv.
#pragma once

#include <CLI/CLI.hpp>

#include <map>
#include <span>

#include "fabric/directory.hpp"
#include "tools/fault.hpp"
#include "tools/run.hpp"
#include "tools/status.hpp"

namespace ndv::tools {

// CLI11 alone would take an empty word for 0 and 010 for 8, and let a negative number wrap.
CLI::Validator whole_number(uint32_t least, uint32_t most);
CLI::Validator node_name();

class CommandLine {
 public:
  CommandLine();
  int parse_and_run(int argc, char** argv);

 private:
  CLI::App* add_command(CLI::App& parent, const char* name, const char* purpose,
                        const char* example, std::function<int()> action = {});
  void add_fabric_option(CLI::App* command);
  void add_run();
  void add_trial_options();
  void add_status();
  void add_doctor();
  void add_link();
  void check_usage(bool has_separator);

  // fault_commands.cpp
  CLI::App* add_fault(Fault fault, const char* name, const char* purpose, const char* example);
  void add_faults();
  void add_device_faults();
  void add_link_faults();
  void check_fault_usage() const;

  CLI::App app_{"A software RDMA device", "ndv"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  CLI::App* run_ = nullptr;
  CLI::App* doctor_ = nullptr;
  CLI::App* faults_ = nullptr;
  std::span<char*> command_;  // a null pointer follows it

  std::string fabric_ = fabric::default_path();
  RunOptions run_options_;
  std::string link_layer_;
  StatusOptions status_options_;
  FaultOptions fault_options_;
  std::string device_ = "ndv0";
  std::string netdev_;
};

}  // namespace ndv::tools
