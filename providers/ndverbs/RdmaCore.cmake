# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

# The numbers in providers' file names. Each but the first is also the first release to use it.
set(NDV_PROVIDER_INTERFACES 34 57 59 64 65)

# ndv_find_provider_interface(VERSION RELEASE_VARIABLE INTERFACE_VARIABLE)
#
# From a libibverbs version such as 1.14.44.0, finds the rdma-core release (44) and the number in
# the file names of its providers (34). A new release also needs its slots in libibverbs.hpp.
function(ndv_find_provider_interface version release_variable interface_variable)
  set(oldest 36)
  set(newest 65)
  set(release 0)
  if(version MATCHES "^1\\.[0-9]+\\.([0-9]+)")
    set(release ${CMAKE_MATCH_1})
  endif()
  if(release LESS oldest OR release GREATER newest)
    message(FATAL_ERROR "libibverbs ${version} is not supported: "
      "ndverbs knows the provider interface of rdma-core ${oldest} to ${newest}.")
  endif()
  foreach(interface IN LISTS NDV_PROVIDER_INTERFACES)
    if(release GREATER_EQUAL interface)
      set(${interface_variable} ${interface} PARENT_SCOPE)
    endif()
  endforeach()
  set(${release_variable} ${release} PARENT_SCOPE)
endfunction()
