// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The QPs that want a turn of work: now, or when something has room for them. Any thread may call,
// and only add_block() allocates.
#pragma once

#include <atomic>
#include <optional>

#include "embedded/host/qpn_map.hpp"

namespace ndv::host {

class WorkQueue {
 public:
  // QPs in order of arrival. A turn does all that a QP needs, so it is on one list at most.
  class List {
   public:
    u32 size() const { return size_.load(std::memory_order_relaxed); }

   private:
    friend class WorkQueue;

    std::atomic<u32> size_ = 0;
    u32 first_ = 0;  // 0 for none
    u32 last_ = 0;
  };

  void add_block(u32 block);

  void add_due(u32 qpn) { add(due_, qpn); }
  bool has_due() const { return due_.size() != 0; }
  std::optional<u32> take_due() { return take(due_); }

  // A QP that is due stays so.
  void add(List& list, u32 qpn);
  std::optional<u32> take(List& list);

 private:
  struct Node {
    List* list;
    u32 previous;
    u32 next;
  };

  void unlink(Node& node);

  List due_;
  Lock lock_;
  QpnMap<Node> nodes_;
};

}  // namespace ndv::host
