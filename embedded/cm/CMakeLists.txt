# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The protocol, which has no socket, thread or clock of its own.
add_library(ndv_cm_protocol STATIC address.cpp connection.cpp exchange.cpp message.cpp)
target_link_libraries(ndv_cm_protocol PUBLIC ndv_engine)

# The port spaces, which need a fabric's directory and no device.
add_library(ndv_cm_ports STATIC port_table.cpp ports.cpp range_locks.cpp)
target_compile_definitions(ndv_cm_ports PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(ndv_cm_ports PUBLIC ndv_cm_protocol ndv_fabric)

add_library(ndv_cm STATIC
  channel.cpp cm_file.cpp command_text.cpp id.cpp id_addressing.cpp last_reader.cpp mailbox.cpp
  manager.cpp query.cpp rails.cpp report.cpp)
target_compile_definitions(ndv_cm PRIVATE _FILE_OFFSET_BITS=64)
target_link_libraries(ndv_cm PUBLIC ndv_cm_ports ndv_uverbs)
