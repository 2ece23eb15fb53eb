# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_subdirectory(device)
add_subdirectory(preload)
add_subdirectory(uverbs)
add_subdirectory(cm)
