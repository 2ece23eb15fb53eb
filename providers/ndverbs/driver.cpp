// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Registers the provider with libibverbs, and recognises its devices.
#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "abi/commands.h"
#include "providers/ndverbs/inheritance.hpp"
#include "providers/ndverbs/verbs.hpp"

namespace ndv::provider {
namespace {

// The slot past a release's last takes the operations that it lacks.
using OperationTable = std::array<verbs_operation, operation_count(NDV_NEWEST_RELEASE) + 1>;

#define NDV_SET_OPERATION(name)                                                       \
  static_assert(operation_index(#name, NDV_NEWEST_RELEASE) < kOperationSlots.size()); \
  table[operation_index(#name, release)] = reinterpret_cast<verbs_operation>(kAdmitting<name>)

OperationTable operation_table(int release) {
  OperationTable table{};
  NDV_SET_OPERATION(advise_mr);
  NDV_SET_OPERATION(alloc_mw);
  NDV_SET_OPERATION(alloc_parent_domain);
  NDV_SET_OPERATION(alloc_pd);
  NDV_SET_OPERATION(alloc_td);
  NDV_SET_OPERATION(attach_mcast);
  NDV_SET_OPERATION(bind_mw);
  NDV_SET_OPERATION(create_ah);
  NDV_SET_OPERATION(create_cq);
  NDV_SET_OPERATION(create_cq_ex);
  NDV_SET_OPERATION(create_qp);
  NDV_SET_OPERATION(create_qp_ex);
  NDV_SET_OPERATION(create_srq);
  NDV_SET_OPERATION(create_srq_ex);
  NDV_SET_OPERATION(dealloc_mw);
  NDV_SET_OPERATION(dealloc_pd);
  NDV_SET_OPERATION(dealloc_td);
  NDV_SET_OPERATION(dereg_mr);
  NDV_SET_OPERATION(destroy_ah);
  NDV_SET_OPERATION(destroy_cq);
  NDV_SET_OPERATION(destroy_qp);
  NDV_SET_OPERATION(destroy_srq);
  NDV_SET_OPERATION(detach_mcast);
  NDV_SET_OPERATION(free_context);
  NDV_SET_OPERATION(modify_qp);
  NDV_SET_OPERATION(modify_srq);
  NDV_SET_OPERATION(poll_cq);
  NDV_SET_OPERATION(post_recv);
  NDV_SET_OPERATION(post_send);
  NDV_SET_OPERATION(post_srq_recv);
  NDV_SET_OPERATION(query_device_ex);
  NDV_SET_OPERATION(query_port);
  NDV_SET_OPERATION(query_port_speed);
  NDV_SET_OPERATION(query_qp);
  NDV_SET_OPERATION(query_rt_values);
  NDV_SET_OPERATION(query_srq);
  NDV_SET_OPERATION(reg_mr);
  NDV_SET_OPERATION(reg_mr_ex);
  NDV_SET_OPERATION(req_notify_cq);
  NDV_SET_OPERATION(rereg_mr);
  NDV_SET_OPERATION(resize_cq);
  return table;
}

#undef NDV_SET_OPERATION

// Returns 0 if there is no such file.
unsigned long number_in(const char* folder, const char* name) {
  char path[PATH_MAX];
  std::snprintf(path, sizeof(path), "%s/%s", folder, name);
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    return 0;
  }
  char text[16] = {};
  const ssize_t length = read(fd, text, sizeof(text) - 1);
  close(fd);
  return length > 0 ? std::strtoul(text, nullptr, 10) : 0;
}

// Returns 0 for a device of another driver.
unsigned long device_abi_version(const verbs_sysfs_dev& found) {
  if (const unsigned long version = number_in(found.path, NDV_SYSFS_ATTRIBUTE)) {
    return version;
  }
  char folder[sizeof("/sys/class/infiniband_verbs/") + sizeof(found.uverbs_name)];
  std::snprintf(folder, sizeof(folder), "/sys/class/infiniband_verbs/%s", found.uverbs_name);
  const unsigned long version = number_in(folder, "abi_version") - NDV_UVERBS_ABI_MARK;
  return version <= UINT16_MAX ? version : 0;
}

bool match_device(verbs_sysfs_dev* found) {
  const unsigned long version = device_abi_version(*found);
  if (version != 0 && version != NDV_ABI_VERSION) {
    std::fprintf(stderr,
                 "ndverbs: cannot use %s: the device has ABI version %lu, but the provider has "
                 "version %d. Install both from the same release.\n",
                 found->name, version, NDV_ABI_VERSION);
  }
  return version == NDV_ABI_VERSION;
}

// An entry of zeros ends the table. libibverbs walks it for every other driver's device, without
// looking whether there is one.
constexpr uint64_t kEmptyMatchTable[4] = {};

constexpr verbs_device_ops kDeviceOps = {
    .name = "ndverbs",
    .min_abi_version = 0,  // match_device() checks it, with a better message
    .max_abi_version = UINT32_MAX,
    .match_table = kEmptyMatchTable,
    .static_providers = nullptr,
    .match_device = match_device,
    .alloc_context =
        [](ibv_device* device, int command_fd, void*) {
          return alloc_context(device, command_fd, operation_table(loaded_release()).data());
        },
    .import_context = nullptr,
    .alloc_device = [](verbs_sysfs_dev*) { return new (std::nothrow) verbs_device{}; },
    .free_device = [](verbs_device* device) { delete device; },
};

[[gnu::constructor]] void register_provider() {
  register_with_libibverbs(kDeviceOps);
}

}  // namespace
}  // namespace ndv::provider
