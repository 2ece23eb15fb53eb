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
  fork_guard.cpp
  memlock.cpp
  mr.cpp
  mw.cpp
  pages.cpp
  patience.cpp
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
target_compile_options(ndv_provider_parts PRIVATE ${NDV_DATA_PATH_OPTIONS})
target_compile_definitions(ndv_provider_parts PUBLIC
  NDV_RDMA_CORE_RELEASE=${release}
  NDV_REGISTER_DRIVER="verbs_register_driver_${interface}")

add_library(ndverbs_provider MODULE driver.cpp)
target_link_libraries(ndverbs_provider PRIVATE ndv_provider_parts ${CMAKE_DL_LIBS})
set_target_properties(ndverbs_provider PROPERTIES OUTPUT_NAME ndverbs-rdmav${interface})

# The file names of the other interfaces are links to a library that explains the mismatch.
add_library(ndverbs-misfit MODULE misfit.cpp)
target_compile_definitions(ndverbs-misfit PRIVATE NDV_RDMA_CORE_RELEASE=${release})
target_link_libraries(ndverbs-misfit PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(ndverbs_provider ndverbs-misfit)
list(REMOVE_ITEM NDV_PROVIDER_INTERFACES ${interface})
foreach(other IN LISTS NDV_PROVIDER_INTERFACES)
  set(link ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libndverbs-rdmav${other}.so)
  add_custom_command(TARGET ndverbs-misfit POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:ndverbs-misfit> ${link})
  list(APPEND misfit_links ${link})
endforeach()
set(NDV_MISFIT_LINKS ${misfit_links} PARENT_SCOPE)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
foreach(target ndverbs_provider ndverbs-misfit)
  target_link_options(${target} PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endforeach()

# Every entry point is called from C, and errors are values.
foreach(target ndv_provider_parts ndverbs_provider ndverbs-misfit)
  target_compile_options(${target} PRIVATE -fno-exceptions)
endforeach()
