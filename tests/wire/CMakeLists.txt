# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_executable(newer-operations newer_operations.cpp)
target_link_libraries(newer-operations PRIVATE verbs_fixture)
set_target_properties(newer-operations PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

set(interop ${PROJECT_SOURCE_DIR}/scripts/interop --quick)

ndv_register_test(interop-embedded COMMAND ${interop} embedded LABELS stock TIMEOUT 300)
ndv_register_test(interop-guests COMMAND ${interop} guests LABELS guest TIMEOUT 900)
