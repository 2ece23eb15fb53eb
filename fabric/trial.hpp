// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a run puts a program through: strict mode, lower limits, and planned failures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "abi/limits.h"

namespace ndv::fabric {

// The names are those of the verbs' own fields.
struct DeviceLimits {
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  // Takes NAME=VALUE. Throws std::invalid_argument, with a message that says what is valid.
  void set(std::string_view assignment);

  uint64_t max_inline_data = NDV_MAX_INLINE;
  uint64_t max_sge = NDV_MAX_SGE;
  uint64_t max_qp_rd_atom = NDV_MAX_RD_ATOMIC;
  uint64_t max_qp_wr = NDV_MAX_QP_WR;
  uint64_t max_cqe = NDV_MAX_CQE;
  uint64_t max_mr_size = NDV_MAX_MR_SIZE;
  uint64_t max_qp = NDV_MAX_QP;
  uint64_t active_mtu = 4096;  // in bytes
  uint64_t atomic_cap = 2;     // as enum ibv_atomic_cap
  uint64_t memlock = kUnlimited;
};

struct PlannedFailure {
  // In place of a verb, for the requests of the send queues.
  static constexpr std::string_view kCompletion = "completion";

  // Takes VERB[:N[:ERRNO]] or completion:N[:STATUS]. Throws as DeviceLimits::set().
  explicit PlannedFailure(std::string_view text);

  // A verb's extended form counts as the verb.
  bool concerns(std::string_view called) const;

  std::string verb;
  uint64_t nth = 1;
  int error = 0;  // an errno value, or an ndv_syndrome
};

class Trial {
 public:
  // Throws std::system_error, with a message for the user.
  static Trial from_environment();
  void to_environment() const;

  void add_limit(std::string_view assignment);
  void add_failure(std::string_view text);
  const DeviceLimits& limits() const { return limits_; }
  const std::vector<PlannedFailure>& failures() const { return failures_; }
  bool is_ordinary() const { return !seed && limit_texts_.empty() && failures_.empty(); }

  std::optional<uint32_t> seed;  // set in strict mode
  std::string collector;         // the socket that takes strict mode's findings

 private:
  DeviceLimits limits_;
  std::vector<PlannedFailure> failures_;
  std::string limit_texts_;
  std::string failure_texts_;
};

}  // namespace ndv::fabric
