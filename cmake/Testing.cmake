# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# How test programs are built and registered with CTest.

set(NDV_TEST_DIR ${PROJECT_BINARY_DIR}/tests)

# A sanitizer build compiles only the test programs that its tests name.
add_custom_target(ndv_registered_tests ALL)

# ndv_register_test(NAME COMMAND ARGUMENT... [LABELS LABEL...] [TIMEOUT SECONDS])
#
# Exit status 77 is a skip, which tests/skips.txt must list. The labels decide which builds have
# the test:
#   guest, stock  it boots QEMU, or runs the distribution's programs: not in sanitizer builds
#   long          it is left to scripts/test long: not in sanitizer builds either
#   threads       the only tests of a ThreadSanitizer build
function(ndv_register_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "COMMAND;LABELS")
  if(NDV_SANITIZE AND arg_LABELS MATCHES "guest|stock|long")
    return()
  endif()
  if(NDV_SANITIZE STREQUAL "thread" AND NOT "threads" IN_LIST arg_LABELS)
    return()
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()

  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT ${arg_TIMEOUT}
    LABELS "${arg_LABELS}"
    SKIP_RETURN_CODE 77
    ENVIRONMENT NDV_BUILD_DIR=${PROJECT_BINARY_DIR})
  # LeakSanitizer guesses the extent of a loaded library's thread-local storage, and can crash on a
  # wrong guess. The storage is on the heap, where it is scanned anyway.
  if(NDV_SANITIZE MATCHES address)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
  endif()

  foreach(word IN LISTS arg_COMMAND)
    string(REGEX REPLACE ".*\\$<TARGET_FILE:([^>]+)>.*" "\\1" target "${word}")
    if(TARGET "${target}")
      add_dependencies(ndv_registered_tests ${target})
    endif()
  endforeach()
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
  if(NDV_SANITIZE)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  if(NDV_UNITY_TESTS)
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    list(FILTER arg_SOURCES INCLUDE REGEX "\\.c$")
    set_source_files_properties(${arg_SOURCES} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  if(NOT arg_NO_REGISTER)
    list(TRANSFORM arg_TIMEOUT PREPEND "TIMEOUT;")
    ndv_register_test(${name} COMMAND ${name} LABELS ${arg_LABELS} ${arg_TIMEOUT})
  endif()
endfunction()
