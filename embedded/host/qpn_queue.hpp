// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <deque>
#include <unordered_set>

#include "embedded/host/recycler.hpp"
#include "engine/host.h"

namespace ndv::host {

// QP numbers in order of arrival, each at most once. It allocates only when it grows.
class QpnQueue {
 public:
  bool empty() const { return order_.empty(); }
  size_t size() const { return order_.size(); }

  void push(u32 qpn) {
    if (present_.insert(qpn).second) {
      order_.push_back(qpn);
    }
  }

  u32 pop() {
    const u32 qpn = order_.front();
    order_.pop_front();
    present_.erase(qpn);
    return qpn;
  }

 private:
  Recycler pool_;
  std::pmr::deque<u32> order_{&pool_};
  std::pmr::unordered_set<u32> present_{&pool_};
};

}  // namespace ndv::host
