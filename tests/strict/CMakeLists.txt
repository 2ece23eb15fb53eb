# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
ndv_add_test(trial-tests NO_REGISTER LIBS verbs_suite SOURCES awkwardness.cpp limits.cpp)

set(run $<TARGET_FILE:ndv> run)
ndv_register_test(lowered-limits COMMAND ${run}
  --limit max_inline_data=20,max_sge=3,max_qp_rd_atom=2,max_qp_wr=10,max_cqe=100,max_mr_size=1M
  --limit max_qp=6,active_mtu=1024,atomic_cap=none,memlock=2M
  -- $<TARGET_FILE:trial-tests> "[limits]")
# Any report is a failure, since these programs are right.
ndv_register_test(strict-awkwardness COMMAND ${run} --strict -- $<TARGET_FILE:trial-tests> "[strict]")
ndv_register_test(strict-threads LABELS threads
  COMMAND ${run} --strict -- $<TARGET_FILE:verbs-thread-tests>)

if(NDV_SANITIZE)
  return()
endif()

add_executable(every-verb every_verb.cpp)
target_link_libraries(every-verb PRIVATE PkgConfig::IBVERBS rdmacm)
target_compile_options(every-verb PRIVATE -O0 -g1)
set_target_properties(every-verb PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${NDV_TEST_DIR})

set(python env PYTHONPATH=${PROJECT_SOURCE_DIR} /usr/bin/python3 -B)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
ndv_register_test(strict-bugs COMMAND ${python} ${here}/bugs.py 2 LABELS stock)
ndv_register_test(strict-bugs-100-seeds COMMAND ${python} ${here}/bugs.py 100 LABELS long TIMEOUT 1500)
ndv_register_test(strict-options COMMAND ${python} ${here}/options.py LABELS stock)
ndv_register_test(planned-failures COMMAND ${python} ${here}/failures.py LABELS stock)
