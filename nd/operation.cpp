// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <algorithm>

#include "nd/scheduler.hpp"

namespace ndv::nd {
inline namespace v0 {

using detail::Pending;

OperationBase::OperationBase() noexcept = default;
OperationBase::OperationBase(OperationBase&& other) noexcept = default;
OperationBase& OperationBase::operator=(OperationBase&& other) noexcept = default;
OperationBase::~OperationBase() = default;

Pending& OperationBase::pending() const {
  if (!pending_) {
    detail::fail(EBADF, "the operation is empty");
  }
  return *pending_;
}

bool OperationBase::done() const {
  const auto guard = pending().scheduler.lock();
  return pending_->stage == Pending::Stage::kDone;
}

std::error_code OperationBase::wait() const {
  auto guard = pending().scheduler.lock();
  pending_->scheduler.changes().wait(guard,
                                     [this] { return pending_->stage == Pending::Stage::kDone; });
  return pending_->error != 0 ? detail::code_of(pending_->error) : std::error_code();
}

bool OperationBase::wait_for(std::chrono::nanoseconds limit) const {
  // A limit near the type's greatest would overflow when the time of day is added.
  limit = std::min<std::chrono::nanoseconds>(limit, std::chrono::years(100));
  auto guard = pending().scheduler.lock();
  return pending_->scheduler.changes().wait_for(
      guard, limit, [this] { return pending_->stage == Pending::Stage::kDone; });
}

void OperationBase::cancel() const {
  const auto guard = pending().scheduler.lock();
  pending_->scheduler.cancel(*pending_);
}

void OperationBase::wait_or_throw() const {
  if (const std::error_code error = wait()) {
    throw std::system_error(error, pending_->what);
  }
}

bool OperationBase::resume_when_done(std::coroutine_handle<> coroutine) const {
  const auto guard = pending().scheduler.lock();
  if (pending_->stage == Pending::Stage::kDone) {
    return false;
  }
  if (pending_->coroutine) {
    detail::fail(EBUSY, "another coroutine awaits the operation");
  }
  pending_->coroutine = coroutine;
  return true;
}

void OperationBase::forget(std::coroutine_handle<> coroutine) const noexcept {
  if (pending_) {
    const auto guard = pending_->scheduler.lock();
    if (pending_->coroutine == coroutine) {
      pending_->scheduler.forget_coroutine(*pending_);
    }
  }
}

}  // namespace v0
}  // namespace ndv::nd
