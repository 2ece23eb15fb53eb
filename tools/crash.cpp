// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv fault crash
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>

#include "fabric/nodes.hpp"
#include "fabric/roster.hpp"
#include "fabric/socket.hpp"
#include "tools/fault.hpp"
#include "tools/installation.hpp"

namespace ndv::tools {
namespace {

std::map<std::string, std::string> variables_of(const std::filesystem::path& process) {
  std::map<std::string, std::string> variables;
  std::ifstream file(process / "environ");
  for (std::string entry; std::getline(file, entry, '\0');) {
    const size_t sign = entry.find('=');
    variables.emplace(entry.substr(0, sign), entry.substr(sign + 1));
  }
  return variables;
}

// 0 for one that has ended.
pid_t parent_of(const std::filesystem::path& process) {
  std::ifstream file(process / "stat");
  std::string text;
  std::getline(file, text, '\0');
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return state != 'Z' ? parent : 0;
}

// A process shows no variables in the middle of exec, and then goes with its parent. Its path for
// the fabric means nothing here, if it is in a container.
bool runs_on_node(const std::filesystem::path& process, const fabric::Directory& directory,
                  const std::string& node, const std::set<pid_t>& known) {
  auto variables = variables_of(process);
  if (variables.empty()) {
    return known.contains(parent_of(process));
  }
  std::error_code absent;
  return variables["LD_PRELOAD"].find(kPreloadLibrary) != std::string::npos &&
         variables[fabric::kNodeVariable] == node &&
         std::filesystem::equivalent(
             process.string() + "/root" + variables[fabric::kDirectoryVariable], directory.path(),
             absent);
}

// Stops what `ndv run --node` has started, whether or not it has a device open. One that is stopped
// starts no other, so the search comes to an end.
std::set<pid_t> stop_runs(const fabric::Directory& directory, const std::string& node) {
  std::set<pid_t> stopped;
  std::error_code absent;
  // Its numbers are those of another PID namespace otherwise.
  if (std::filesystem::read_symlink("/proc/self", absent) != std::to_string(::getpid())) {
    return stopped;
  }
  for (size_t known = SIZE_MAX; std::exchange(known, stopped.size()) != stopped.size();) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      const auto pid =
          static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
      if (pid > 0 && pid != ::getpid() && !stopped.contains(pid) &&
          runs_on_node(entry.path(), directory, node, stopped)) {
        ::kill(pid, SIGSTOP);
        stopped.insert(pid);
      }
    }
  }
  return stopped;
}

// 0 if it cannot be seen from here.
pid_t process_of(const fabric::Directory& directory, const fabric::Member& member) try {
  return fabric::peer_pid(
      fabric::connect_to(directory.socket_path(fabric::Service::kControl, member.index)).get());
} catch (const std::system_error&) {
  return 0;
}

// Another process would send them for it.
void withdraw_farewells(const fabric::Directory& directory,
                        const std::vector<fabric::Member>& members) {
  for (const std::string& name : directory.entries()) {
    if (name.starts_with("farewells-") && std::ranges::any_of(members, [&](const auto& member) {
          return name.ends_with(":" + std::to_string(member.id));
        })) {
      ::unlinkat(directory.fd(), name.c_str(), 0);
    }
  }
}

}  // namespace

std::string crash_node(const fabric::Directory& directory, const std::string& node) {
  using namespace std::chrono_literals;
  const auto nodes = fabric::list_nodes(directory);
  const auto entry = std::ranges::find(nodes, node, [](const auto& each) { return each.second; });
  if (entry == nodes.end()) {
    return fmt::format("node {} has crashed; processes killed: 0", node);
  }
  fabric::Roster roster(directory);
  const uint8_t boot = roster.declare_crash(entry->first);
  const auto victims = [&] {
    std::vector<fabric::Member> members = roster.members();
    std::erase_if(members, [&](const fabric::Member& member) {
      return member.node != entry->first || member.boot == boot;
    });
    return members;
  };
  std::map<uint64_t, pid_t> pids;
  for (const fabric::Member& member : victims()) {
    pids[member.id] = process_of(directory, member);
  }
  withdraw_farewells(directory, victims());
  // A member that has left meanwhile may have passed its socket's name to another node's.
  const std::vector<fabric::Member> members = victims();
  std::set<pid_t> processes = stop_runs(directory, node);
  size_t unseen = 0;
  for (const fabric::Member& member : members) {
    if (pids[member.id] > 0) {
      processes.insert(pids[member.id]);
    } else {
      ++unseen;
    }
  }
  for (const pid_t pid : processes) {
    ::kill(pid, SIGKILL);
  }
  // Those of other users and other containers kill themselves.
  give_order(directory, fabric::control::Order::kCrash, 0, entry->first);
  for (const auto end = std::chrono::steady_clock::now() + 3s;
       !victims().empty() && std::chrono::steady_clock::now() < end;) {
    std::this_thread::sleep_for(1ms);
  }
  return fmt::format("node {} has crashed; processes killed: {}", node, processes.size() + unseen);
}

}  // namespace ndv::tools
