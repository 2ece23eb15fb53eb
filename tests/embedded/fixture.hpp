// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An open device, reached through the stock libibverbs, and ways to look at this process.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <functional>

#include <set>
#include <string>
#include <vector>

#include "tests/kernel/uverbs.hpp"

namespace ndv::test {

inline constexpr const char* kNode = "/dev/infiniband/uverbs0";

// Closing it releases the device's side of every object. These functions throw on failure.
class OpenDevice {
 public:
  OpenDevice();
  OpenDevice(const OpenDevice&) = delete;
  OpenDevice& operator=(const OpenDevice&) = delete;
  ~OpenDevice();

  ibv_comp_channel* create_channel();
  ibv_cq* create_cq(ibv_comp_channel* channel = nullptr);
  ibv_qp* create_qp(ibv_cq* send_cq, ibv_srq* shared = nullptr);

  // Takes `qp` through reset into error. On the SRQ, that raises a last-WQE event.
  static void fail_qp(ibv_qp* qp);
  // Arms the CQ of a QP in error, flushes a receive to it, and polls that.
  static void raise_completion_event(ibv_qp* qp);

  // Takes an object out of those that the destructor destroys, and destroys it.
  int destroy(void* object);

  ibv_context* context;
  ibv_pd* pd;
  ibv_cq* cq;
  ibv_srq* srq;

 private:
  template <typename Object>
  Object* keep(Object* object, int (*destroy)(Object*));

  std::vector<std::pair<void*, std::function<int()>>> kept_;
};

// 0, or errno after a call that returned -1.
inline int error_of(long result) {
  return result == -1 ? errno : 0;
}

bool is_readable(int fd);
void make_nonblocking(int fd);
std::set<int> open_descriptors();
std::size_t count_mappings(const std::string& name);

// True if `body` returns true in a forked child.
bool holds_in_child(const std::function<bool()>& body);

}  // namespace ndv::test
