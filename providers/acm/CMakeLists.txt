# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

include(GNUInstallDirs)

# ibacm is the distribution's program, and cannot load sanitized code.
if(NDV_SANITIZE)
  return()
endif()

find_file(ACM_PROVIDER_HEADER infiniband/acm_prov.h)
find_file(UMAD_HEADER infiniband/umad.h)
if(NOT ACM_PROVIDER_HEADER OR NOT UMAD_HEADER)
  message(STATUS "ibacm's or libibumad's headers are not installed: the ibacm provider is off")
  return()
endif()

add_library(ndverbs-acm MODULE contexts.cpp entry.cpp resolver.cpp)
target_link_libraries(ndverbs-acm PRIVATE ndv_fabric PkgConfig::IBVERBS)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ndverbs-acm PRIVATE LINKER:--version-script=${exports})
set_target_properties(ndverbs-acm PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ibacm
  LINK_DEPENDS ${exports}
  UNITY_BUILD ${NDV_UNITY_TESTS})
install(TARGETS ndverbs-acm LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ibacm)
