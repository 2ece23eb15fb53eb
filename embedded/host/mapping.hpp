// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory that is shared with peers and withheld from forked children.
#pragma once

#include <cstddef>
#include <utility>

#include "fabric/posix.hpp"

namespace ndv::host {

// A memfd of zeros, which takes memory only where it is touched. Its size is sealed.
fabric::Descriptor make_shared_file(const char* name, size_t size);

// Failures are std::system_error.
class Mapping {
 public:
  Mapping() = default;
  // Private zeros, at `hint` if that is free.
  explicit Mapping(size_t size, void* hint = nullptr);
  // Refuses a file that is, or could become, too short: an access past its end raises SIGBUS.
  Mapping(const fabric::Descriptor& file, size_t size, int protection);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  // These change what lies at the address in one step, so another thread may read it meanwhile.
  void overlay(const fabric::Descriptor& file, size_t size);
  void blank();

  template <typename Layout>
  Layout* as() const {
    return static_cast<Layout*>(address_);
  }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace ndv::host
