# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# How test programs are built and registered with CTest.

set(NDV_TEST_DIR ${PROJECT_BINARY_DIR}/tests)

# ndv_register_test(NAME COMMAND ARGUMENT... [LABELS LABEL...] [TIMEOUT SECONDS])
#
# Exit status 77 counts as a skip. docs/testing.md explains the labels.
function(ndv_register_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "COMMAND;LABELS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT ${arg_TIMEOUT}
    LABELS "${arg_LABELS}"
    SKIP_RETURN_CODE 77
    ENVIRONMENT NDV_BUILD_DIR=${PROJECT_BINARY_DIR})
endfunction()

# ndv_add_test(NAME SOURCES FILE... [LIBS TARGET...] [LABELS LABEL...] [TIMEOUT SECONDS]
#              [NO_REGISTER])
#
# Builds the Catch2 program tests/NAME and, unless NO_REGISTER is given, runs it as test NAME.
function(ndv_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg NO_REGISTER TIMEOUT "SOURCES;LIBS;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBS} ndv_catch)
  # Optimising Catch2's macros costs far more time than it saves.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0 -g1>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${NDV_TEST_DIR})
  if(NOT arg_NO_REGISTER)
    ndv_register_test(${name} COMMAND ${name} LABELS ${arg_LABELS} TIMEOUT ${arg_TIMEOUT})
  endif()
endfunction()
