# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)

ndv_add_test(cm-tests NO_REGISTER LIBS ndv_cm_ports PkgConfig::RDMACM PkgConfig::IBVERBS SOURCES
  addressing.cpp closing.cpp connections.cpp crowds.cpp datagrams.cpp fixture.cpp forks.cpp
  gid_addresses.cpp main.cpp ports.cpp protocol.cpp written_events.cpp yielding.cpp)
add_dependencies(cm-tests ndv)
target_link_options(cm-tests PRIVATE LINKER:--wrap=fcntl64)

# The cases expect ports to be free, so each run has a fabric to itself.
function(register_cm_test name address selection)
  ndv_register_test(${name} ${ARGN} COMMAND env NDV_CM_ADDRESS=${address}
    $<TARGET_FILE:ndv> run --fabric ${CMAKE_CURRENT_BINARY_DIR}/${name}.d --
    $<TARGET_FILE:cm-tests> ${selection})
endfunction()

register_cm_test(cm 127.0.0.1 "~[slow]")
if(NOT NDV_SANITIZE)
  register_cm_test(cm-ipv6 ::1 "~[ipv4]~[crowd]")
endif()
ndv_register_test(cm-infiniband COMMAND $<TARGET_FILE:ndv> run --link-layer ib
  --fabric ${CMAKE_CURRENT_BINARY_DIR}/cm-infiniband.d -- $<TARGET_FILE:cm-tests> "[gid]")

# Linux takes written events only from 6.18, and a GID as an address only on an InfiniBand port.
set(guest ${PROJECT_SOURCE_DIR}/scripts/guest)
set(cases env NDV_CM_ADDRESS=192.0.2.1 $<TARGET_FILE:cm-tests>)
foreach(kernel oldest newest)
  ndv_register_test(cm-linux-${kernel} LABELS long TIMEOUT 900
    COMMAND ${guest} --kernel ${kernel} -- ${cases} "~[closing]~[written]~[gid]")
endforeach()
ndv_register_test(cm-linux-7.3 COMMAND ${guest} --kernel 7.3 -- ${cases} "~[closing]~[gid]"
  LABELS long TIMEOUT 900)
