# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

pkg_check_modules(SECCOMP IMPORTED_TARGET libseccomp)
if(NOT SECCOMP_FOUND)
  message(STATUS "libseccomp is not installed: the tests of the fabric are off")
  return()
endif()

ndv_add_test(fabric-tests NO_REGISTER LIBS verbs_suite ndv_device PkgConfig::SECCOMP SOURCES
  capture.cpp
  direct_access.cpp directory.cpp fixture.cpp limits.cpp link_model.cpp membership.cpp peers.cpp
  protocol.cpp puppet.cpp ring.cpp)
add_dependencies(fabric-tests ndv)

# Some cases break the rules of their fabric, so each run has one to itself.
function(register_fabric_test name selection)
  ndv_register_test(${name} ${ARGN} COMMAND
    $<TARGET_FILE:ndv> run --fabric ${CMAKE_CURRENT_BINARY_DIR}/${name}.d --
    $<TARGET_FILE:fabric-tests> ${selection})
endfunction()

register_fabric_test(fabric "~[crowd]" LABELS threads)
if(NOT NDV_SANITIZE)
  register_fabric_test(fabric-crowd "[crowd]")
endif()

# These know the embedded device only through the verbs.
ndv_add_test(data-path-tests NO_REGISTER LIBS verbs_suite verbs_game ndv_device PkgConfig::SECCOMP
  SOURCES fixture.cpp ../reliability/activity.cpp ../wire/incast.cpp
  acknowledgement.cpp completed.cpp held_write.cpp paths.cpp real_time.cpp revocation.cpp)
target_compile_definitions(data-path-tests PRIVATE NDV_COMMAND="$<TARGET_FILE:ndv>")

set(data_path $<TARGET_FILE:data-path-tests>)
ndv_register_test(data-path COMMAND $<TARGET_FILE:ndv> run -- ${data_path})
ndv_register_test(data-path-wire COMMAND env PYTHONPATH=${PROJECT_SOURCE_DIR} /usr/bin/python3 -B
  ${CMAKE_CURRENT_SOURCE_DIR}/on_wire.py $<TARGET_FILE:ndv> ${data_path} "[wire]")
