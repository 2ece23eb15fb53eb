// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The file in which a fabric's processes stake their claims. What is written in it counts only
// while the matching claim stands, so no content is ever stale.
#pragma once

#include <cstdint>
#include <span>

#include "abi/commands.h"
#include "fabric/claims.hpp"
#include "fabric/directory.hpp"
#include "fabric/limits.hpp"
#include "fabric/shape.hpp"

namespace ndv::fabric {

// Changes with the layout of this file, and of anything that members send or share.
inline constexpr uint32_t kProtocolRevision = 5;
inline constexpr uint32_t kVersion = NDV_ABI_VERSION * 1000 + kProtocolRevision;

inline constexpr uint32_t kBlocks = 16384;  // of QP numbers

struct Member {
  uint64_t id;     // random, so never seen again
  uint32_t index;  // a low one that was free; it names the sockets
  uint16_t node;
  uint8_t boot;      // how often its node had crashed when it came; this wraps
  uint8_t is_short;  // in the file: it cannot take a new link, for want of descriptors or memory
};

// Where things are in the file. A claim is on the first byte of its record.
namespace place {

inline constexpr int64_t kLastBlock = 0;  // that was handed out

constexpr int64_t of_member(int64_t index) {
  return (1 + index) * int64_t{sizeof(Member)};
}
constexpr int64_t of_block(int64_t block) {
  return of_member(kMaxMembers + block);
}
// This one needs no claim.
constexpr int64_t of_boot(int64_t node) {
  return of_block(kBlocks) + node;
}
// Every member shares this claim.
inline constexpr int64_t kConditions = of_boot(kMaxNodes);

// These have no record: each is the start of a byte for every member index, or for every LID, and
// is found by a hash of the name.
inline constexpr int64_t kLids = 1 << 16;
int64_t of_group(std::span<const uint8_t> name);
int64_t of_address(std::span<const uint8_t> name);

}  // namespace place

class MembersFile : public Claims {
 public:
  explicit MembersFile(const Directory& directory);

  // Marks the fabric as used by `version` for as long as this object lives.
  void declare_version(uint32_t version) const;
  void refuse_other_versions() const;

  // What was never written reads as zeros.
  template <typename Record>
  Record read(int64_t offset) const {
    Record record{};
    check(::pread(fd(), &record, sizeof(record), offset), "cannot read the fabric's members");
    return record;
  }

  template <typename Record>
  void write(int64_t offset, const Record& record) {
    const char* what = "cannot write the fabric's members";
    require_file_size(offset + sizeof(record), what);
    if (check(::pwrite(fd(), &record, sizeof(record), offset), what) != sizeof(record)) {
      fail(ENOSPC, what);
    }
  }

 private:
  std::string fabric_path_;
};

}  // namespace ndv::fabric
