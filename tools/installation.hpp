// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Where ndv's libraries are, and whether they fit this machine's libibverbs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ndv::tools {

inline constexpr const char* kPreloadLibrary = NDV_PRELOAD_FILE;

// Throws std::system_error if a library is missing.
std::filesystem::path library_directory();

// What keeps the libibverbs that a program would load here from using the provider, and the remedy.
std::optional<std::string> libibverbs_mismatch();
bool has_libibverbs();

}  // namespace ndv::tools
