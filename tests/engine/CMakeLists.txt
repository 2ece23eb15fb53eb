# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# Optimised, unlike the cases: a million operations go through it.
add_library(ndv_simulation STATIC simulation.cpp endpoint.cpp traffic.cpp)
target_link_libraries(ndv_simulation PUBLIC ndv_engine)
set_target_properties(ndv_simulation PROPERTIES UNITY_BUILD ON EXCLUDE_FROM_ALL ON)

ndv_add_test(engine-tests
  SOURCES doorbell_test.cpp lossy_test.cpp packet_test.cpp recovery_test.cpp
  LIBS ndv_simulation
  TIMEOUT 300)
