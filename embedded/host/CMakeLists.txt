# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_host STATIC
  address_space.cpp
  arena.cpp
  call.cpp
  capture.cpp
  control_thread.cpp
  glibc_heap.cpp
  heap_anchors.cpp
  heap_watch.cpp
  lanes.cpp
  link_model.cpp
  mapping.cpp
  memory_watch.cpp
  paging.cpp
  peer_watch.cpp
  persistence.cpp
  planned_failures.cpp
  progress.cpp
  ptracer.cpp
  sleeper.cpp
  support.cpp
  thread_state.cpp
  timer_queue.cpp
  user_memory.cpp
  wake_counter.cpp
  work_queue.cpp)
target_link_libraries(ndv_host PUBLIC ndv_engine ndv_fabric Threads::Threads)
# Apart, since a program that links the rest must not get their initialiser.
set_source_files_properties(address_space.cpp heap_anchors.cpp heap_watch.cpp memory_watch.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
