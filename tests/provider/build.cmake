# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Checks the build's choice of provider interface, and what the library in PROVIDER links.

function(expect_interface version pattern)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -DVERSION=${version} -P ${CMAKE_CURRENT_LIST_DIR}/interface.cmake
    ERROR_VARIABLE message)
  if(NOT message MATCHES "${pattern}")
    message(SEND_ERROR "libibverbs ${version}: expected \"${pattern}\", got: ${message}")
  endif()
endfunction()

set(releases 36 56 57 58 59 63 64 65)
set(interfaces 34 34 57 57 59 59 64 65)
foreach(release interface IN ZIP_LISTS releases interfaces)
  expect_interface(1.14.${release}.0 "^rdma-core ${release} has interface ${interface}\\.")
endforeach()
foreach(version 1.11.35.0 1.16.66.0 2.0.44.0 unknown)
  expect_interface(${version} "Error.*libibverbs ${version} is not supported")
endforeach()

execute_process(COMMAND ${NM} --dynamic --defined-only ${PROVIDER}
  OUTPUT_VARIABLE exports COMMAND_ERROR_IS_FATAL ANY)
if(exports)
  message(SEND_ERROR "The provider exports symbols:\n${exports}")
endif()

execute_process(COMMAND ${READELF} --dynamic ${PROVIDER}
  OUTPUT_VARIABLE needs COMMAND_ERROR_IS_FATAL ANY)
if(NOT needs MATCHES "libibverbs" OR needs MATCHES "libstdc|libgcc")
  message(SEND_ERROR "The provider should need libibverbs, and no C++ runtime:\n${needs}")
endif()
