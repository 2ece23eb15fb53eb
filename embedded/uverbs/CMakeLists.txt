# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

find_package(fmt REQUIRED)
pkg_check_modules(NL_ROUTE REQUIRED IMPORTED_TARGET libnl-route-3.0)

# Shared with the ndv command, which writes the tree before any device is opened.
add_library(ndv_sysfs STATIC ../sysfs/device_tree.cpp ../sysfs/gid_table.cpp ../sysfs/tree_writer.cpp)
target_link_libraries(ndv_sysfs PUBLIC ndv_engine ndv_fabric PkgConfig::NL_ROUTE fmt::fmt-header-only)

add_library(ndverbs-embedded MODULE
  adapter.cpp attributes.cpp command.cpp context.cpp cq_commands.cpp descriptors.cpp
  device_commands.cpp event_queue.cpp handle_table.cpp host.cpp io_pages.cpp memory_commands.cpp
  methods.cpp network.cpp port_commands.cpp qp_commands.cpp readiness.cpp
  srq_commands.cpp stand_in.cpp uverbs_file.cpp)
target_link_libraries(ndverbs-embedded PRIVATE ndv_cm ndv_device ndv_sysfs)
target_link_options(ndverbs-embedded PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ndverbs-embedded PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The program may bring an older C++ runtime, or none. The unwinder stays shared, because libc
# cancels threads with it. A sanitizer has to intercept the runtime, and so needs the shared one.
if(NOT NDV_SANITIZE)
  target_link_options(ndverbs-embedded PRIVATE -static-libstdc++ LINKER:--gc-sections,-z,defs)
endif()
