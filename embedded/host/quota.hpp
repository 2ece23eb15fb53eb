// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A limit on how much of something the objects of a process hold together.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace ndv::host {

class Quota {
 public:
  // Gives its amount back when it goes.
  class Share {
   public:
    Share() = default;
    Share(Quota& quota, uint64_t taken) : quota_(&quota), amount_(taken) {}
    Share& operator=(Share&& other) noexcept {
      std::swap(quota_, other.quota_);
      std::swap(amount_, other.amount_);
      return *this;
    }
    ~Share() {
      if (quota_ != nullptr) {
        quota_->give_back(amount_);
      }
    }

   private:
    Quota* quota_ = nullptr;
    uint64_t amount_ = 0;
  };

  explicit Quota(uint64_t limit) : limit_(limit) {}

  uint64_t limit() const { return limit_; }
  uint64_t used() const { return used_; }

  bool take(uint64_t amount) {
    uint64_t used = used_;
    do {
      if (amount > limit_ - used) {
        return false;
      }
    } while (!used_.compare_exchange_weak(used, used + amount));
    return true;
  }
  void give_back(uint64_t amount) { used_ -= amount; }

 private:
  const uint64_t limit_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace ndv::host
