// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/trial.hpp"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "abi/queue.h"
#include "fabric/posix.hpp"
#include "fabric/words.hpp"

namespace ndv::fabric {
namespace {

constexpr const char* kSeedVariable = "NDV_STRICT_SEED";
constexpr const char* kCollectorVariable = "NDV_STRICT_COLLECTOR";
constexpr const char* kLimitsVariable = "NDV_LIMITS";
constexpr const char* kFailuresVariable = "NDV_FAILURES";

struct NamedNumber {
  std::string_view name;
  int number;
};

[[noreturn]] void reject(std::string_view text, const std::string& expected) {
  throw std::invalid_argument("'" + std::string(text) + "' is not " + expected);
}

template <typename Entries>
const auto& choose(const Entries& entries, std::string_view text, std::string_view prefix = {}) {
  const auto* found = find_by_name(entries, without_prefix(text, prefix));
  if (found == nullptr) {
    reject(text, "one of " + list_of_names(entries));
  }
  return *found;
}

// With K, M, G or T for a power of 1024, and then perhaps B or iB.
std::optional<uint64_t> size_in(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto number = whole_number_in(text.substr(0, digits));
  const std::string_view unit = trimmed(text.substr(digits));
  int shift = 0;
  for (const std::string letter : {"", "K", "M", "G", "T"}) {
    if (number &&
        (is_word(unit, letter) || is_word(unit, letter + "B") || is_word(unit, letter + "iB"))) {
      return std::countl_zero(*number) >= shift ? std::optional(*number << shift) : std::nullopt;
    }
    shift += 10;
  }
  return whole_number_in(text);
}

struct LimitRule {
  std::string_view name;
  decltype(&DeviceLimits::max_sge) field;
  uint64_t least;
};

constexpr LimitRule kLimitRules[] = {
    {"max_inline_data", &DeviceLimits::max_inline_data, 0},
    {"max_sge", &DeviceLimits::max_sge, 1},
    {"max_qp_rd_atom", &DeviceLimits::max_qp_rd_atom, 1},
    {"max_qp_wr", &DeviceLimits::max_qp_wr, 1},
    {"max_cqe", &DeviceLimits::max_cqe, 1},
    {"max_mr_size", &DeviceLimits::max_mr_size, 1},
    {"max_qp", &DeviceLimits::max_qp, 1},
    {"active_mtu", &DeviceLimits::active_mtu, 0},
    {"atomic_cap", &DeviceLimits::atomic_cap, 0},
    {"memlock", &DeviceLimits::memlock, 0},
};

uint64_t value_for(const LimitRule& rule, std::string_view text) {
  static constexpr NamedNumber kMtus[] = {
      {"256", 256}, {"512", 512}, {"1024", 1024}, {"2048", 2048}, {"4096", 4096}};
  static constexpr NamedNumber kAtomicCaps[] = {{"none", 0}, {"hca", 1}, {"glob", 2}};
  if (rule.field == &DeviceLimits::active_mtu) {
    return choose(kMtus, text, "IBV_MTU_").number;
  }
  if (rule.field == &DeviceLimits::atomic_cap) {
    return choose(kAtomicCaps, text, "IBV_ATOMIC_").number;
  }
  const uint64_t most = DeviceLimits().*rule.field;
  const auto value = is_word(text, "unlimited") ? most : size_in(text);
  if (!value || *value < rule.least || *value > most) {
    reject(text, most == DeviceLimits::kUnlimited
                     ? "a number of bytes, such as 65536, 64K or 8M"
                     : "a whole number from " + std::to_string(rule.least) + " to " +
                           std::to_string(most));
  }
  return *value;
}

// Each with the error that it has unless another is given.
constexpr NamedNumber kVerbs[] = {
    {PlannedFailure::kCompletion, NDV_RETRY_EXC_ERR},
    {"ibv_open_device", ENOMEM},
    {"ibv_query_device", EINVAL},
    {"ibv_query_port", EINVAL},
    {"ibv_alloc_pd", ENOMEM},
    {"ibv_dealloc_pd", EBUSY},
    {"ibv_reg_mr", ENOMEM},
    {"ibv_rereg_mr", ENOMEM},
    {"ibv_dereg_mr", EBUSY},
    {"ibv_advise_mr", ENOMEM},
    {"ibv_alloc_mw", ENOMEM},
    {"ibv_dealloc_mw", EBUSY},
    {"ibv_create_ah", ENOMEM},
    {"ibv_destroy_ah", EBUSY},
    {"ibv_create_comp_channel", EMFILE},
    {"ibv_create_cq", ENOMEM},
    {"ibv_resize_cq", ENOMEM},
    {"ibv_destroy_cq", EBUSY},
    {"ibv_create_srq", ENOMEM},
    {"ibv_modify_srq", EINVAL},
    {"ibv_query_srq", EINVAL},
    {"ibv_destroy_srq", EBUSY},
    {"ibv_create_qp", ENOMEM},
    {"ibv_modify_qp", EINVAL},
    {"ibv_query_qp", EINVAL},
    {"ibv_destroy_qp", EBUSY},
    {"ibv_attach_mcast", ENOMEM},
    {"ibv_detach_mcast", EINVAL},
    {"ibv_post_send", ENOMEM},
    {"ibv_wr_complete", ENOMEM},
    {"ibv_post_recv", ENOMEM},
    {"ibv_post_srq_recv", ENOMEM},
    {"ibv_poll_cq", EIO},
    {"ibv_start_poll", EIO},
    {"ibv_req_notify_cq", EIO},
    {"rdma_create_id", ENOMEM},
    {"rdma_bind_addr", EADDRINUSE},
    {"rdma_resolve_addr", ENODEV},
    {"rdma_resolve_route", EINVAL},
    {"rdma_listen", EADDRINUSE},
    {"rdma_connect", EINVAL},
    {"rdma_accept", EINVAL},
    {"rdma_reject", EINVAL},
    {"rdma_disconnect", EINVAL},
    {"rdma_join_multicast", ENOMEM},
};

constexpr NamedNumber kStatuses[] = {
    {"LOC_LEN_ERR", NDV_LOCAL_LENGTH_ERR},     {"LOC_QP_OP_ERR", NDV_LOCAL_QP_OP_ERR},
    {"LOC_PROT_ERR", NDV_LOCAL_PROT_ERR},      {"WR_FLUSH_ERR", NDV_WR_FLUSH_ERR},
    {"MW_BIND_ERR", NDV_MW_BIND_ERR},          {"BAD_RESP_ERR", NDV_BAD_RESP_ERR},
    {"LOC_ACCESS_ERR", NDV_LOCAL_ACCESS_ERR},  {"REM_INV_REQ_ERR", NDV_REMOTE_INVAL_REQ_ERR},
    {"REM_ACCESS_ERR", NDV_REMOTE_ACCESS_ERR}, {"REM_OP_ERR", NDV_REMOTE_OP_ERR},
    {"RETRY_EXC_ERR", NDV_RETRY_EXC_ERR},      {"RNR_RETRY_EXC_ERR", NDV_RNR_RETRY_EXC_ERR},
    {"GENERAL_ERR", NDV_GENERAL_ERR},
};

int errno_in(std::string_view text) {
  static constexpr NamedNumber kSecondNames[] = {{"ENOTSUP", ENOTSUP},
                                                 {"EWOULDBLOCK", EWOULDBLOCK}};
  if (const auto* found = find_by_name(kSecondNames, text)) {
    return found->number;
  }
  for (int error = 1; error <= EHWPOISON; ++error) {
    const char* name = ::strerrorname_np(error);
    if (name != nullptr && (is_word(text, name) || text == std::to_string(error))) {
      return error;
    }
  }
  reject(text, "a name or number from errno(3), such as ENOMEM, EINVAL or 5");
}

std::string_view plain_form(std::string_view verb) {
  return verb.substr(0, verb.size() - (verb.ends_with("_ex") ? 3 : 0));
}

void append_to_list(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ",").append(item);
}

std::string_view variable_or_nothing(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void set_unless_empty(const char* name, const std::string& value) {
  check(value.empty() ? ::unsetenv(name) : ::setenv(name, value.c_str(), 1), name);
}

}  // namespace

void DeviceLimits::set(std::string_view assignment) {
  const LimitRule& rule = choose(kLimitRules, take_field(assignment, "="));
  try {
    this->*rule.field = value_for(rule, trimmed(assignment));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::string(rule.name) + ": " + error.what());
  }
}

