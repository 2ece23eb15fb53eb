// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The adapter API: NetworkDirect's object model for any RDMA device that libibverbs and librdmacm
// can drive. Needs C++20.
#pragma once

#include <ndverbs/nd/error.hpp>
