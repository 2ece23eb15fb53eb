# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_fabric STATIC
  capture_file.cpp claims.cpp directory.cpp gid_table.cpp inquiry.cpp ledger.cpp limits.cpp
  members_file.cpp membership.cpp nodes.cpp roster.cpp run_root.cpp shape.cpp socket.cpp
  standing_faults.cpp tenancy.cpp traffic.cpp tree_writer.cpp trial.cpp witness.cpp)
target_compile_definitions(ndv_fabric PRIVATE _FILE_OFFSET_BITS=64)
