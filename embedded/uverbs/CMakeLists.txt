# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_uverbs STATIC
  attributes.cpp command.cpp context.cpp cq_commands.cpp descriptors.cpp device_commands.cpp
  event_log.cpp event_queue.cpp handle_table.cpp io_pages.cpp memory_commands.cpp methods.cpp
  port_commands.cpp qp_commands.cpp readiness.cpp report.cpp srq_commands.cpp uverbs_file.cpp)
target_link_libraries(ndv_uverbs PUBLIC ndv_host PRIVATE ndv_udp)
