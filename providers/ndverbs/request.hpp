// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What every kind of post shares: lists of requests, and their scatter and gather elements.
#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <span>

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

// The request's elements must fit.
inline void write_scatter_list(std::span<ndv_wqe_data_seg> list, const ibv_recv_wr& request) {
  size_t used = 0;
  for (const ibv_sge& element : std::span(request.sg_list, request.num_sge)) {
    if (element.length) {
      ndv_encode_element(&list[used++], element.addr, element.length, element.lkey);
    }
  }
  if (used < list.size()) {
    ndv_encode_end_of_list(&list[used]);
  }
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
