# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_executable(handover handover.cpp)
target_link_libraries(handover PRIVATE Threads::Threads)
set_target_properties(handover PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
