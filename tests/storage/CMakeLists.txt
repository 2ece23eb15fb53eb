# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_register_test(storage-quick COMMAND ${PROJECT_SOURCE_DIR}/scripts/storage quick
  LABELS guest TIMEOUT 600)
