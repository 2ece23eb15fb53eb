# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# Optimised, unlike the cases: a million operations go through it.
add_library(ndv_simulation STATIC simulation.cpp endpoint.cpp traffic.cpp)
target_link_libraries(ndv_simulation PUBLIC ndv_engine)
target_compile_options(ndv_simulation PRIVATE -O2)
set_target_properties(ndv_simulation PROPERTIES UNITY_BUILD ON EXCLUDE_FROM_ALL ON)

ndv_add_test(engine-tests
  SOURCES caught_copy_test.cpp congestion_test.cpp doorbell_test.cpp fast_region_test.cpp
    lossy_test.cpp packet_test.cpp paging_test.cpp recovery_test.cpp shortage_test.cpp
  LIBS ndv_simulation
  TIMEOUT 300)
target_link_options(engine-tests PRIVATE LINKER:--wrap=ndv_alloc,--wrap=ndv_free)
# The plain build runs the million, which would take minutes under a sanitizer.
if(NDV_SANITIZE AND TEST engine-tests)
  set_property(TEST engine-tests APPEND PROPERTY ENVIRONMENT NDV_OPERATIONS=30000)
endif()

# They replace malloc, as a sanitizer does.
if(NOT NDV_SANITIZE)
  pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
  ndv_add_test(shortage NO_REGISTER SOURCES heap.cpp verbs_shortage.cpp
    LIBS PkgConfig::IBVERBS PkgConfig::RDMACM ${CMAKE_DL_LIBS})
  add_dependencies(shortage ndv)
  ndv_register_test(shortage COMMAND
    $<TARGET_FILE:ndv> run --fabric ${CMAKE_CURRENT_BINARY_DIR}/shortage.d -- $<TARGET_FILE:shortage>)

  ndv_add_test(no-heap NO_REGISTER SOURCES heap.cpp verbs_no_heap.cpp
    LIBS verbs_suite ${CMAKE_DL_LIBS})
  add_dependencies(no-heap ndv)
  set(run $<TARGET_FILE:ndv> run --fabric ${CMAKE_CURRENT_BINARY_DIR}/no-heap.d)
  ndv_register_test(no-heap COMMAND ${run} -- $<TARGET_FILE:no-heap>)
  ndv_register_test(no-heap-capture
    COMMAND ${run} --capture ${CMAKE_CURRENT_BINARY_DIR}/no-heap.pcap -- $<TARGET_FILE:no-heap>)
endif()
