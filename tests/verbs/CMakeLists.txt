# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# Unlike the cases, this part is optimised: it fills and compares the memory.
add_library(verbs_fixture STATIC
  fixture/arena.cpp
  fixture/buffer.cpp
  fixture/device.cpp
  fixture/dice.cpp
  fixture/endpoint.cpp
  fixture/family.cpp
  fixture/host.cpp
  fixture/model.cpp
  fixture/peer.cpp
  fixture/player.cpp
  fixture/request.cpp
  fixture/system.cpp)
target_link_libraries(verbs_fixture PUBLIC PkgConfig::IBVERBS Threads::Threads)
target_compile_options(verbs_fixture PRIVATE -O1 -g1)

add_library(verbs_suite OBJECT suite.cpp)
target_link_libraries(verbs_suite PUBLIC verbs_fixture ndv_catch)
target_compile_definitions(verbs_suite PRIVATE CATCH_CONFIG_EXTERNAL_INTERFACES)
target_compile_options(verbs_suite PRIVATE -O0 -g1)

add_library(verbs_game STATIC game.cpp)
target_link_libraries(verbs_game PUBLIC verbs_fixture ndv_catch)
target_compile_options(verbs_game PRIVATE -O0 -g1)

ndv_add_test(verbs-tests NO_REGISTER LIBS verbs_suite verbs_game SOURCES
  atomics.cpp
  capacity.cpp
  completions.cpp
  datagrams.cpp
  errors.cpp
  extended.cpp
  flush.cpp
  forks.cpp
  lifetime.cpp
  paging.cpp
  paging_stalls.cpp
  path_mtus.cpp
  paths.cpp
  property.cpp
  queries.cpp
  regions.cpp
  shared_receives.cpp
  states.cpp
  transfers.cpp
  windows.cpp)
ndv_add_test(verbs-thread-tests NO_REGISTER LIBS verbs_suite SOURCES threads.cpp)

set(run $<TARGET_FILE:ndv> run --)
set(suite $<TARGET_FILE:verbs-tests>)
set(threads $<TARGET_FILE:verbs-thread-tests>)
# Catch2 runs the hidden cases too, if a filter only excludes.
set(usual "~[heavy]~[.]")

ndv_register_test(verbs-embedded COMMAND ${run} ${suite} ${usual})
ndv_register_test(verbs-two-ports COMMAND $<TARGET_FILE:ndv> run --ports 2 -- ${suite} "[ports]")
ndv_register_test(verbs-threads COMMAND ${run} ${threads} LABELS threads)
ndv_register_test(verbs-rings-only COMMAND env NDV_NO_PLACEMENT=1 ${run} ${suite} ${usual}
  LABELS stock)
ndv_register_test(verbs-paging-strict
  COMMAND $<TARGET_FILE:ndv> run --strict -- ${suite} "[paging]~[.],[flush]" LABELS stock)
ndv_register_test(verbs-limits COMMAND ${run} ${suite} "[heavy]" LABELS stock TIMEOUT 300)

set(guest ${PROJECT_SOURCE_DIR}/scripts/guest)
set(in_guest ${suite} ${usual})
# The embedded device's real-time case needs a guest too, and shares this one to save a boot.
if(TARGET data-path-tests)
  set(in_guest sh -c [["$0" "~[heavy]~[.],[stalls]" && "$1" run -- "$2" "[real-time]" &&
    "$0" "[removal]"]]
    ${suite} $<TARGET_FILE:ndv> $<TARGET_FILE:data-path-tests>)
endif()
ndv_register_test(verbs-linux-oldest COMMAND ${guest} -- ${in_guest} LABELS guest TIMEOUT 900)
ndv_register_test(verbs-threads-linux-oldest COMMAND ${guest} -- ${threads} LABELS long TIMEOUT 900)
foreach(kernel newest 7.3)
  ndv_register_test(verbs-linux-${kernel} COMMAND ${guest} --kernel ${kernel} -- ${suite} ${usual}
    LABELS long TIMEOUT 900)
endforeach()
ndv_register_test(verbs-limits-linux-oldest
  COMMAND ${guest} --memory 6144 --timeout 3000 -- ${suite} "[heavy]" LABELS long TIMEOUT 3100)
# Under a limit that the rings alone nearly reach.
set(unprivileged sh -c [[chmod a+rw /dev/infiniband/* && ulimit -l 64 &&
  exec setpriv --reuid 65534 --regid 65534 --clear-groups "$0" "[sparse]"]] ${suite})
ndv_register_test(verbs-paging-unprivileged COMMAND ${guest} --kernel 7.3 -- ${unprivileged}
  LABELS long TIMEOUT 900)
# As a check of the tests themselves.
ndv_register_test(verbs-rxe COMMAND ${guest} --device rxe -- ${suite} ${usual}
  LABELS long TIMEOUT 900)
