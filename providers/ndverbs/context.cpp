// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/context.hpp"

#include <fcntl.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/inheritance.hpp"
#include "providers/ndverbs/memlock.hpp"

namespace ndv::provider {
namespace {

// Zero unless the descriptor is that of a character device.
dev_t device_behind(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) ? status.st_rdev : 0;
}

void move_descriptor(int from, int to) {
  fcntl(from, F_SETFL, fcntl(to, F_GETFL));
  dup3(from, to, O_CLOEXEC);
  close(from);
}

int get_context(ibv_context& verbs, Context& context) {
  ndv_context_request driver_request{};
  driver_request.abi_version = NDV_ABI_VERSION;
  driver_request.mappings[NDV_CONTEXT_UAR] = Doorbell::describe_uar();
  ContextFacts response{};
  ndv_context_response driver_response{};
  if (const int error =
          invoke_get_context(verbs.cmd_fd, driver_request, driver_response, response)) {
    return error;
  }
  // An inherited context keeps its numbers. The embedded device has seen to that itself.
  if (const int events = response.async_fd; verbs.async_fd < 0) {
    verbs.async_fd = events;
    verbs.num_comp_vectors = static_cast<int>(response.num_comp_vectors);
  } else if (events >= 0) {
    move_descriptor(events, verbs.async_fd);
  }
  if (driver_response.abi_version != NDV_ABI_VERSION) {
    return EPROTO;
  }
  if (const int error = context.doorbell.map(verbs.cmd_fd, driver_response)) {
    return error;
  }
  context.generation.adopt();
  return 0;
}

// The name leads to the same device for as long as the parent's context answers.
bool reopen_device(const ibv_context& verbs) {
  char path[sizeof("/dev/infiniband/") + sizeof(verbs.device->dev_name)];
  std::snprintf(path, sizeof(path), "/dev/infiniband/%s", verbs.device->dev_name);
  const int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) {
    return false;
  }
  if (device_behind(fd) != device_behind(verbs.cmd_fd) ||
      execute(&verbs, IB_USER_VERBS_CMD_QUERY_DEVICE, ib_uverbs_query_device{},
              ib_uverbs_query_device_resp{})) {
    close(fd);
    return false;
  }
  move_descriptor(fd, verbs.cmd_fd);
  return true;
}

// Other threads may have been in the middle of a verb, so nothing that has a lock is kept.
void inherit_context(void* inherited) {
  ibv_context& verbs = *static_cast<ibv_context*>(inherited);
  Context& context = Context::from(&verbs);
  // The program may have closed the numbers, and have them for files of its own by now.
  if (context.kernel_device != 0 && device_behind(verbs.cmd_fd) != context.kernel_device) {
    context.kernel_device = 0;
  }
  check_data_path(verbs.ops);
  context.guarded_objects.run_all();
  context.guarded_objects.forget_all();
  context.doorbell = {};
  std::destroy_at(&context.qps);
  std::construct_at(&context.qps);
  std::construct_at(&context.qps_mutex);
  std::construct_at(&context.records);
  pthread_mutex_init(&verbs.mutex, nullptr);

  // This cannot wait for a verb: libibverbs sends some commands itself, and the parent's descriptor
  // would keep the parent's objects alive. An embedded device would gain threads, so it does wait.
  if (context.kernel_device != 0 && (!reopen_device(verbs) || get_context(verbs, context))) {
    close(std::exchange(verbs.cmd_fd, -1));
    close(std::exchange(verbs.async_fd, -1));
    context.kernel_device = 0;
  }
}

int set_up_context(ibv_context& verbs, Context& context) {
  ForkGuard* guards = ForkGuard::of_process();
  if (const int error = guards ? get_context(verbs, context) : ENOMEM) {
    return error;
  }
  context.kernel_device = context.doorbell.is_direct() ? 0 : device_behind(verbs.cmd_fd);
  context.fork_guard.start(*guards, &verbs, inherit_context);
  return 0;
}

}  // namespace

int admit(ibv_context* context) {
  Context& own = Context::from(context);
  if (!own.generation.is_inherited()) {
    return 0;
  }
  const std::lock_guard guard(fork_mutex());
  if (context->cmd_fd < 0) {
    return EIO;
  }
  return own.generation.is_inherited() ? get_context(*context, own) : 0;
}

int Context::explain_pinning(int error, size_t bytes) {
  if ((error != ENOMEM && error != EPERM) || doorbell.is_direct() || explained_pinning) {
    return error;
  }
  const LockedMemory memory = read_locked_memory();
  if (memory.refuses(bytes) && !explained_pinning.exchange(true)) {
    std::fprintf(stderr,
                 "ndverbs: cannot pin %zu more bytes: %llu are pinned, and the locked-memory limit "
                 "(RLIMIT_MEMLOCK, ulimit -l) is %llu bytes.\n",
                 bytes, memory.pinned, memory.limit);
  }
  return failure(error);
}

verbs_context* alloc_context(ibv_device* device, int command_fd, const verbs_operation* table) {
  auto* opened = static_cast<OpenDevice*>(allocate_context(device, command_fd, sizeof(OpenDevice)));
  if (!opened) {
    return nullptr;
  }
  ibv_context& verbs = opened->padded.verbs.context;
  opened->context = new (std::nothrow) Context;
  const int error = opened->context ? set_up_context(verbs, *opened->context) : ENOMEM;
  if (error) {
    free_context(&verbs);
    return no_object(error);
  }
  verbs_context* made = set_operations(opened->padded, table);
  const Doorbell& doorbell = opened->context->doorbell;
  if (doorbell.trial()) {
    verbs.ops.poll_cq = poll_cq_on_trial;
  }
  // Otherwise libibverbs drops IBV_ACCESS_RELAXED_ORDERING, which only strict mode has a use for.
  if (doorbell.strict()) {
    reinterpret_cast<verbs_device*>(device)->core_support =
        IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;
  }
  return made;
}

void free_context(ibv_context* context) {
  OpenDevice* opened = OpenDevice::from(context);
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): `context` lies within it
  if (opened->context && is_early_in_child()) {
    std::exchange(opened->context, nullptr)->fork_guard.abandon();
  }
  // The mapping would keep the command descriptor's file, and so the context, alive.
  if (opened->context) {
    opened->context->fork_guard.stop();
    opened->context->doorbell.unmap();
  }
  release_context(opened->padded);
  delete opened->context;
  std::free(opened);
}

}  // namespace ndv::provider
