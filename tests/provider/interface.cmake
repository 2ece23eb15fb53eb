# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Prints the provider interface of the libibverbs version in VERSION, or fails as the build would.

include(${CMAKE_CURRENT_LIST_DIR}/../../providers/ndverbs/RdmaCore.cmake)
ndv_find_provider_interface("${VERSION}" release interface)
message("rdma-core ${release} has interface ${interface}.")
