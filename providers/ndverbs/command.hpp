// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Sends uverbs commands by ioctl. Results are 0 or a positive errno, which is also left in errno.
#pragma once

#include <pthread.h>
#include <rdma/ib_user_verbs.h>

#include <cstdint>
#include <span>
#include <type_traits>

#include "abi/commands.h"
#include "providers/ndverbs/verbs.hpp"

namespace ndv::provider {

struct CommandBuffers {
  std::span<const std::byte> request;
  std::span<std::byte> response;
  std::span<const std::byte> driver_request;
  std::span<std::byte> driver_response;
};

struct ContextFacts {
  uint32_t num_comp_vectors;
  int async_fd;
};

int invoke_command(int fd, uint32_t command, const CommandBuffers& buffers);
// Not through invoke_command(): newer kernels take that call's command number for a list of
// descriptors, since the two attributes have the same id, and refuse the context with EBADF.
int invoke_get_context(int fd, const ndv_context_request& request, ndv_context_response& response,
                       ContextFacts& facts);
int invoke_advise_mr(int fd, uint32_t pd, uint64_t advice, uint32_t flags,
                     std::span<const ibv_sge> elements);
int invoke_doorbell(int fd, uint32_t qpn);

// Stands for a part that a command does not have.
struct Absent {};

template <class Part>
auto bytes_of(Part& part) {
  using Byte = std::conditional_t<std::is_const_v<Part>, const std::byte, std::byte>;
  constexpr bool absent = std::is_same_v<std::remove_const_t<Part>, Absent>;
  return std::span<Byte>(reinterpret_cast<Byte*>(&part), absent ? 0 : sizeof(Part));
}

template <class Request, class Response = Absent, class DriverRequest = Absent,
          class DriverResponse = Absent>
int execute(const ibv_context* context, uint32_t command, const Request& request,
            Response&& response = {}, const DriverRequest& driver_request = {},
            DriverResponse&& driver_response = {}) {
  return invoke_command(
      context->cmd_fd, command,
      {bytes_of(request), bytes_of(response), bytes_of(driver_request), bytes_of(driver_response)});
}

inline uint64_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

// Whether a destroy command with this result lets the provider free its part of the object.
inline bool is_destroyed(int error) {
  return error == 0 || (error == EIO && allows_destroy_after_removal());
}

// Frees `object` if the command that was to destroy it did so, and returns the verb's result.
template <class Object>
int finish_destroy(Object* object, int error) {
  if (!is_destroyed(error)) {
    return error;
  }
  delete object;
  return 0;
}

// An event that the caller has read points at its object until it is acknowledged.
template <class Object>
void await_acknowledgements(Object& object, const uint32_t& acknowledged, uint32_t reported) {
  pthread_mutex_lock(&object.mutex);
  while (acknowledged != reported) {
    pthread_cond_wait(&object.cond, &object.mutex);
  }
  pthread_mutex_unlock(&object.mutex);
}

}  // namespace ndv::provider
