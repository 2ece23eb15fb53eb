# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_add_test(abi-tests
  SOURCES connectx.cpp geometry.cpp layout.cpp mapping.cpp verbs.cpp
  LIBS PkgConfig::IBVERBS)
