# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

include(RdmaCore.cmake)
ndv_find_provider_interface("${IBVERBS_VERSION}" release interface)
set(NDV_RDMA_CORE_RELEASE ${release} PARENT_SCOPE)
message(STATUS "Building the provider for rdma-core ${release}")

# Everything but the registration, so that unit tests can link it.
add_library(ndv_provider_parts STATIC
  ah.cpp
  command.cpp
  completion_ring.cpp
  context.cpp
  cq.cpp
  doorbell.cpp
  memlock.cpp
  mr.cpp
  mw.cpp
  pages.cpp
  pd.cpp
  poll.cpp
  post.cpp
  post_ex.cpp
  qp.cpp
  qp_attr.cpp
  qp_table.cpp
  query.cpp
  records.cpp
  removal.cpp
  srq.cpp
  srq_ring.cpp)
target_link_libraries(ndv_provider_parts PUBLIC PkgConfig::IBVERBS Threads::Threads)
target_compile_definitions(ndv_provider_parts PUBLIC
  NDV_RDMA_CORE_RELEASE=${release}
  NDV_REGISTER_DRIVER="verbs_register_driver_${interface}")

add_library(ndverbs_provider MODULE driver.cpp)
target_link_libraries(ndverbs_provider PRIVATE ndv_provider_parts ${CMAKE_DL_LIBS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ndverbs_provider PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--version-script=${exports})
set_target_properties(ndverbs_provider PROPERTIES
  OUTPUT_NAME ndverbs-rdmav${interface}
  LINK_DEPENDS ${exports})

# Every entry point is called from C, and errors are values.
foreach(target ndv_provider_parts ndverbs_provider)
  target_compile_options(${target} PRIVATE -fno-exceptions)
endforeach()
