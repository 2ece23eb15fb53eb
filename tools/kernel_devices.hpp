// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The kernel's ndverbs devices, through sysfs and RDMA netlink. Failures are exceptions whose
// messages are for the user.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace ndv::tools {

struct KernelDevice {
  std::string name;
  std::filesystem::path folder;  // in sysfs
};

// A QP or a region, as the attributes that the kernel shows this user.
struct KernelResource {
  std::map<int, uint64_t> numbers;  // by enum rdma_nldev_attr
  std::map<std::string, uint64_t> counts;
  std::map<std::string, std::string> texts;
};

std::vector<KernelDevice> kernel_devices();
// The first line of a file, or nothing.
std::string read_attribute(const std::filesystem::path& file);

std::vector<KernelResource> qps_of(const KernelDevice& device);
std::vector<KernelResource> regions_of(const KernelDevice& device);

void add_link(const std::string& name, const std::string& netdev);
void delete_link(const std::string& name);

}  // namespace ndv::tools
