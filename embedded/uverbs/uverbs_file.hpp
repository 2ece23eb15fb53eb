// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An open /dev/infiniband/uverbsN.
#pragma once

#include <memory>
#include <mutex>

#include "embedded/uverbs/context.hpp"
#include "embedded/uverbs/file.hpp"

namespace ndv::uverbs {

class UverbsFile : public File {
 public:
  explicit UverbsFile(unsigned device) : device_(device) {}

  const Node* node() const override { return &kNodes[device_]; }
  void ioctl(unsigned long request, void* argument) override;
  void* mmap(const MapRequest& request) override;

 private:
  std::unique_lock<Context> lock_context();

  const unsigned device_;
  // Commands run one at a time, so none can destroy an object that another is using. Posting and
  // polling do not come this way.
  std::mutex mutex_;
  std::unique_ptr<Context> context_;
};

}  // namespace ndv::uverbs
