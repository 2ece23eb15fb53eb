# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_device STATIC data_path.cpp)
target_link_libraries(ndv_device PUBLIC ndv_udp ndv_shm)
