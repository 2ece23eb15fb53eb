// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A fabric's counters. Each member counts straight into files of the fabric, so the counts need no
// request to it and outlive it. The files belong to its node and index, and the next member with
// those goes on from where they stand. Nothing is ever moved or reset, so a sum needs no lock.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "abi/tally.h"
#include "fabric/members_file.hpp"

namespace ndv::fabric {

// All that has been counted since the directory was made. Waits for nobody.
ndv_counts read_totals(const Directory& directory, std::optional<unsigned> node = {});
// The same for each node on which a process has opened a device.
std::map<unsigned, ndv_counts> read_totals_by_node(const Directory& directory);
// Whether a member of that witnessed run has had traffic, among those that have had no successor.
bool ledgers_show_traffic(const Directory& directory, uint64_t run);

struct LedgerSheet;

// The files of one member. Any thread may call. Failures are std::system_error.
class Ledger {
 public:
  // The caller is `member`, and keeps its index and `directory` for longer than this object.
  Ledger(const Directory& directory, const Member& member);

  ndv_counts& counts() const;
  ndv_tally& take_tally();
  void return_tally(ndv_tally& tally) noexcept;

 private:
  void add_page();
  void take_over();

  const Directory& directory_;
  const std::string stem_;  // of its files' names
  std::mutex mutex_;
  std::vector<std::shared_ptr<LedgerSheet>> sheets_;
  Descriptor last_file_;
  size_t pages_ = 0;
  std::vector<ndv_tally*> spare_;
};

}  // namespace ndv::fabric
