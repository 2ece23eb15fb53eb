# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# This library enters every process, so it needs nothing but libc: no C++ or sanitizer runtime.
add_library(ndverbs-preload MODULE
  descriptor_calls.cpp heap_calls.cpp libc.cpp loader.cpp memory_calls.cpp open_calls.cpp
  path_calls.cpp ptracer_calls.cpp signal_calls.cpp socket_calls.cpp stat_calls.cpp tree.cpp
  unload_calls.cpp)
set_target_properties(ndverbs-preload PROPERTIES LINKER_LANGUAGE C)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
target_compile_options(ndverbs-preload PRIVATE
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-sanitize=all
  # Thread cancellation unwinds through these frames.
  -fasynchronous-unwind-tables
  # libc declares paths as never null, and yet the kernel answers a null one with EFAULT.
  -fno-delete-null-pointer-checks
  # With these, libc's headers rename or define the functions that are defined here.
  -U_FORTIFY_SOURCE -U_FILE_OFFSET_BITS -U_TIME_BITS -U_GLIBCXX_ASSERTIONS
  # GCC 15 and later turn the assertions on at -O0, and they call into the C++ runtime.
  -D_GLIBCXX_NO_ASSERTIONS
  # Fedora defines two of them in this form, which comes after the other.
  -Wp,-U_FORTIFY_SOURCE,-U_GLIBCXX_ASSERTIONS)
# Lazy binding would run the dynamic linker on a signal handler's stack.
target_link_options(ndverbs-preload PRIVATE -fno-sanitize=all LINKER:-z,now,-z,defs)
