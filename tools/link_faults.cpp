// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv fault link, partition and heal
#include <fmt/core.h>
#include <fmt/ranges.h>

#include <stdexcept>

#include "tools/fault.hpp"
#include "tools/units.hpp"

namespace ndv::tools {
namespace {

// A slow link and a partition are set apart, and each leaves the other as it is.
void change_link(fabric::StandingFaults& faults, const FaultOptions& options, uint32_t serial,
                 const std::pair<std::string, std::string>& ends) {
  if (options.fault == Fault::kHeal) {
    faults.links.erase(ends);
  } else if (fabric::LinkFault& fault = faults.links[ends]; options.fault == Fault::kPartition) {
    fault.is_cut = 1;
  } else {
    const uint32_t is_cut = fault.is_cut;
    fault = options.link;
    fault.seed = options.seed;
    fault.serial = serial;
    fault.is_cut = is_cut;
  }
  if (faults.links.size() > fabric::StandingFaults::kMostLinks) {
    throw std::runtime_error(
        fmt::format("at most {} directions can have a fault", fabric::StandingFaults::kMostLinks));
  }
}

// This is the way out of a file that another version has left.
fabric::StandingFaults without_links(const fabric::Directory& directory) try {
  return {{}, fabric::StandingFaults::read(directory).unplugged};
} catch (const std::system_error& error) {
  if (error.code().value() != EPROTONOSUPPORT) {
    throw;
  }
  return {};
}

std::string outcome_for_links(const FaultOptions& options) {
  if (options.from.empty()) {
    return "every link is healed";
  }
  fabric::LinkFault fault = options.link;
  fault.seed = options.seed;
  fault.serial = options.fault == Fault::kLink ? 1 : 0;
  fault.is_cut = options.fault == Fault::kPartition ? 1 : 0;
  return fmt::format("{} {} {}: {}", fmt::join(options.from, ","),
                     options.is_one_way ? "->" : "<->", fmt::join(options.to, ","),
                     options.fault == Fault::kHeal ? "healed" : link_fault_as_text(fault));
}

}  // namespace

std::string link_fault_as_text(const fabric::LinkFault& fault) {
  std::vector<std::string> parts;
  if (fault.is_cut != 0) {
    parts.emplace_back("partitioned");
  }
  if (fault.latency_nanoseconds != 0) {
    parts.push_back("latency " + time_as_text(static_cast<double>(fault.latency_nanoseconds)));
  }
  if (fault.jitter_nanoseconds != 0) {
    parts.push_back("jitter " + time_as_text(static_cast<double>(fault.jitter_nanoseconds)));
  }
  if (fault.bits_per_second != 0) {
    parts.push_back("bandwidth " + rate_as_text(static_cast<double>(fault.bits_per_second)));
  }
  if (fault.losses_per_million != 0) {
    parts.push_back(fmt::format("loss {}%", fault.losses_per_million / 10'000.0));
  }
  if (fault.losses_per_million != 0 || fault.jitter_nanoseconds != 0) {
    parts.push_back(fmt::format("seed {}", fault.seed));
  }
  return parts.empty() ? "no latency, limit or loss" : fmt::format("{}", fmt::join(parts, ", "));
}

std::string change_links(const fabric::Directory& directory, const FaultOptions& options) {
  fabric::StandingFaults faults =
      options.from.empty() ? without_links(directory) : fabric::StandingFaults::read(directory);
  const uint32_t serial = new_serial();
  for (const std::string& from : options.from) {
    for (const std::string& to : options.to) {
      if (from != to) {
        change_link(faults, options, serial, {from, to});
      }
      if (from != to && !options.is_one_way) {
        change_link(faults, options, serial, {to, from});
      }
    }
  }
  faults.write(directory);
  give_order(directory, fabric::control::Order::kReadConditions);
  return outcome_for_links(options);
}

}  // namespace ndv::tools
