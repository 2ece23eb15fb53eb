// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The module that turns addresses into functions, files and lines, with elfutils.
#include "tools/symbols.hpp"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace ndv::tools {
namespace {

using Take = void (*)(void*, const SourcePlace&);

// A session serves one set of maps. If it were given others, elfutils 0.188 would go on finding the
// modules that it has freed.
Dwfl* session_for(const char* maps) {
  static constexpr Dwfl_Callbacks kCallbacks{dwfl_linux_proc_find_elf, dwfl_standard_find_debuginfo,
                                             nullptr, nullptr};
  static Dwfl* session = nullptr;
  static char* its_maps = nullptr;
  if (its_maps != nullptr && std::strcmp(its_maps, maps) == 0) {
    return session;
  }
  // A test run asks no server for debug information.
  ::unsetenv("DEBUGINFOD_URLS");
  dwfl_end(session);
  session = dwfl_begin(&kCallbacks);
  std::free(its_maps);
  its_maps = ::strdup(maps);
  FILE* file = session != nullptr && *maps != 0
                   ? ::fmemopen(const_cast<char*>(maps), std::strlen(maps), "r")
                   : nullptr;
  if (file == nullptr) {
    return nullptr;
  }
  dwfl_linux_proc_maps_report(session, file);
  dwfl_report_end(session, nullptr, nullptr);
  std::fclose(file);
  return session;
}

const char* name_of(Dwarf_Die* function) {
  Dwarf_Attribute attribute;
  const char* mangled =
      dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
  return mangled != nullptr ? mangled : dwarf_diename(function);
}

// Moves `place` from inside an inlined function to its call.
void move_to_call(Dwarf_Die* unit, Dwarf_Die* inlined, SourcePlace& place) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0;
  Dwarf_Word line = 0;
  Dwarf_Files* files = nullptr;
  const bool is_known =
      dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
      dwarf_getsrcfiles(unit, &files, nullptr) == 0;
  dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
  place.file = is_known ? dwarf_filesrc(files, file, nullptr, nullptr) : nullptr;
  place.line = static_cast<int>(line);
}

// Leaves `place` in the function that was not inlined.
void take_inlined(Dwfl_Module* module, Dwarf_Addr address, SourcePlace& place, Take take,
                  void* argument) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
  Dwarf_Die* innermost = nullptr;
  Dwarf_Die* scopes = nullptr;
  // The first call follows an inlined function to its definition, and the second to its callers.
  const int count = unit != nullptr && dwarf_getscopes(unit, address - bias, &innermost) > 0
                        ? dwarf_getscopes_die(innermost, &scopes)
                        : 0;
  for (int index = 0; index < count; ++index) {
    if (dwarf_tag(&scopes[index]) == DW_TAG_inlined_subroutine) {
      place.function = name_of(&scopes[index]);
      take(argument, place);
      move_to_call(unit, &scopes[index], place);
    }
  }
  std::free(innermost);
  std::free(scopes);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void ndv_describe_address(const char* maps,
                                                                    uint64_t address, Take take,
                                                                    void* argument) {
  const Dwarf_Addr call = address - 1;
  SourcePlace place{nullptr, address, nullptr, nullptr, 0};
  if (Dwfl_Module* module = dwfl_addrmodule(session_for(maps), call)) {
    Dwarf_Addr start = 0;
    place.module =
        dwfl_module_info(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr);
    place.offset -= start;
    // Reading the device's own debug information would take long, for frames that nobody sees.
    if (!is_of_device(place.module)) {
      place.file = dwfl_lineinfo(dwfl_module_getsrc(module, call), nullptr, &place.line, nullptr,
                                 nullptr, nullptr);
      take_inlined(module, call, place, take, argument);
      place.function = dwfl_module_addrname(module, call);
    }
  }
  take(argument, place);
}

}  // namespace ndv::tools
