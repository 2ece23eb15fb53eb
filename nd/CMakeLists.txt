# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET GLOBAL librdmacm)

add_library(ndverbs-nd SHARED
  adapter.cpp
  address.cpp
  completion_queue.cpp
  connector.cpp
  endpoint.cpp
  error.cpp
  event_pump.cpp
  listener.cpp
  memory.cpp
  operation.cpp
  provider.cpp
  queue_pair.cpp
  scheduler.cpp
  shared_receive_queue.cpp)
add_library(ndverbs::nd ALIAS ndverbs-nd)
target_include_directories(ndverbs-nd PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(ndverbs-nd PUBLIC cxx_std_20)
target_link_libraries(ndverbs-nd PRIVATE PkgConfig::RDMACM PkgConfig::IBVERBS Threads::Threads)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(ndverbs-nd PRIVATE LINKER:--version-script=${exports})
set_target_properties(ndverbs-nd PROPERTIES
  EXPORT_NAME nd
  VERSION ${PROJECT_VERSION}
  SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports}
  UNITY_BUILD ${NDV_UNITY_TESTS}
  UNITY_BUILD_BATCH_SIZE 0)

if(NDV_SANITIZE)
  set_target_properties(ndverbs-nd PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ndverbs)
install(TARGETS ndverbs-nd EXPORT ndverbs LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ndverbs TYPE INCLUDE FILES_MATCHING PATTERN *.hpp)
install(EXPORT ndverbs NAMESPACE ndverbs:: FILE ndverbs-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ndverbs-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ndverbs-config-version.cmake DESTINATION ${package_dir})

# Paths start from the file's own folder, so that an installed tree can be moved.
file(RELATIVE_PATH PC_INCLUDEDIR
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(ndverbs-nd.pc.in ndverbs-nd.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ndverbs-nd.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
