# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The build that `scripts/package tar` packs: ndv and its libraries, which link or bring all that
# they use but glibc and its unwinder.

# The parts below find these two targets made, and keep them.
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(NL_ROUTE REQUIRED IMPORTED_TARGET libnl-route-3.0)
set_property(TARGET PkgConfig::DEFLATE PROPERTY INTERFACE_LINK_LIBRARIES -l:libdeflate.a)

# ndv's module for debug information is the only one to load these, so they simply lie beside it.
# An RPATH, unlike a RUNPATH, also serves the libraries that a library needs.
foreach(name libdw.so.1 libelf.so.1 libz.so.1 liblzma.so.5 libbz2.so.1.0)
  find_library(NDV_${name} ${name} REQUIRED)
  file(REAL_PATH ${NDV_${name}} file)
  install(FILES ${file} DESTINATION lib/ndverbs/symbols RENAME ${name})
endforeach()

# ndv opens the machine's libibverbs, which may need a later libnl, so it must not load another.
# The embedded device cannot link libnl's archives, which are not position-independent. It shares
# the libnl that the program's libibverbs has loaded, and has a copy for programs without one.
set(is_program $<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>)
set_property(TARGET PkgConfig::NL_ROUTE PROPERTY INTERFACE_LINK_LIBRARIES)
foreach(name libnl-route-3 libnl-3)
  set_property(TARGET PkgConfig::NL_ROUTE APPEND PROPERTY INTERFACE_LINK_LIBRARIES
    -l:${name}.$<IF:${is_program},a,so>)
  find_library(NDV_${name} ${name}.so.200 REQUIRED)
  file(REAL_PATH ${NDV_${name}} file)
  install(FILES ${file} DESTINATION lib/ndverbs RENAME ${name}.so.200)
endforeach()

foreach(part engine fabric providers/ndverbs embedded tools)
  add_subdirectory(${part})
endforeach()

set_target_properties(ndverbs-embedded PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(ndverbs-symbols PROPERTIES
  INSTALL_RPATH $ORIGIN/symbols BUILD_WITH_INSTALL_RPATH ON)
target_link_options(ndverbs-symbols PRIVATE -static-libstdc++ LINKER:--disable-new-dtags)
target_link_options(ndv PRIVATE -static-libstdc++ LINKER:--gc-sections)
add_library(ndv_arc4random OBJECT fabric/arc4random.cpp)
foreach(target ndv ndverbs-embedded)
  target_link_libraries(${target} PRIVATE ndv_arc4random)
endforeach()
# The static unwinder of a newer distribution needs a newer glibc.
get_target_property(options ndverbs_provider LINK_OPTIONS)
list(REMOVE_ITEM options -static-libgcc)
set_target_properties(ndverbs_provider PROPERTIES LINK_OPTIONS "${options}")
