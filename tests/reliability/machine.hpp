// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The machine around the device: which host it is, its administrator, and what it has handed out.
#pragma once

#include <chrono>
#include <iosfwd>
#include <string>
#include <vector>

namespace ndv::test {

// Otherwise the device is the kernel's, in a guest.
bool is_embedded();

// The length of a long case, which NDV_TEST_ROUNDS overrides.
int rounds_or(int usual);

// Runs a program without its standard output, and throws unless it succeeds.
void execute(std::vector<std::string> words);

enum class Removal { fault, link, netdev, module };

std::ostream& operator<<(std::ostream& out, Removal way);
std::vector<Removal> ways_to_remove();

// Sets the device up to be removed in one way, and brings it back at the end.
class Administrator {
 public:
  explicit Administrator(Removal way);
  ~Administrator();
  Administrator(const Administrator&) = delete;
  Administrator& operator=(const Administrator&) = delete;

  // Returns how long the command took, from its start until the device had gone.
  std::chrono::milliseconds remove();

 private:
  void restore() const;

  Removal way_;
  bool removed_ = false;
};

struct Holdings {
  // Of this process
  long descriptors;
  long mappings;
  long heap_kib;
  // Of the fabric, or of the guest's kernel
  long fabric_files;
  long pinned_pages;
  long slab_kib;
};

Holdings holdings();
std::ostream& operator<<(std::ostream& out, const Holdings& held);

}  // namespace ndv::test
