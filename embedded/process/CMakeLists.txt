# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_device STATIC data_path.cpp)
target_link_libraries(ndv_device PUBLIC ndv_strict ndv_udp ndv_shm)

add_library(ndverbs-embedded MODULE
  control_requests.cpp netlink_file.cpp process_device.cpp stand_in.cpp)
target_link_libraries(ndverbs-embedded PRIVATE ndv_cm ndv_uverbs ndv_nldev ndv_sysfs ndv_device)
target_link_options(ndverbs-embedded PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ndverbs-embedded PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The program may bring an older C++ runtime, or none. The unwinder stays shared, because libc
# cancels threads with it. A sanitizer has to intercept the runtime, and so needs the shared one.
if(NOT NDV_SANITIZE)
  target_link_options(ndverbs-embedded PRIVATE -static-libstdc++ LINKER:--gc-sections,-z,defs)
endif()
