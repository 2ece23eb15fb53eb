// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/nodes.hpp"

#include <algorithm>
#include <bitset>
#include <random>

#include "fabric/roster.hpp"

namespace ndv::fabric {
namespace {

constexpr std::string_view kNamespacePrefix = "netns-";

std::string entry_of_node(unsigned number) {
  return "node-" + std::to_string(number);
}

std::string_view read_node_entry(const Directory& directory, unsigned number,
                                 std::array<char, kLongestNodeName>& name) {
  const ssize_t length =
      ::readlinkat(directory.fd(), entry_of_node(number).c_str(), name.data(), name.size());
  return {name.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))};
}

// False if the entry exists.
bool make_node_entry(const Directory& directory, const std::string& entry,
                     const std::string& name) {
  const bool is_made = ::symlinkat(name.c_str(), directory.fd(), entry.c_str()) == 0;
  if (!is_made && errno != EEXIST) {
    fail(errno, "cannot add a node to fabric " + directory.path());
  }
  return is_made;
}

// Namespaces come and go without being named by anybody, so they must not fill a fabric for good.
// The search starts where the name says, so that two processes of a new node find the same.
unsigned replace_idle_namespace(const Directory& directory, const std::string& name) {
  std::bitset<kMaxNodes> is_in_use;
  for (const Member& member : Roster(directory).members()) {
    is_in_use.set(member.node % kMaxNodes);
  }
  for (unsigned tries = 0; tries < kMaxNodes; ++tries) {
    const unsigned number = (hash_of(name) + tries) % (kMaxNodes - 1) + 1;
    const std::string former = name_of_node(directory, number);
    const std::string draft = "draft-" + std::to_string(std::random_device()());
    if (former == name) {
      return number;
    }
    if (!is_in_use[number] && is_node_of_namespace(former) &&
        make_node_entry(directory, draft, name)) {
      check(
          ::renameat(directory.fd(), draft.c_str(), directory.fd(), entry_of_node(number).c_str()),
          "cannot add a node to the fabric");
      return number;
    }
  }
  fail(EUSERS, "fabric " + directory.path() + " has its " + std::to_string(kMaxNodes) +
                   " nodes. Delete the directory while it is idle, or use another");
}

}  // namespace

std::string flaw_in_node_name(std::string_view name) {
  const auto fits = [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '.' || letter == '_' || letter == '-';
  };
  if (name.empty() || name.size() > kLongestNodeName || name.starts_with('-') ||
      !std::ranges::all_of(name, fits)) {
    return "a node's name has 1 to " + std::to_string(kLongestNodeName) +
           " of the characters A-Z a-z 0-9 . _ -, and does not start with -";
  }
  return {};
}

bool is_node_of_namespace(std::string_view name) {
  return name.starts_with(kNamespacePrefix);
}

// Number 0 is kept for the first namespace, so that a plain run's addresses do not depend on which
// names have been used before.
unsigned number_of_node(const Directory& directory, const std::string& name) {
  for (unsigned number = is_node_of_namespace(name) ? 0 : 1; number < kMaxNodes; ++number) {
    if (name_of_node(directory, number).empty()) {
      make_node_entry(directory, entry_of_node(number), name);
    }
    if (name_of_node(directory, number) == name) {
      return number;
    }
  }
  return replace_idle_namespace(directory, name);
}

std::string name_of_node(const Directory& directory, unsigned number) {
  std::array<char, kLongestNodeName> room{};
  return std::string(read_node_entry(directory, number, room));
}

uint64_t hash_of_node(const Directory& directory, unsigned number) {
  std::array<char, kLongestNodeName> room{};
  const std::string_view name = read_node_entry(directory, number, room);
  return hash_of(is_node_of_namespace(name) ? kNamespacePrefix : name);
}

std::map<unsigned, std::string> list_nodes(const Directory& directory) {
  std::map<unsigned, std::string> nodes;
  for (unsigned number = 0; number < kMaxNodes; ++number) {
    if (std::string name = name_of_node(directory, number); !name.empty()) {
      nodes.emplace(number, std::move(name));
    } else if (number != 0) {
      break;
    }
  }
  return nodes;
}

Shape place_on_node(Shape shape, const Directory& directory) {
  if (shape.node.empty()) {
    shape.node = std::string(kNamespacePrefix) + std::to_string(network_namespace());
  }
  shape.node_number = number_of_node(directory, shape.node);
  return shape;
}

}  // namespace ndv::fabric
