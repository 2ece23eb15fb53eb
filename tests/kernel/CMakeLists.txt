# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_add_test(raw-uverbs NO_REGISTER SOURCES
  commands.cpp links.cpp mappings.cpp pinning.cpp queues.cpp rings.cpp session.cpp uverbs.cpp)

ndv_register_test(raw-uverbs-embedded COMMAND $<TARGET_FILE:ndv> run -- $<TARGET_FILE:raw-uverbs>)

# The cases tagged [kernel] are hidden, and run only where they are named.
foreach(kernel 6.1 6.12)
  ndv_register_test(raw-uverbs-linux-${kernel}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${kernel} $<TARGET_FILE:raw-uverbs> "~[.],[kernel]"
    LABELS guest TIMEOUT 900)
endforeach()
