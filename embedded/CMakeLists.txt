# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_subdirectory(preload)
add_subdirectory(host)
add_subdirectory(shm)
add_subdirectory(udp)
add_subdirectory(uverbs)
add_subdirectory(cm)
add_subdirectory(sysfs)
add_subdirectory(strict)
add_subdirectory(process)
