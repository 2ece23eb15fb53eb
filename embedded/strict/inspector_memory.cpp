// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The inspector's view of memory: what lands when, and what is used after it has gone.
#include "embedded/strict/inspector.hpp"

namespace ndv::strict {
namespace {

// The data of a receive or a read has to be there only once its completion is polled. An adapter
// does not wait for that, so a program that watches the memory instead still gets it.
constexpr Delay kUntilPolled{Delay::kNoPolls, 3000};

const char* name_of_user(const ndv_accessor& by) {
  switch (by.kind) {
    case ndv_accessor::NDV_BY_RECEIVE:
      return "A receive";
    case ndv_accessor::NDV_BY_PEER:
      return "The peer";
    default:
      return "A request";
  }
}

}  // namespace

void Inspector::region_opened(u32 key, u32 access) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  // It may have been registered again, elsewhere.
  landings_.land();
  regions_.open(key, access, keep(stack));
}

void Inspector::region_closed(u32 key) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  landings_.land();
  regions_.close(key, keep(stack));
}

void Inspector::pages_revoked(u32 key, bool for_good) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  landings_.land();
  if (Region* region = regions_.in_slot(ndv_key_slot(key)); region != nullptr && for_good) {
    region->unmapped = keep(stack);
  }
}

void* Inspector::quarantine(AddressRange block) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  landings_.land();
  return quarantine_.add(block, keep(stack));
}

const Inspector::Post* Inspector::post_behind(const ndv_accessor& by) {
  Qp* qp = find(by.qpn);
  if (qp == nullptr || by.kind == ndv_accessor::NDV_BY_PEER) {
    return nullptr;
  }
  if (by.kind == ndv_accessor::NDV_BY_RECEIVE) {
    const auto& posts = receives_[qp->receive_queue];
    const auto found = posts.find(by.id);
    return found != posts.end() ? &found->second : nullptr;
  }
  return by.kind == ndv_accessor::NDV_BY_REQUEST ? find_request(*qp, by.id) : last_started(*qp);
}

void Inspector::report_gone(const ndv_accessor& by, const Region* region, const Party& taker) {
  const Post* post = post_behind(by);
  reporter_.report(FindingKind::kMemoryGone,
                   {by.qpn, post != nullptr ? std::optional<uint64_t>(post->wr_id) : std::nullopt},
                   {{"posted", post != nullptr ? post->stack : nullptr},
                    taker,
                    {"registered", region != nullptr ? region->registered : nullptr}},
                   "%s uses memory that has been %s.", name_of_user(by), taker.deed);
}

// Reports it if so.
bool Inspector::is_freed(const ndv_accessor& by, const ndv_span& span) {
  const SharedStack freer = quarantine_.freer_of(range_of(span));
  if (freer) {
    report_gone(by,
                by.kind == ndv_accessor::NDV_BY_PEER ? regions_.with_key(by.id)
                                                     : regions_.in_slot(span.held_slot),
                {"freed", freer});
  }
  return freer != nullptr;
}

// A key that was never valid, and a page that is only protected, get just their error.
void Inspector::lacks_memory(ndv_accessor by, u32 key) {
  const Region* region = regions_.with_key(key);
  if (region != nullptr && region->deregistered) {
    report_gone(by, region, {"deregistered", region->deregistered});
  } else if (region != nullptr && region->unmapped) {
    report_gone(by, region, {"unmapped or replaced", region->unmapped});
  }
}

void Inspector::excuse_sources(AddressRange range) {
  while (const auto* source = watched_sources_.find(range)) {
    stop_watching(*source->value);
  }
}

// Only the engine may touch on-demand memory, and so data lands at once where that is concerned.
bool Inspector::place(ndv_accessor by, const ndv_payload* to, ndv_source from) {
  if (ndv_payload_is_on_demand(to) || ndv_payload_is_on_demand(from.payload)) {
    u32 length = 0;
    landings_.land();
    for (const ndv_span& span : std::span(to->spans, to->count)) {
      if (span.length != 0) {
        excuse_sources(range_of(span));
      }
      length += span.length;
    }
    return ndv_payload_copy(to, from, length);
  }
  for (const ndv_span& span : std::span(to->spans, to->count)) {
    if (span.length == 0) {
      continue;
    }
    is_freed(by, span);
    if (by.kind == ndv_accessor::NDV_BY_PEER) {
      place_write(by, range_of(span), from);
    } else if (find(by.qpn) != nullptr) {
      landings_.put_off(range_of(span), from, clock_.after(kUntilPolled));
    } else {
      // Its QP is being destroyed, and nothing may land after that.
      landings_.write(range_of(span), from);
    }
    from.offset += span.length;
  }
  has_waiting_ = has_waiting_ || !landings_.is_empty();
  return true;
}

// As on PCIe, a write that is not relaxed pushes all earlier ones ahead of it. A relaxed one lands
// in order, or late, or with only its last word ahead.
void Inspector::place_write(const ndv_accessor& by, AddressRange range, ndv_source from) {
  const Region* region = regions_.in_slot(ndv_key_slot(by.id));
  Qp* qp = find(by.qpn);
  const bool is_relaxed = qp != nullptr && region != nullptr && region->is_relaxed;
  if (!is_relaxed || landings_.overlap(range)) {
    landings_.land();
  }
  if (is_relaxed) {
    Dice dice(seed_, qp->ordinal, Occasion::kRelaxedWrite, ++qp->relaxed_writes_ever);
    const size_t body = range.length() - std::min(range.length(), sizeof(u64));
    const size_t late = std::array<size_t, 3>{0, range.length(), body}.at(dice.between(0, 2));
    landings_.put_off({range.start, range.start + late}, from,
                      clock_.after({1, dice.between(100, 400)}));
    range.start += late;
    from.offset += late;
  }
  landings_.write(range, from);
}

void Inspector::updating(ndv_accessor by, const ndv_span* word) {
  exposing(by, word);
  excuse_sources(range_of(*word));
}

void Inspector::exposing(ndv_accessor by, const ndv_span* span) {
  landings_.land();
  if (span->length != 0 && !ndv_span_is_on_demand(span)) {
    is_freed(by, *span);
    landings_.read(range_of(*span));
  }
}

}  // namespace ndv::strict
