// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The process's one adapter, which lives for as long as anything uses it.
#pragma once

#include "embedded/uverbs/adapter.hpp"

namespace ndv::uverbs {

// A share in the adapter. The first joins the fabric, and the last leaves it.
class Host {
 public:
  Host();
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  Adapter* operator->() const { return adapter_; }

  static void before_fork();
  static void after_fork_in_parent();
  static void after_fork_in_child();
  static void at_exit();

 private:
  Adapter* adapter_;
};

}  // namespace ndv::uverbs
