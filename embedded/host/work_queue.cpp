// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/work_queue.hpp"

#include <mutex>

namespace ndv::host {

void WorkQueue::add_block(u32 block) {
  auto nodes = QpnMap<Node>::make_block();
  const std::lock_guard guard(lock_);
  nodes_.add_block(block, std::move(nodes));
}

void WorkQueue::add(List& list, u32 qpn) {
  const std::lock_guard guard(lock_);
  if (!nodes_.contains(qpn) || nodes_[qpn].list == &list || nodes_[qpn].list == &due_) {
    return;
  }
  Node& node = nodes_[qpn];
  if (node.list != nullptr) {
    unlink(node);
  }
  node = {&list, list.last_, 0};
  (list.last_ != 0 ? nodes_[list.last_].next : list.first_) = qpn;
  list.last_ = qpn;
  list.size_.store(list.size() + 1, std::memory_order_relaxed);
}

std::optional<u32> WorkQueue::take(List& list) {
  const std::lock_guard guard(lock_);
  const u32 qpn = list.first_;
  if (qpn == 0) {
    return std::nullopt;
  }
  unlink(nodes_[qpn]);
  return qpn;
}

void WorkQueue::unlink(Node& node) {
  List& list = *node.list;
  (node.previous != 0 ? nodes_[node.previous].next : list.first_) = node.next;
  (node.next != 0 ? nodes_[node.next].previous : list.last_) = node.previous;
  list.size_.store(list.size() - 1, std::memory_order_relaxed);
  node.list = nullptr;
}

}  // namespace ndv::host
