// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `ndv run` has put in the environment, which a program may drop once it has opened the
// device.
#pragma once

#include <string>

#include "fabric/nodes.hpp"
#include "fabric/trial.hpp"

namespace ndv::host {

struct RunSettings {
  fabric::Directory open_fabric() const { return {fabric_path, wants_sharing}; }

  std::string fabric_path = fabric::default_path();
  bool wants_sharing = fabric::wants_sharing();
  fabric::Shape shape = fabric::Shape::from_environment();
  fabric::Trial trial = fabric::Trial::from_environment();
};

// As the first call found them, which throws if they are wrong. They outlast the exit handlers.
inline const RunSettings& run_settings() {
  static const RunSettings& settings = *new RunSettings;
  return settings;
}

// The run's shape, on its node. A process keeps that node if it moves to another network namespace,
// since its libraries keep the GUIDs that they have listed.
inline const fabric::Shape& placed_shape() {
  static const fabric::Shape& shape =
      *new fabric::Shape(place_on_node(run_settings().shape, run_settings().open_fabric()));
  return shape;
}

inline const fabric::DeviceLimits& device_limits() {
  return run_settings().trial.limits();
}

}  // namespace ndv::host
