# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_device STATIC
  agenda.cpp board.cpp capture.cpp device.cpp mapping.cpp peer.cpp placer.cpp progress.cpp ring.cpp
  shared_link.cpp sleeper.cpp support.cpp switchboard.cpp
  ../wire/receiver.cpp ../wire/sender.cpp ../wire/steering.cpp ../wire/wire.cpp)
target_link_libraries(ndv_device PUBLIC ndv_engine ndv_fabric Threads::Threads)
# One unit, so that the way of a frame needs few calls.
set_target_properties(ndv_device PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(ndv_device PRIVATE ${NDV_PREFETCH_OPTION})
