// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The adapter API: NetworkDirect's object model for RDMA devices that libibverbs and librdmacm
// drive. Needs C++20.
#pragma once

#include <ndverbs/nd/adapter.hpp>
#include <ndverbs/nd/address.hpp>
#include <ndverbs/nd/connection.hpp>
#include <ndverbs/nd/error.hpp>
#include <ndverbs/nd/memory.hpp>
#include <ndverbs/nd/operation.hpp>
#include <ndverbs/nd/queues.hpp>
