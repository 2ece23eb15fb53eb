// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The kernel's side of RDMA netlink, which Linux calls nldev. It answers from the run's settings
// and by asking the fabric's processes, so the caller neither joins the fabric nor gains a thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

namespace ndv::sysfs {

using Datagrams = std::list<std::vector<std::byte>>;

// Answers each message of a datagram from the socket `port_id`. A refusal is an answer too.
Datagrams answer_rdma_netlink(std::span<const std::byte> datagram, std::uint32_t port_id);

}  // namespace ndv::sysfs
