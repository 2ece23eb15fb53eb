// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What libibverbs expects of a provider. Distributions do not install the header that says so.
// All that differs between releases of rdma-core is here, and holds with the public headers of any.
#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "abi/release.h"

extern "C" {

// The leading fields of libibverbs' record of a device that it has found.
struct verbs_sysfs_dev {
  void* list[2];
  void* provider_data;
  const void* match;
  unsigned int flags;
  char uverbs_name[IBV_SYSFS_NAME_MAX];
  dev_t device_number;
  char name[IBV_SYSFS_NAME_MAX];
  char path[IBV_SYSFS_PATH_MAX];
};

// The provider allocates this, zeroed, and libibverbs fills it in.
struct verbs_device {
  ibv_device device;
  const void* ops;
  int references;
  void* list[2];
  verbs_sysfs_dev* sysfs;
  uint64_t core_support;
};

struct verbs_device_ops {
  const char* name;
  uint32_t min_abi_version;
  uint32_t max_abi_version;
  const void* match_table;
  const void* static_providers;
  bool (*match_device)(verbs_sysfs_dev* found);
  verbs_context* (*alloc_context)(ibv_device* device, int command_fd, void* private_data);
  verbs_context* (*import_context)(ibv_device* device, int command_fd);
  verbs_device* (*alloc_device)(verbs_sysfs_dev* found);
  void (*free_device)(verbs_device* device);
};

struct verbs_mr {
  ibv_mr mr;
  int type;  // zero for an ordinary region
  int access;
};

struct verbs_qp {
  ibv_qp_ex ex;
  // For two more functions than the oldest ibv_qp_ex has, and then a mask and an XRC domain.
  void* room[4];
};

using verbs_operation = void (*)();

}  // extern "C"

namespace ndv::provider {

// The numbers in providers' file names and in the private symbols' version. Each but the first is
// also the first release to use it. CMakeLists.txt gives the provider a name for each.
inline constexpr std::array kInterfaces{34, 57, 59, 64, 65};

constexpr int interface_of(int release) {
  return *(std::ranges::upper_bound(kInterfaces, release) - 1);
}

// The send_ops_flags of wr_atomic_write and wr_flush, which follow wr_abort in that order.
inline constexpr uint32_t kWithFlush = 1U << 11;
inline constexpr uint32_t kWithAtomicWrite = 1U << 12;

constexpr uint32_t newer_operations(int release) {
  return (release >= 44 ? kWithAtomicWrite : 0) | (release >= 45 ? kWithFlush : 0);
}

// libibverbs reads the mask right behind its own ibv_qp_ex.
constexpr size_t qp_mask_offset(int release) {
  const size_t added = release >= 45 ? 2 : release == 44 ? 1 : 0;
  return offsetof(ibv_qp_ex, wr_abort) + (1 + added) * sizeof(verbs_operation);
}

// verbs_context grows at its front, where the oldest has query_port.
constexpr size_t added_to_context(int release) {
  return release >= 64 ? 6 : release >= 62 ? 4 : release >= 59 ? 3 : 0;
}

struct PaddedContext {
  verbs_operation room[added_to_context(NDV_NEWEST_RELEASE)];
  verbs_context verbs;
};

// Where a release's own verbs_context starts in a PaddedContext.
constexpr size_t context_start(int release) {
  return offsetof(PaddedContext, verbs) + offsetof(verbs_context, query_port) -
         added_to_context(release) * sizeof(verbs_operation);
}

// The leading fields of the argument of ibv_reg_mr_ex(), which came with release 59.
struct RegionRequest {
  enum : uint64_t { kIova = 1, kAddress = 2, kDescriptor = 4, kDescriptorOffset = 8 };

