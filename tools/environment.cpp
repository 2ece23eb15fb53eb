// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/environment.hpp"

#include <net/if.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string_view>

#include "embedded/sysfs/device_tree.hpp"
#include "fabric/nodes.hpp"
#include "fabric/run_root.hpp"
#include "fabric/tree_writer.hpp"
#include "tools/installation.hpp"

namespace ndv::tools {
namespace {

namespace fs = std::filesystem;

// libibverbs adds the suffix.
constexpr const char* kProviderStem = "libndverbs";

// LD_PRELOAD and RDMAV_DRIVERS have no way to quote their separators, nor the linker's '$'.
bool can_be_listed(const std::string& path) {
  return path.find_first_of(" :;$") == std::string::npos;
}

// A name for `directory` that can be listed: its own, or that of a link in a fabric's directory.
fs::path listable_name(const fs::path& directory, const fabric::Directory& fabric) {
  if (can_be_listed(directory)) {
    return directory;
  }
  // Without the variable, the default is the user's own fabric and not that of an outer run.
  ::unsetenv(fabric::kDirectoryVariable);
  const fs::path parent = can_be_listed(fabric.path()) && !fabric.is_shared()
                              ? fabric.path()
                              : fabric::Directory(fabric::default_path()).path();
  if (!can_be_listed(parent)) {
    throw std::runtime_error("the path of ndv or of the fabric must be free of spaces and of :;$");
  }
  const std::string name = "lib-" + std::to_string(std::hash<std::string>()(directory));
  fabric::TreeWriter(parent).link(name, directory);
  return parent / name;
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set_variable(const char* name, const std::string& value) {
  fabric::check(::setenv(name, value.c_str(), 1), name);
}

// Appends `library` to a list, in place of any copy of it that an outer run put there. It goes
// last, since a sanitizer's runtime has to stay first. But tcmalloc has an mmap() that passes no
// call on, so that has to come later still.
std::string with_library(std::string_view list, const char* separators, const fs::path& library) {
  std::string before;
  std::string after;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find_first_of(separators));
    const std::string name = fs::path(item).filename();
    if (name.starts_with("libtcmalloc")) {
      after.append(":").append(item);
    } else if (!item.empty() && name != library.filename()) {
      before.append(item).append(":");
    }
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return before + library.string() + after;
}

// AddressSanitizer stops a program in which another library comes first, for fear that it replaces
// malloc. The user's own options come later, and so prevail.
void allow_address_sanitizer() {
  const std::string option = "verify_asan_link_order=0";
  const std::string options = variable("ASAN_OPTIONS");
  if (!options.starts_with(option)) {
    set_variable("ASAN_OPTIONS", options.empty() ? option : option + ":" + options);
  }
}

// They may have been left by a test that has ended long ago.
void announce_faults(const fabric::Directory& fabric) {
  const auto faults = fabric::StandingFaults::read(fabric);
  const bool has_links = !faults.links.empty();
  const bool has_devices = !faults.unplugged.empty();
  if (has_links || has_devices) {
    std::fprintf(stderr, "ndv: fabric %s has %s%s%s; see ndv status\n", fabric.path().c_str(),
                 has_links ? "link faults or partitions, until ndv fault heal" : "",
                 has_links && has_devices ? ", and " : "",
                 has_devices ? "an unplugged device, until ndv fault plug" : "");
  }
}

}  // namespace

void enter_embedded_environment(const std::string& fabric_path, const fabric::Shape& shape) {
  if (!shape.netdev.empty() && ::if_nametoindex(shape.netdev.c_str()) == 0) {
    fabric::fail(ENODEV, "cannot use netdev " + shape.netdev);
  }
  // Only a warning, since the command may bring a libibverbs of its own.
  if (const auto mismatch = libibverbs_mismatch(own_libibverbs())) {
    std::fprintf(stderr, "ndv: %s\n", mismatch->c_str());
  }
  const fs::path installed = library_directory();
  const fabric::Directory fabric(fabric_path);
  const fs::path libraries = listable_name(installed, fabric);

  // libibverbs reads the older variable only where the newer one is not set.
  const std::string drivers =
      variable(std::getenv("RDMAV_DRIVERS") != nullptr ? "RDMAV_DRIVERS" : "IBV_DRIVERS");
  set_variable("RDMAV_DRIVERS", with_library(drivers, ":;", libraries / kProviderStem));
  set_variable("LD_PRELOAD",
               with_library(variable("LD_PRELOAD"), " :", libraries / kPreloadLibrary));
  set_variable(fabric::kDirectoryVariable, fabric.path());
  announce_faults(fabric);
  sysfs::enter_tree(fabric, place_on_node(shape, fabric));
  shape.to_environment();
  fabric::start_run(fabric.path());
  allow_address_sanitizer();
}

}  // namespace ndv::tools
