# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_shm STATIC
  bulk_copier.cpp delay_line.cpp direct_access.cpp export_table.cpp fabric_link.cpp peer_link.cpp
  peer_link_faults.cpp peer_link_receive.cpp peer_link_send.cpp peer_table.cpp ring.cpp routes.cpp
  write_fence.cpp)
target_link_libraries(ndv_shm PUBLIC ndv_host)
# One unit, so that the way of a frame needs few calls.
set_target_properties(ndv_shm PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(ndv_shm PRIVATE ${NDV_DATA_PATH_OPTIONS})