PlannedFailure::PlannedFailure(std::string_view text) {
  const NamedNumber& chosen = choose(kVerbs, plain_form(take_field(text, ":")));
  verb = chosen.name;
  error = chosen.number;
  if (const std::string_view count = take_field(text, ":"); !count.empty()) {
    nth = whole_number_in(count).value_or(0);
    if (nth == 0) {
      reject(count, "a count from 1, as in " + verb + ":3");
    }
  }
  if (text = trimmed(text); !text.empty()) {
    error = verb == kCompletion ? choose(kStatuses, text, "IBV_WC_").number : errno_in(text);
  }
}

bool PlannedFailure::concerns(std::string_view called) const {
  return plain_form(called) == verb;
}

void Trial::add_limit(std::string_view assignment) {
  do {
    const std::string_view one = take_field(assignment, ",");
    limits_.set(one);
    append_to_list(limit_texts_, one);
  } while (!assignment.empty());
}

void Trial::add_failure(std::string_view text) {
  do {
    const std::string_view one = take_field(text, ",");
    failures_.emplace_back(one);
    append_to_list(failure_texts_, one);
  } while (!text.empty());
}

Trial Trial::from_environment() try {
  Trial trial;
  if (const std::string_view text = variable_or_nothing(kSeedVariable); !text.empty()) {
    const auto seed = whole_number_in(text);
    if (!seed || *seed > UINT32_MAX) {
      reject(text, "a seed");
    }
    trial.seed = *seed;
  }
  trial.collector = variable_or_nothing(kCollectorVariable);
  if (const std::string_view text = variable_or_nothing(kLimitsVariable); !text.empty()) {
    trial.add_limit(text);
  }
  if (const std::string_view text = variable_or_nothing(kFailuresVariable); !text.empty()) {
    trial.add_failure(text);
  }
  return trial;
} catch (const std::invalid_argument& error) {
  fail(EINVAL, std::string("in the variables that ndv run sets, ") + error.what());
}

void Trial::to_environment() const {
  set_unless_empty(kSeedVariable, seed ? std::to_string(*seed) : "");
  set_unless_empty(kCollectorVariable, collector);
  set_unless_empty(kLimitsVariable, limit_texts_);
  set_unless_empty(kFailuresVariable, failure_texts_);
}

}  // namespace ndv::fabric
