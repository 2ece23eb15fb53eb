// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Strict mode in one process: it makes the device as awkward as the specification allows, and
// reports what the program does wrong. docs/strict.md says what that is.
//
// One lock covers all of it. That is the innermost, so the engine is never called under it, but
// for its copying functions.
#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "abi/direct.h"
#include "embedded/host/arena.hpp"
#include "embedded/host/observer.hpp"
#include "embedded/strict/dice.hpp"
#include "embedded/strict/landings.hpp"
#include "embedded/strict/regions.hpp"
#include "engine/inspector.h"

namespace ndv::strict {

class Inspector final : ndv_inspector, public host::Observer {
 public:
  // Becomes the inspector of `device`. Throws std::system_error.
  Inspector(ndv_device* device, u32 seed, const std::string& collector);
  // Only after stop(), and once no other thread works for the device.
  ~Inspector();
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  void stop() { clock_.stop(); }

  const ndv_strict_calls& calls() const { return calls_; }
  // For each poll that finds a CQ empty. Returns how many QPs have had a turn.
  unsigned poll() noexcept;
  // Lets go of the completions and responses that are put off.
  void hurry() noexcept;
  // At exit: waits for a report that another thread is on its way to.
  void settle() noexcept;

  void cq_created(u64 cq) noexcept override;
  void qp_created(const host::QpOrigin& origin) noexcept override;
  void qp_modified(u32 qpn, const ndv_qp_attr& attr, u32 mask, bool peer_exists) noexcept override;
  void qp_destroying(u32 qpn) noexcept override;
  void queue_destroyed(u64 queue) noexcept override;
  void families_differ(bool source_is_ipv4) noexcept override;
  void region_opened(u32 key, u32 access) noexcept override;
  void region_closed(u32 key) noexcept override;
  void pages_revoked(u32 key, bool for_good) noexcept override;
  void* quarantine(AddressRange block) noexcept override;

 private:
  static constexpr u8 kPoison = 0xdb;

  struct Post {
    u64 wr_id = 0;
    SharedStack stack;
  };

  struct Request;
  using RequestIndex = RangeIndex<Request*>;

  // Of a send queue, from its post until the engine has finished with it.
  struct Request : Post {
    struct Piece {
      RequestIndex::Entry entry;
      RequestIndex::Entry watched;  // while `is_watched`
    };

    explicit Request(std::pmr::memory_resource* arena) : pieces(arena) {}

    u32 qpn = 0;
    u32 count = 0;
    u8 op = 0;
    bool fetches = false;
    bool is_fenced = false;
    bool is_watched = false;  // its source should still have `crc`
    bool awaits_reply = false;
    u32 crc = 0;
    u32 fences = 0;       // that its QP has had, up to and with this one
    u32 fetch_depth = 0;  // how many an adapter could have in flight, with this one
    Delay delay{};
    pthread_t poster = 0;
    std::optional<Moment> start;  // from the first doorbell after the post
    std::pmr::vector<Piece> pieces;
  };

  struct HeldCompletion {
    ndv_send_completion completion;
    Moment due;
    Post post;
  };

  // What a reset leaves of a QP.
  struct QpIdentity : host::QpOrigin {
    u32 ordinal = 0;
    u64 requests_ever = 0;
    u64 responses_ever = 0;
    u64 relaxed_writes_ever = 0;
  };

  struct Qp : QpIdentity {
    Qp(const QpIdentity& identity, std::pmr::memory_resource* arena)
        : QpIdentity(identity), requests(arena), held(arena) {}

    SharedStack connected;
    bool peer_exists = true;
    u32 peer_qpn = 0;
    u32 max_rd_atomic = 0;
    u32 max_dest_rd_atomic = 0;

    std::pmr::list<Request> requests;
    std::pmr::list<Request>::iterator unstarted = requests.end();
    std::pmr::list<HeldCompletion> held;
    Post last_completed;
    u32 fences = 0;
    u32 unfenced_fetches = 0;  // unfinished, and since the last fence
    u32 unsignalled = 0;       // since the last request that was signalled

    // What the engine has been told to wait for.
    bool start_is_refused = false;
    bool response_is_refused = false;
    bool is_listed = false;
    Moment response;
  };