  size_t length;
  int access;
  uint64_t given;
  uint64_t iova;
  void* address;
};

struct OperationSlot {
  std::string_view name;
  int since = 0;  // the rdma-core release that added it
};

// A release's operations table has a slot for each name that it knows, in alphabetical order.
// clang-format off
inline constexpr auto kOperationSlots = std::to_array<OperationSlot>({
    {"advise_mr"}, {"alloc_dm"}, {"alloc_mw"}, {"alloc_null_mr"}, {"alloc_parent_domain"},
    {"alloc_pd"}, {"alloc_td"}, {"async_event"}, {"attach_counters_point_flow"}, {"attach_mcast"},
    {"bind_mw"}, {"close_xrcd"}, {"cq_event"}, {"create_ah"}, {"create_counters"}, {"create_cq"},
    {"create_cq_ex"}, {"create_flow"}, {"create_flow_action_esp"}, {"create_qp"}, {"create_qp_ex"},
    {"create_rwq_ind_table"}, {"create_srq"}, {"create_srq_ex"}, {"create_wq"}, {"dealloc_mw"},
    {"dealloc_pd"}, {"dealloc_td"}, {"dereg_mr"}, {"destroy_ah"}, {"destroy_counters"},
    {"destroy_cq"}, {"destroy_flow"}, {"destroy_flow_action"}, {"destroy_qp"},
    {"destroy_rwq_ind_table"}, {"destroy_srq"}, {"destroy_wq"}, {"detach_mcast"}, {"free_context"},
    {"free_dm"}, {"get_srq_num"}, {"import_dm"}, {"import_mr"}, {"import_pd"}, {"modify_cq"},
    {"modify_flow_action_esp"}, {"modify_qp"}, {"modify_qp_rate_limit"}, {"modify_srq"},
    {"modify_wq"}, {"open_qp"}, {"open_xrcd"}, {"poll_cq"}, {"post_recv"}, {"post_send"},
    {"post_srq_ops"}, {"post_srq_recv"}, {"query_device_ex"}, {"query_ece"}, {"query_port"},
    {"query_qp"}, {"query_qp_data_in_order"}, {"query_rt_values"}, {"query_srq"},
    {"read_counters"}, {"reg_dm_mr"}, {"reg_dmabuf_mr"}, {"reg_mr"}, {"req_notify_cq"},
    {"rereg_mr"}, {"resize_cq"}, {"set_ece"}, {"unimport_dm"}, {"unimport_mr"}, {"unimport_pd"},

    {"alloc_dmah", 59}, {"dealloc_dmah", 59}, {"reg_mr_ex", 59},
    {"dm_export_dmabuf_fd", 62}, {"query_port_speed", 62},
    {"alloc_buf", 64}, {"free_buf", 64},
    {"create_comp_cntr", 65}, {"destroy_comp_cntr", 65}, {"inc_comp_cntr", 65},
    {"inc_err_comp_cntr", 65}, {"qp_attach_comp_cntr", 65}, {"query_comp_cntr_caps", 65},
    {"read_comp_cntr", 65}, {"read_err_comp_cntr", 65}, {"set_comp_cntr", 65},
    {"set_err_comp_cntr", 65},
});
// clang-format on

constexpr size_t operation_count(int release) {
  return std::count_if(kOperationSlots.begin(), kOperationSlots.end(),
                       [&](const OperationSlot& slot) { return slot.since <= release; });
}

// Returns operation_count(release) for a name that the release does not have.
constexpr size_t operation_index(std::string_view name, int release) {
  size_t index = 0;
  bool known = false;
  for (const OperationSlot& slot : kOperationSlots) {
    if (slot.since <= release) {
      index += slot.name < name ? 1 : 0;
      known = known || slot.name == name;
    }
  }
  return known ? index : operation_count(release);
}

// Says why, and registers nothing, if it cannot identify the library. The rest need it to succeed.
void register_with_libibverbs(const verbs_device_ops& ops);
int loaded_release();

// Returns `size` zeroed bytes that start with a PaddedContext. Owns `command_fd`, even if it fails.
void* allocate_context(ibv_device* device, int command_fd, size_t size);
// An empty slot keeps its function, which at first is libibverbs' default. Returns the context as
// libibverbs knows it, which is not for the provider to read.
verbs_context* set_operations(PaddedContext& context, const verbs_operation* table);
void release_context(PaddedContext& context);

// Lets ibv_qp_to_qp_ex() accept the QP.
void mark_as_extended(verbs_qp& qp);
// RDMAV_ALLOW_DISASSOC_DESTROY
bool allows_destroy_after_removal();

}  // namespace ndv::provider
