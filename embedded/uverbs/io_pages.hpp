// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The pages that the device owns for one context, and that the provider maps.
#pragma once

#include <array>

#include "embedded/preload/interface.hpp"
#include "engine/engine.h"
#include "fabric/posix.hpp"

namespace ndv::uverbs {

// A forked child inherits neither the device's mapping of a page nor the provider's.
class IoPages {
 public:
  // Returns a negative errno value on failure.
  int create(u64 offset, ndv_pin& pin) noexcept;
  void destroy(ndv_pin& pin) noexcept;

  void* map(const MapRequest& request) const;

 private:
  struct Page {
    u64 offset = 0;
    fabric::Descriptor memory;
  };

  std::array<Page, NDV_CONTEXT_MAPPINGS> pages_;
};

}  // namespace ndv::uverbs
