// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <infiniband/verbs.h>

#include <ndverbs/nd/error.hpp>
#include <string>

namespace ndv::nd {
inline namespace v0 {
namespace {

class CompletionCategory final : public std::error_category {
 public:
  const char* name() const noexcept override { return "completion"; }

  std::string message(int status) const override {
    return ibv_wc_status_str(static_cast<ibv_wc_status>(status));
  }

  std::error_condition default_error_condition(int status) const noexcept override {
    switch (status) {
      case IBV_WC_SUCCESS:
        return {};
      case IBV_WC_WR_FLUSH_ERR:
        return std::errc::operation_canceled;
      case IBV_WC_LOC_PROT_ERR:
      case IBV_WC_LOC_ACCESS_ERR:
      case IBV_WC_REM_ACCESS_ERR:
      case IBV_WC_MW_BIND_ERR:
        return std::errc::permission_denied;
      case IBV_WC_LOC_LEN_ERR:
        return std::errc::message_size;
      case IBV_WC_RETRY_EXC_ERR:
      case IBV_WC_RNR_RETRY_EXC_ERR:
        return std::errc::timed_out;
      default:
        return {status, *this};
    }
  }
};

}  // namespace

const std::error_category& completion_category() noexcept {
  static const CompletionCategory category;
  return category;
}

}  // namespace v0
}  // namespace ndv::nd
