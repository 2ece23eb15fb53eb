// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The inspector's view of a send queue: from the post of a request to its completion.
#include <cstdio>
#include <cstring>

#include "embedded/strict/inspector.hpp"

namespace ndv::strict {
namespace {

// About what a peer that has to be woken needs for its reply.
constexpr Delay kWaitForReply{Delay::kNoPolls, 1000};

std::span<const ndv_span> spans_of(const ndv_request_view& view) {
  return {view.memory.spans, view.memory.count};
}

const char* name_of_source(u8 op) {
  return op == NDV_FRAME_SEND ? "a send" : "an RDMA write";
}

}  // namespace

// The stack is taken before any lock.
void Inspector::posting_sends(u32 qpn, u32 first, u32 end, const __u64* ids, u32 mask) noexcept {
  Batch batch{ids, mask, stack_of_caller(), nullptr};
  ndv_show_requests(device_, qpn, first, end, &batch);
  const std::lock_guard guard(mutex_);
  batch.shared.reset();
}

void Inspector::posted(u32 qpn, const ndv_request_view* view, void* batch) {
  Batch& call = *static_cast<Batch*>(batch);
  Qp* qp = find(qpn);
  if (qp == nullptr) {
    return;
  }
  if (call.unsignalled != nullptr) {
    *call.unsignalled = view->signalled ? 0 : *call.unsignalled + 1;
    return;
  }
  call.shared = call.shared ? call.shared : keep(call.stack);
  Request& request = qp->requests.emplace_back(&arena_);
  if (qp->unstarted == qp->requests.end()) {
    --qp->unstarted;
  }
  if (view->fenced) {
    ++qp->fences;
    qp->unfenced_fetches = 0;
  }
  request.wr_id = call.ids[view->count & call.mask];
  request.stack = call.shared;
  request.qpn = qpn;
  request.count = view->count;
  request.op = view->op;
  request.fetches = !view->is_local && view->op != NDV_FRAME_SEND && view->op != NDV_FRAME_WRITE;
  request.is_fenced = view->fenced;
  request.fences = qp->fences;
  qp->unsignalled = view->signalled ? 0 : qp->unsignalled + 1;
  decide(*qp, request);
  if (request.fetches) {
    watch_sink(*qp, request, *view);
  } else {
    watch_source(request, *view);
  }
}

// Another thread's polls do not show that the poster has gone on.
void Inspector::decide(Qp& qp, Request& request) {
  Dice dice(seed_, qp.ordinal, Occasion::kRequest, ++qp.requests_ever);
  const Delay delay{dice.between(1, 16), dice.between(100, 400)};
  request.delay = delay;
  request.poster = ::pthread_self();
  request.awaits_reply = dice.between(1, 4) == 1 && request.op == NDV_FRAME_SEND;
  if (explains_) {
    std::array<char, 160> line;
    std::snprintf(line.data(), line.size(),
                  "strict: request %llu of QP no. %u starts after %u polls or %u us%s",
                  qp.requests_ever, qp.ordinal, delay.polls, delay.microseconds,
                  request.awaits_reply ? ", and completes after a reply" : "");
    host::debug(line.data());
  }
}

void Inspector::watch_source(Request& request, const ndv_request_view& view) {
  request.is_watched = true;
  for (const ndv_span& span : spans_of(view)) {
    const AddressRange range = range_of(span);
    check_fence(request, range);
    request.crc = landings_.read(range, request.crc);
    request.pieces.push_back(
        {sources_.add(range, &request), watched_sources_.add(range, &request)});
  }
}

// A fence orders a request only after the reads of its own QP.
void Inspector::check_fence(const Request& request, AddressRange source) {
  const auto* sink = sinks_.find(source, [&](const Request* fetch) {
    return fetch->qpn != request.qpn || fetch->fences == request.fences;
  });
  if (sink != nullptr) {
    const Request& fetch = *sink->value;
    const bool reads = fetch.op == NDV_FRAME_READ;
    reporter_.report(
        FindingKind::kMissingFence, {request.qpn, request.wr_id},
        {{"posted", request.stack}, {reads ? "read posted" : "atomic posted", fetch.stack}},
        "The source of %s is memory that an unfinished %s (wr_id %#llx) will fill, and %s.",
        name_of_source(request.op), reads ? "RDMA read" : "atomic", fetch.wr_id,
        fetch.qpn == request.qpn ? "it lacks IBV_SEND_FENCE" : "that is on another QP");
  }
}

// There is no poison where an earlier request has yet to read or fill the bytes. On a QP that is
// connected within the process, this request or an earlier one may read them as the peer's.
void Inspector::watch_sink(Qp& qp, Request& request, const ndv_request_view& view) {
  request.fetch_depth = std::min(++qp.unfenced_fetches, std::max(qp.max_rd_atomic, 1U));
  const AddressRange remote{view.remote_address, view.remote_address + view.length};
  for (const ndv_span& span : spans_of(view)) {
    const AddressRange range = range_of(span);
    if (sources_.find(range) == nullptr && sinks_.find(range) == nullptr &&
        !(find(qp.peer_qpn) != nullptr && (remote.overlaps(range) || qp.requests.size() > 1))) {
      std::memset(range.pointer(), kPoison, range.length());
    }
    request.pieces.push_back({sinks_.add(range, &request, qp.qpn), {}});
  }
}

void Inspector::stop_watching(Request& request) {
  if (std::exchange(request.is_watched, false)) {
    for (const Request::Piece& piece : request.pieces) {
      watched_sources_.remove(piece.watched);
    }
  }
}

void Inspector::retire_oldest(Qp& qp) {
  Request& request = qp.requests.front();
  stop_watching(request);
  for (const Request::Piece& piece : request.pieces) {
    (request.fetches ? sinks_ : sources_).remove(piece.entry);
  }
  if (request.fetches && request.fences == qp.fences) {
    --qp.unfenced_fetches;
  }
  if (qp.unstarted == qp.requests.begin()) {
    ++qp.unstarted;
  }
  qp.requests.pop_front();
}

// The engine asks for the request that has started last, or for one of its few flights.
Inspector::Request* Inspector::find_request(Qp& qp, u32 count) {
  if (Request* last = last_started(qp); last != nullptr && last->count == count) {
    return last;
  }
  const auto found = std::ranges::find(qp.requests, count, &Request::count);
  return found != qp.requests.end() ? &*found : nullptr;
}

Inspector::Request* Inspector::last_started(Qp& qp) {
  return qp.unstarted != qp.requests.begin() ? &*std::prev(qp.unstarted) : nullptr;
}

// The delays run from the doorbell, since watching a large source can take longer than they are.
void Inspector::start_delays(Qp& qp) {
  for (auto last = qp.requests.rbegin(); last != qp.requests.rend() && !last->start; ++last) {
    last->start = clock_.after(last->delay, last->poster);
  }
}

bool Inspector::starts(u32 qpn, u32 count) {
  Qp* qp = find(qpn);
  if (qp == nullptr || qp->unstarted == qp->requests.end() || qp->unstarted->count != count) {
    return true;
  }
  const bool is_new = !qp->unstarted->start;
  start_delays(*qp);
  qp->start_is_refused = is_new || !clock_.has_passed(*qp->unstarted->start);
  if (qp->start_is_refused) {
    list_as_waiting(*qp);
    return false;
  }
  if (qp->unstarted++->is_fenced) {
    landings_.land();
  }
  return true;
}

void Inspector::sending(u32 qpn, const ndv_request_view* view) {
  Qp* qp = find(qpn);
  Request* request = qp != nullptr ? find_request(*qp, view->count) : nullptr;
  if (request == nullptr || view->memory.count != request->pieces.size()) {
    return;
  }
  u32 crc = 0;
  for (const ndv_span& span : spans_of(*view)) {
    if (is_freed({ndv_accessor::NDV_BY_REQUEST, view->count, qpn}, span)) {
      return;
    }
    crc = landings_.read(range_of(span), crc);
  }
  if (request->is_watched && crc != request->crc) {
    const Region* region = regions_.in_slot(view->memory.spans->held_slot);
    reporter_.report(
        FindingKind::kBufferChanged, {qpn, request->wr_id},
        {{"posted", request->stack},
         {"registered", region != nullptr ? region->registered : nullptr}},
        "The source of %s of %u B has changed since its post, before the request was complete.",
        name_of_source(view->op), view->length);
  }
}

void Inspector::succeeded(u32 qpn, const ndv_send_completion* completion) {
  Qp* qp = find(qpn);
  if (qp == nullptr) {
    return;
  }
  HeldCompletion held{*completion, {}, {}};
  if (!qp->requests.empty() && qp->requests.front().count == completion->count) {
    const Request& request = qp->requests.front();
    held.post = {request.wr_id, request.stack};
    if (request.awaits_reply && completion->signalled) {
      held.due = clock_.after(kWaitForReply);
      list_as_waiting(*qp);
    }
    retire_oldest(*qp);
  }
  if (completion->signalled) {
    qp->held.push_back(std::move(held));
  }
}

bool Inspector::release(u32 qpn, bool all, ndv_send_completion* completion) {
  Qp* qp = find(qpn);
  if (qp == nullptr || qp->held.empty() || !(all || clock_.has_passed(qp->held.front().due))) {
    return false;
  }
  *completion = qp->held.front().completion;
  qp->last_completed = std::move(qp->held.front().post);
  qp->held.pop_front();
  return true;
}

void Inspector::failed(u32 qpn, u32 count) {
  Qp* qp = find(qpn);
  if (qp != nullptr && !qp->requests.empty() && qp->requests.front().count == count) {
    qp->last_completed = {qp->requests.front().wr_id, qp->requests.front().stack};
    // Each that fails has a completion, which makes room.
    qp->unsignalled = 0;
    retire_oldest(*qp);
  }
}

void Inspector::unanswered(u32 qpn) {
  if (const Qp* qp = find(qpn); qp != nullptr && !qp->peer_exists && !qp->requests.empty()) {
    const Request& request = qp->requests.front();
    reporter_.report(FindingKind::kEndsDisagree, {qpn, request.wr_id},
                     {{"posted", request.stack}, {"connected", qp->connected}},
                     "The QP's dest_qp_num is %#x, which no QP had when it was connected.",
                     qp->peer_qpn);
  }
}

void Inspector::send_queue_is_full(u32 qpn, u32 depth, u32 first, u32 end) noexcept {
  std::unique_lock guard(mutex_);
  const Qp* qp = find(qpn);
  u32 unsignalled = qp != nullptr ? qp->unsignalled : 0;
  guard.unlock();
  Batch unpublished{.unsignalled = &unsignalled};
  ndv_show_requests(device_, qpn, first, end, &unpublished);
  if (unsignalled >= depth) {
    const CallStack stack = stack_of_caller();
    guard.lock();
    reporter_.report(FindingKind::kQueues, {qpn}, {{"refused", keep(stack)}},
                     "The send queue is full of %u unsignalled requests, so no completion will "
                     "ever make room in it.",
                     depth);
  }
}

}  // namespace ndv::strict
