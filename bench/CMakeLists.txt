# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

foreach(program machine queues)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE PkgConfig::IBVERBS Threads::Threads)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endforeach()

pkg_check_modules(SECCOMP IMPORTED_TARGET libseccomp)
if(SECCOMP_FOUND)
  add_executable(forbid-cma forbid_cma.cpp)
  target_link_libraries(forbid-cma PRIVATE PkgConfig::SECCOMP)
  set_target_properties(forbid-cma PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()

if(NOT NDV_SANITIZE)
  add_executable(nd_latency nd_latency.cpp)
  target_link_libraries(nd_latency PRIVATE ndverbs::nd PkgConfig::IBVERBS)
  set_target_properties(nd_latency PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()
