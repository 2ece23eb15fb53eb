// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A fabric's nodes. Each has a name, and a number from which its GUIDs, GIDs and LIDs follow.
//
// The number is that of a symbolic link to the name. Making a link either succeeds or finds one
// there, so two newcomers agree without a lock.
#pragma once

#include <map>
#include <string_view>

#include "fabric/directory.hpp"
#include "fabric/shape.hpp"

namespace ndv::fabric {

inline constexpr size_t kLongestNodeName = 63;

// For the user. Empty if the name is fit.
std::string flaw_in_node_name(std::string_view name);
// Whether it is the node that a network namespace has by default.
bool is_node_of_namespace(std::string_view name);

// Gives it one, if it has none yet.
unsigned number_of_node(const Directory& directory, const std::string& name);
// Empty if there is no such node.
std::string name_of_node(const Directory& directory, unsigned number);
// For seeds. It is the same for every namespace, since their numbers differ from run to run. This
// does not allocate.
uint64_t hash_of_node(const Directory& directory, unsigned number);
// By number.
std::map<unsigned, std::string> list_nodes(const Directory& directory);

// `shape`, with the name and the number of its node filled in.
Shape place_on_node(Shape shape, const Directory& directory);

}  // namespace ndv::fabric
