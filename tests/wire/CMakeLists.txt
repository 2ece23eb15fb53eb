# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

set(interop ${PROJECT_SOURCE_DIR}/scripts/interop --quick)

ndv_register_test(interop-embedded COMMAND ${interop} embedded LABELS stock TIMEOUT 300)
ndv_register_test(interop-guests COMMAND ${interop} guests LABELS guest TIMEOUT 900)
