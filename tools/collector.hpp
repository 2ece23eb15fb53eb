// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The parent's side of strict mode: it takes the findings of a run's processes, and prints them.
#pragma once

#include <set>
#include <string>
#include <thread>

#include "fabric/directory.hpp"
#include "tools/suppressions.hpp"

namespace ndv::tools {

class Collector {
 public:
  // Listens in the fabric's directory. `json_path` may be empty. Throws std::system_error.
  Collector(const fabric::Directory& directory, uint32_t seed, Suppressions suppressions,
            const std::string& json_path);
  ~Collector();
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  // For fabric::Trial.
  std::string path() const { return directory_.path() + "/" + name_; }
  // Starts a thread, so it comes after the fork.
  void start();
  // Takes what has been sent so far, and returns how many reports there have been. Throws
  // std::system_error if the file of JSON is incomplete.
  size_t finish();

 private:
  void stop();
  void serve();
  void hear(int caller);
  void publish(const Report& report);

  const fabric::Directory directory_;
  const uint32_t seed_;
  const Suppressions suppressions_;
  const std::string json_path_;
  fabric::Descriptor json_;
  int json_error_ = 0;
  const std::string name_;
  const fabric::Descriptor listener_;
  std::set<std::string> places_;
  std::thread thread_;
};

}  // namespace ndv::tools
