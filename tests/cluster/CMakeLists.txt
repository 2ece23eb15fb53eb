# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
if(NDV_SANITIZE)
  return()
endif()

add_executable(cm-peer cm_peer.cpp)
target_link_libraries(cm-peer PRIVATE PkgConfig::IBVERBS rdmacm)
add_executable(mesh mesh.cpp)
target_link_libraries(mesh PRIVATE ndverbs::nd)
add_executable(multicast multicast.cpp)
target_link_libraries(multicast PRIVATE PkgConfig::IBVERBS)
foreach(program cm-peer mesh multicast)
  target_compile_options(${program} PRIVATE -O0 -g1)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${NDV_TEST_DIR})
endforeach()

foreach(subject nodes links connections scenarios)
  ndv_register_test(cluster-${subject} LABELS stock TIMEOUT 300
    COMMAND env PYTHONPATH=${PROJECT_SOURCE_DIR}
            /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${subject}.py)
endforeach()