  // The requests of one call.
  struct Batch {
    const __u64* ids = nullptr;
    u32 mask = 0;
    CallStack stack{};
    SharedStack shared = nullptr;
    // For those that precede a refusal, and may be taken back. They are only counted.
    u32* unsignalled = nullptr;
  };

  // inspector.cpp: objects, and time.
  template <auto kMethod>
  struct Entry;
  static const ndv_inspector_ops kOps;
  ndv_strict_calls make_calls();
  SharedStack keep(const CallStack& stack);
  Qp* find(u32 qpn);
  void forget(u32 qpn);
  void list_as_waiting(Qp& qp);
  bool take_if_due(Qp& qp);
  unsigned run_due();
  bool tick();
  void disagrees(u32 qpn, ndv_disagreement subject, u32 own, u32 peers);
  void overrun(u32 qpn, bool of_send_cq, u32 entries);
  void unacknowledged(u32 count);

  // inspector_requests.cpp
  void posting_sends(u32 qpn, u32 first, u32 end, const __u64* ids, u32 mask) noexcept;
  void posted(u32 qpn, const ndv_request_view* view, void* batch);
  void decide(Qp& qp, Request& request);
  void watch_source(Request& request, const ndv_request_view& view);
  void watch_sink(Qp& qp, Request& request, const ndv_request_view& view);
  void check_fence(const Request& request, AddressRange source);
  void stop_watching(Request& request);
  void retire_oldest(Qp& qp);
  bool starts(u32 qpn, u32 count);
  void sending(u32 qpn, const ndv_request_view* view);
  void succeeded(u32 qpn, const ndv_send_completion* completion);
  bool release(u32 qpn, bool all, ndv_send_completion* completion);
  void failed(u32 qpn, u32 count);
  void unanswered(u32 qpn);
  void send_queue_is_full(u32 qpn, u32 depth, u32 first, u32 end) noexcept;
  void start_delays(Qp& qp);
  static Request* find_request(Qp& qp, u32 count);
  static Request* last_started(Qp& qp);

  // inspector_responses.cpp
  void posting_receive(u64 queue, u16 index, u64 wr_id, int follows) noexcept;
  bool takes_fetch(u32 qpn, u32 pending, bool by_loopback);
  bool may_respond(u32 qpn);
  void received(u32 qpn, u16 index);

  // inspector_memory.cpp
  const Post* post_behind(const ndv_accessor& by);
  void report_gone(const ndv_accessor& by, const Region* region, const Party& taker);
  bool is_freed(const ndv_accessor& by, const ndv_span& span);
  void excuse_sources(AddressRange range);
  bool place(ndv_accessor by, const ndv_payload* to, ndv_source from);
  void place_write(const ndv_accessor& by, AddressRange range, ndv_source from);
  void updating(ndv_accessor by, const ndv_span* word);
  void exposing(ndv_accessor by, const ndv_span* span);
  void lacks_memory(ndv_accessor by, u32 key);
  void polled() { landings_.land(); }

  ndv_device* const device_;
  const u32 seed_;
  const bool explains_ = host::is_switched_on("NDV_DEBUG");
  const ndv_strict_calls calls_ = make_calls();

  std::mutex mutex_;
  host::Arena arena_;
  Reporter reporter_;
  Regions regions_{&arena_};
  Quarantine quarantine_{&arena_};
  Landings landings_{&arena_, [this](AddressRange range) { excuse_sources(range); }};
  RequestIndex sources_{&arena_};
  RequestIndex watched_sources_{&arena_};
  RequestIndex sinks_{&arena_};
  std::pmr::unordered_map<u32, Qp> qps_{&arena_};
  std::pmr::unordered_map<u64, SharedStack> cqs_{&arena_};
  std::pmr::unordered_map<u64, std::pmr::unordered_map<u16, Post>> receives_{&arena_};
  SharedStack last_receive_stack_;
  u64 last_receive_queue_ = 0;
  u32 qps_created_ = 0;
  std::pmr::deque<u32> waiting_{&arena_};  // the QPs of which something is put off
  std::atomic<bool> has_waiting_ = false;  // those, or landings
  std::atomic<bool> is_settling_ = false;

  Clock clock_;
};

}  // namespace ndv::strict
