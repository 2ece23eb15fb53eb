// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What every kind of post shares: lists of requests, and their scatter and gather elements.
#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include "abi/encode.h"
#include "providers/ndverbs/debug.hpp"

namespace ndv::provider {

// A negative number of elements becomes one that no queue allows.
template <class Request>
bool has_too_many_elements(const Request& request, uint32_t limit) {
  return static_cast<uint32_t>(request.num_sge) > limit;
}

template <class Request>
int refuse_elements(const char* verb, const Request& request, uint32_t limit) {
  return refuse(verb, EINVAL, "num_sge %d is not from 0 to the queue's limit of %u",
                request.num_sge, limit);
}

inline const ndv_element* as_elements(const ibv_sge* list) {
  static_assert(NDV_IS_ELEMENT(ibv_sge));
  return reinterpret_cast<const ndv_element*>(list);
}

// Gives `write` each request of a list, until it returns an errno for one. Returns that, or 0.
template <class Request, class Write>
int write_requests(Request* request, Request** refused, Write write) {
  for (; request; request = request->next) {
    if (const int error = write(*request)) [[unlikely]] {
      *refused = request;
      return error;
    }
  }
  return 0;
}

}  // namespace ndv::provider
