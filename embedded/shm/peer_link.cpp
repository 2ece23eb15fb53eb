// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The life of a link, and the wakes that pass over it.
#include "embedded/shm/peer_link.hpp"

#include <mutex>
#include <tuple>

namespace ndv::shm {
namespace {

constexpr u64 kNotYetKnown = ~host::kListening;
// About what it costs to wake a helper.
constexpr u64 kStallNanoseconds = 30'000;

}  // namespace

Pairing pairing_of(const fabric::Descriptor& ring) {
  Pairing pairing{};
  std::ignore = ::pread(ring.get(), &pairing, sizeof(pairing), offsetof(RingLayout, pairing));
  return pairing;
}

void refuse_ring(const fabric::Descriptor& ring) {
  const u32 hung_up = 1;
  std::ignore =
      ::pwrite(ring.get(), &hung_up, sizeof(hung_up), offsetof(RingLayout, pairing.reader_hung_up));
}

PeerLink::PeerLink(LinkHome& home, u32 number)
    : ndv_link(provisional_link(kOps)), attention_(&kNotYetKnown), home_(home), number_(number) {}

void PeerLink::open(const fabric::Descriptor& ring, u32 bulk_size, unsigned node,
                    host::Lane* lane) {
  const std::lock_guard guard(lock_);
  writer_.attach(ring, bulk_size);
  node_ = node;
  lane_ = lane;
  last_arrival_ = 0;
  fit_payload();
  ndv_store_release(&generation, generation + 1);
  ndv_store(&writer_.layout()->pairing.id, u64{number_} << 32 | generation);
  ndv_store(&provisional, false);
  woken_at_ = host::kListening;
  stall_ = {};
  blockage_ = {};
  failed_ = false;
  is_closed_ = false;
  is_live_ = true;
  short_limit_ = lane == nullptr ? kDataSlots : 0;
}

// Each side stores before it loads. So if the peer gives its ring up and opens another, either this
// side sees that, or the peer sees that this side's ring belongs with the first.
bool PeerLink::pair_with(const fabric::Descriptor& ring) {
  Pairing& own = writer_.layout()->pairing;
  ndv_store(&own.opposite, pairing_of(ring).id);
  ndv_full_barrier();
  const Pairing other = pairing_of(ring);
  const bool fits = other.writer_hung_up == 0 && (other.opposite == 0 || other.opposite == own.id);
  if (!fits) {
    ndv_store(&own.opposite, u64{0});
  }
  return fits;
}

void PeerLink::attach(const Incoming& incoming, u32 bulk_size, bool may_access) {
  host::Mapping exports = map_exports(incoming.exports);
  const std::lock_guard guard(lock_);
  reader_.attach(incoming.ring, bulk_size);
  exports_mapping_ = std::move(exports);
  auto* layout = exports_mapping_.as<ExportLayout>();
  doorbell_ = incoming.doorbell;
  peer_exports_ = layout;
  attention_ = &layout->attention;
  ndv_store(&reader_.layout()->is_watched, is_watched() ? 1U : 0U);
  if (incoming.pid != 0) {
    fence_.admit(incoming.pid);
    // Its requester counts a direct access for both ends, and another node has its own counters.
    if (may_access && is_live() && lane_ == nullptr) {
      direct_.start(incoming.pid, layout, writer_.layout(), reader_.layout());
    }
  }
  ring_own_doorbell();
  // Until now there has been no way to tell the other side.
  if (failed_) {
    hang_up();
  } else if (writer_.in_use() != 0) {
    notify_slowly();
  }
}

// Needs the lock.
void PeerLink::end_life() {
  is_live_ = false;
  short_limit_ = 0;
  ndv_store(&provisional, true);
  direct_.stop();
  ring_own_doorbell();
}

// Needs the lock. The other side takes it to mean that this one has left its memory.
void PeerLink::hang_up() {
  ndv_store_release(&writer_.layout()->pairing.writer_hung_up, 1U);
  if (ExportLayout* exports = peer_exports_) {
    ndv_store_release(&reader_.layout()->pairing.reader_hung_up, 1U);
    exports->doorbell_bitmap.ring(doorbell_);
    wake_peer(0);
  }
}

void PeerLink::close() {
  const std::lock_guard guard(lock_);
  is_closed_ = true;
  end_life();
  hang_up();
}

// The link stays until the other side hangs up in turn, since until then it may be writing here.
ndv_cold void PeerLink::fail() {
  const std::lock_guard guard(lock_);
  if (!failed_.exchange(true)) {
    host::debug("a peer's ring is corrupt; dropping the link");
    end_life();
    hang_up();
  }
}

bool PeerLink::retire() {
  const std::lock_guard guard(lock_);
  if (copying_ != 0 || has_work() || !try_begin_reading()) {
    return false;
  }
  if (holds_frames()) {
    end_reading();
    return false;
  }
  try {
    reader_.detach();
    writer_.detach();
  } catch (const std::exception&) {
    end_reading();
    throw;
  }
  attention_ = &kNotYetKnown;
  peer_exports_ = nullptr;
  exports_mapping_ = host::Mapping();
  end_reading();
  return true;
}

// Without the right to read, a ring can look corrupt that is only moving on.
void PeerLink::inspect() {
  if (ndv_unlikely(is_hung_up_on() && !is_closed_)) {
    home_.put_off();
  } else if (ndv_unlikely(!failed_ && reader_.is_corrupt()) && try_begin_reading()) {
    const bool is_corrupt = reader_.is_corrupt();
    end_reading();
    if (is_corrupt) {
      fail();
    }
  }
}

bool PeerLink::captures_to(u64 capture) {
  const std::lock_guard guard(lock_);
  return is_attached() && peer_exports_.load()->capture == capture;
}

void PeerLink::set_watched(bool watched) {
  const std::lock_guard guard(lock_);
  is_watched_ = watched;
  if (is_attached()) {
    ndv_store(&reader_.layout()->is_watched, watched ? 1U : 0U);
  }
}

// Needs the lock.
ndv_apart void PeerLink::notify_slowly() {
  ExportLayout* exports = peer_exports_.load(std::memory_order_relaxed);
  if (exports == nullptr) {
    return;
  }
  // Either is a full barrier, which pairs with the helper's: it sees what was stored, or this sees
  // that it sleeps anew.
  if (ndv_load(&writer_.layout()->is_watched) == 0) {
    exports->doorbell_bitmap.ring(doorbell_);
  } else {
    ndv_full_barrier();
  }
  if (!is_watched()) {
    ring_own_doorbell();
  }
  const u64 attention = ndv_load(&exports->attention);
  if (attention != host::kListening && std::exchange(woken_at_, attention) != attention) {
    wake_peer(0);
  }
}

// Needs the lock.
ndv_cold void PeerLink::wake_peer(u32 reasons) {
  if (ExportLayout* exports = peer_exports_) {
    __atomic_fetch_or(&exports->wake_reasons, reasons, __ATOMIC_SEQ_CST);
    exports->wakes.wake();
  }
}

u64 PeerLink::Standstill::lasted(Consumed now_at) {
  const u64 time = host::now();
  if (since == 0 || consumed != now_at) {
    *this = {now_at, time};
  }
  return time - since;
}

void PeerLink::wake_if_stalled() {
  if (writer_.in_use() == 0) {
    return;
  }
  const std::lock_guard guard(lock_);
  if (!is_live() || writer_.has_news() || !peer_listens()) {
    stall_ = {};
  } else if (stall_.lasted(writer_.retired()) > kStallNanoseconds &&
             std::exchange(stall_reported_, stall_.since) != stall_.since) {
    wake_peer(host::kFramesStall);
  }
}

}  // namespace ndv::shm
