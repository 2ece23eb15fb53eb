# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# What `cmake --install` puts where. Without NDV_SYSTEM_INSTALL nothing leaves the prefix, and
# nothing in it names the prefix, so it can be moved.

option(NDV_SYSTEM_INSTALL
  "Also register the provider with the system's libibverbs, and install the sources for DKMS" OFF)

include(GNUInstallDirs)

# ndv looks for ../lib/ndverbs, so these two folders do not follow BINDIR and LIBDIR.
install(TARGETS ndv DESTINATION bin)
install(TARGETS ndverbs-embedded ndverbs-preload ndverbs-symbols ndverbs_provider
  DESTINATION lib/ndverbs)
install(FILES ${NDV_PROVIDER_LINKS} DESTINATION lib/ndverbs)

install(FILES man/ndv.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/ndverbs.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7)
install(FILES tools/completion.bash RENAME ndv
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} FILES_MATCHING PATTERN *.md)

function(ndv_install_driver)
  get_target_property(name ndverbs_provider OUTPUT_NAME)
  set(staged ${PROJECT_BINARY_DIR}/system)
  file(RELATIVE_PATH target ${CMAKE_INSTALL_FULL_LIBDIR}/libibverbs
    ${CMAKE_INSTALL_PREFIX}/lib/ndverbs/lib${name}.so)
  file(WRITE ${staged}/ndverbs.driver "driver ndverbs\n")
  foreach(path lib${name}.so ${NDV_PROVIDER_LINKS})
    cmake_path(GET path FILENAME link)
    file(CREATE_LINK ${target} ${staged}/${link} SYMBOLIC)
    install(FILES ${staged}/${link} DESTINATION ${CMAKE_INSTALL_LIBDIR}/libibverbs)
  endforeach()
  install(FILES ${staged}/ndverbs.driver DESTINATION ${CMAKE_INSTALL_FULL_SYSCONFDIR}/libibverbs.d)
endfunction()

function(ndv_install_module_sources)
  set(folder src/ndverbs-${PROJECT_VERSION})
  configure_file(kernel/dkms.conf system/dkms.conf @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/system/dkms.conf DESTINATION ${folder})
  install(DIRECTORY abi engine kernel DESTINATION ${folder}
    FILES_MATCHING PATTERN *.[ch] PATTERN Kbuild PATTERN probe.sh PATTERN *.mod.c EXCLUDE)
endfunction()

if(NDV_SYSTEM_INSTALL)
  # libibverbs and DKMS search fixed folders.
  if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
    message(FATAL_ERROR "NDV_SYSTEM_INSTALL needs -DCMAKE_INSTALL_PREFIX=/usr.")
  endif()
  ndv_install_driver()
  ndv_install_module_sources()
  # No package holds their programs.
  foreach(part bench examples)
    set_property(DIRECTORY ${part} PROPERTY EXCLUDE_FROM_ALL ON)
  endforeach()
endif()
