// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/standing_faults.hpp"

#include <sys/stat.h>

#include <random>
#include <vector>

#include "fabric/members_file.hpp"
#include "fabric/nodes.hpp"
#include "fabric/words.hpp"

namespace ndv::fabric {
namespace {

constexpr const char* kFaultsFile = "faults";

struct FaultRecord {
  enum class Kind : uint16_t { kLink, kUnplugged, kPlugged };

  uint32_t version = kVersion;  // first in every version
  Kind kind{};
  uint16_t device = 0;
  std::array<char, kLongestNodeName + 1> node{};
  std::array<char, kLongestNodeName + 1> other{};
  LinkFault link{};
};

std::vector<FaultRecord> read_fault_records(const Directory& directory) {
  const Descriptor file(::openat(directory.fd(), kFaultsFile, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file && errno == ENOENT) {
    return {};
  }
  struct stat status = {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    fail(errno, "cannot read the faults of fabric " + directory.path());
  }
  std::vector<FaultRecord> records(
      std::min<size_t>(status.st_size / sizeof(FaultRecord), 2 * StandingFaults::kMostLinks));
  if (::read(file.get(), records.data(), std::span(records).size_bytes()) != status.st_size ||
      records.empty() || records.front().version != kVersion) {
    fail(EPROTONOSUPPORT, "fabric " + directory.path() +
                              " has faults from another version of ndverbs; run ndv fault heal");
  }
  return records;
}

void write_fault_records(const Directory& directory, std::span<const FaultRecord> records) {
  const std::string draft = "draft-" + std::to_string(std::random_device()());
  require_file_size(records.size_bytes(), "cannot write the fabric's faults");
  const Descriptor file = directory.open(draft);
  errno = ENOSPC;  // for a short write
  if (::write(file.get(), records.data(), records.size_bytes()) !=
          static_cast<ssize_t>(records.size_bytes()) ||
      ::renameat(directory.fd(), draft.c_str(), directory.fd(), kFaultsFile) != 0) {
    const int error = errno;
    ::unlinkat(directory.fd(), draft.c_str(), 0);
    fail(error, "cannot write the faults of fabric " + directory.path());
  }
}

}  // namespace

StandingFaults StandingFaults::read(const Directory& directory) {
  StandingFaults faults;
  for (const FaultRecord& record : read_fault_records(directory)) {
    if (record.kind == FaultRecord::Kind::kLink) {
      faults.links[{text_in(record.node), text_in(record.other)}] = record.link;
    } else if (record.device < kMaxDevices) {
      faults.unplugged[{record.device, text_in(record.node)}] =
          record.kind == FaultRecord::Kind::kUnplugged;
    }
  }
  return faults;
}

void StandingFaults::write(const Directory& directory) const {
  std::vector<FaultRecord> records;
  for (const auto& [ends, fault] : links) {
    FaultRecord& record = records.emplace_back(FaultRecord{.link = fault});
    ends.first.copy(record.node.data(), kLongestNodeName);
    ends.second.copy(record.other.data(), kLongestNodeName);
  }
  for (const auto& [place, is_unplugged] : unplugged) {
    FaultRecord& record = records.emplace_back();
    record.kind = is_unplugged ? FaultRecord::Kind::kUnplugged : FaultRecord::Kind::kPlugged;
    record.device = place.first;
    place.second.copy(record.node.data(), kLongestNodeName);
  }
  if (!records.empty()) {
    write_fault_records(directory, records);
  } else if (::unlinkat(directory.fd(), kFaultsFile, 0) != 0 && errno != ENOENT) {
    fail(errno, "cannot end the faults of fabric " + directory.path());
  }
}

uint32_t StandingFaults::unplugged_on(const std::string& node) const {
  uint32_t devices = 0;
  for (unsigned device = 0; device < kMaxDevices; ++device) {
    const auto own = unplugged.find({device, node});
    const bool is_unplugged =
        own != unplugged.end() ? own->second : unplugged.contains({device, ""});
    devices |= is_unplugged ? 1U << device : 0;
  }
  return devices;
}

void StandingFaults::set_plugged(unsigned device, const std::string& node, bool is_plugged) {
  std::erase_if(unplugged, [&](const auto& entry) {
    return entry.first.first == device && (node.empty() || entry.first.second == node);
  });
  if (is_plugged == unplugged.contains({device, ""})) {
    unplugged[{device, node}] = !is_plugged;
  }
}

}  // namespace ndv::fabric
