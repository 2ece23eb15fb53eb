// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The process's one device, which lives for as long as any context does.
#pragma once

#include "embedded/device/device.hpp"
#include "embedded/uverbs/sysfs/gid_table.hpp"

namespace ndv::uverbs {

// A share in the device. The first joins the fabric, and the last leaves it.
class Host {
 public:
  Host();
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  Device& device() const { return *device_; }
  const sysfs::GidTable& gids() const { return *gids_; }

  static void before_fork();
  static void after_fork_in_parent();
  static void after_fork_in_child();

 private:
  Device* device_;
  const sysfs::GidTable* gids_;
};

}  // namespace ndv::uverbs
