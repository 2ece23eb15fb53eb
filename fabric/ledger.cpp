// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/ledger.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "fabric/limits.hpp"
#include "fabric/witness.hpp"

namespace ndv::fabric {
namespace {

constexpr std::string_view kSheetPrefix = "counters-";
// A file grows by pages, to a size that even a tight limit on files allows.
constexpr size_t kSheetPage = 4096;
constexpr size_t kSheetBytes = 64 * kSheetPage;
constexpr size_t kSheetHead = 512;

}  // namespace

// Processors fetch cache lines in pairs, and each QP may have a thread of its own.
struct alignas(128) SheetLine {
  ndv_tally tally;
};

struct LedgerSheet {
  // Only a member's first sheet uses these three.
  ndv_counts counts;
  alignas(8) uint64_t run;               // witnessed_run() of the latest member
  alignas(8) uint64_t earlier_requests;  // that had been carried when it came, if it has such a run
  alignas(kSheetHead) std::array<SheetLine, (kSheetBytes - kSheetHead) / sizeof(SheetLine)> lines;

  // Those that lie within the first `size` bytes.
  std::span<SheetLine> lines_within(size_t size) {
    return {lines.data(),
            (std::clamp(size, kSheetHead, kSheetBytes) - kSheetHead) / sizeof(SheetLine)};
  }
};
static_assert(sizeof(LedgerSheet) == kSheetBytes);

namespace {

// The mapping reaches past the end of the file, which may grow into it.
std::shared_ptr<LedgerSheet> map_sheet(const Descriptor& file, int protection) {
  void* memory = ::mmap(nullptr, kSheetBytes, protection, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    fail(errno, "cannot map the fabric's counters");
  }
  ::madvise(memory, kSheetBytes, MADV_DONTFORK);
  return {static_cast<LedgerSheet*>(memory),
          [](LedgerSheet* sheet) { ::munmap(sheet, kSheetBytes); }};
}

__u64 load_count(__u64& count) {
  return std::atomic_ref(count).load(std::memory_order_relaxed);
}

void add_tally(ndv_tally& sum, ndv_tally& tally) {
  for (int i = 0; i < NDV_FLOWS; ++i) {
    sum.flows[i].requests += load_count(tally.flows[i].requests);
    sum.flows[i].bytes += load_count(tally.flows[i].bytes);
    sum.flows[i].further_packets += load_count(tally.flows[i].further_packets);
  }
}

void add_sheet(ndv_counts& sum, const Directory& directory, const char* name) {
  const Descriptor file(::openat(directory.fd(), name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status = {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    fail(errno, "cannot read the counters of fabric " + directory.path());
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kSheetHead) {
    return;
  }
  const auto sheet = map_sheet(file, PROT_READ);
  for (int i = 0; i < NDV_EVENT_COUNTS; ++i) {
    sum.events[i] += load_count(sheet->counts.events[i]);
  }
  add_tally(sum.tally, sheet->counts.tally);
  for (SheetLine& line : sheet->lines_within(size)) {
    add_tally(sum.tally, line.tally);
  }
}

std::string prefix_of_node(unsigned node) {
  return std::string(kSheetPrefix) + std::to_string(node) + "-";
}

std::string sheet_name(const std::string& stem, size_t number) {
  return stem + "." + std::to_string(number);
}

bool has_entry(const Directory& directory, const std::string& name) {
  return ::faccessat(directory.fd(), name.c_str(), F_OK, 0) == 0;
}

uint64_t requests_in_ledger(const Directory& directory, const std::string& stem) {
  ndv_counts sum{};
  for (size_t number = 0; has_entry(directory, sheet_name(stem, number)); ++number) {
    add_sheet(sum, directory, sheet_name(stem, number).c_str());
  }
  return ndv_carried_requests(&sum.tally);
}

// The run is read again last, since a successor's traffic shows only after its own run does.
bool ledger_shows_traffic(const Directory& directory, const std::string& stem, uint64_t run) {
  const Descriptor file = directory.open(sheet_name(stem, 0));
  if (::lseek(file.get(), 0, SEEK_END) < static_cast<off_t>(kSheetHead)) {
    return false;
  }
  const auto sheet = map_sheet(file, PROT_READ);
  const std::atomic_ref owner(sheet->run);
  return owner == run &&
         requests_in_ledger(directory, stem) != std::atomic_ref(sheet->earlier_requests) &&
         owner == run;
}

}  // namespace

bool ledgers_show_traffic(const Directory& directory, uint64_t run) {
  return std::ranges::any_of(directory.entries(), [&](const std::string& name) {
    return name.starts_with(kSheetPrefix) && name.ends_with(".0") &&
           ledger_shows_traffic(directory, name.substr(0, name.find('.')), run);
  });
}

ndv_counts read_totals(const Directory& directory, std::optional<unsigned> node) {
  const std::string prefix = node ? prefix_of_node(*node) : std::string(kSheetPrefix);
  ndv_counts sum{};
  for (const std::string& name : directory.entries()) {
    if (name.starts_with(prefix)) {
      add_sheet(sum, directory, name.c_str());
    }
  }
  return sum;
}

std::map<unsigned, ndv_counts> read_totals_by_node(const Directory& directory) {
  std::map<unsigned, ndv_counts> sums;
  for (const std::string& name : directory.entries()) {
    if (name.starts_with(kSheetPrefix)) {
      unsigned node = 0;
      std::from_chars(name.data() + kSheetPrefix.size(), name.data() + name.size(), node);
      add_sheet(sums[node], directory, name.c_str());
    }
  }
  return sums;
}

Ledger::Ledger(const Directory& directory, const Member& member)
    : directory_(directory), stem_(prefix_of_node(member.node) + std::to_string(member.index)) {
  add_page();
  take_over();
}

void Ledger::take_over() {
  LedgerSheet& sheet = *sheets_.front();
  const uint64_t run = witnessed_run();
  if (sheet.run == 0 && run == 0) {
    return;
  }
  const uint64_t requests = requests_in_ledger(directory_, stem_);
  if (requests != sheet.earlier_requests) {
    report_traffic(directory_, sheet.run);
  }
  std::atomic_ref(sheet.run).store(0);
  std::atomic_ref(sheet.earlier_requests).store(requests);
  std::atomic_ref(sheet.run).store(run);
}

ndv_counts& Ledger::counts() const {
  return sheets_.front()->counts;
}

ndv_tally& Ledger::take_tally() {
  const std::lock_guard guard(mutex_);
  if (spare_.empty()) {
    add_page();
  }
  ndv_tally& tally = *spare_.back();
  spare_.pop_back();
  return tally;
}

void Ledger::return_tally(ndv_tally& tally) noexcept {
  const std::lock_guard guard(mutex_);
  spare_.push_back(&tally);
}

void Ledger::add_page() {
  const size_t number = pages_ * kSheetPage / kSheetBytes;
  const size_t offset = pages_ * kSheetPage % kSheetBytes;
  if (number == sheets_.size()) {
    last_file_ = directory_.open(sheet_name(stem_, number));
  }
  require_file_size(offset + kSheetPage, "cannot make room for the fabric's counters");
  // Unlike a hole, allocated space cannot raise SIGBUS on a full disk.
  if (const int error =
          ::posix_fallocate(last_file_.get(), static_cast<off_t>(offset), kSheetPage)) {
    fail(error, "cannot make room for the counters of fabric " + directory_.path());
  }
  // Not before: valgrind warns of a mapping of an empty file.
  if (number == sheets_.size()) {
    sheets_.push_back(map_sheet(last_file_, PROT_READ | PROT_WRITE));
  }
  // With room for every tally, returning one cannot fail.
  spare_.reserve((pages_ + 1) * kSheetPage / sizeof(SheetLine));
  LedgerSheet& sheet = *sheets_.back();
  for (SheetLine& line :
       sheet.lines_within(offset + kSheetPage).subspan(sheet.lines_within(offset).size())) {
    spare_.push_back(&line.tally);
  }
  ++pages_;
}

}  // namespace ndv::fabric
