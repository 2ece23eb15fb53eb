// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The file in which a fabric's processes stake their claims. A claim is a lock on one byte, which
// nobody waits for and which the kernel drops when its holder dies. What is written in the file
// counts only while the matching claim stands, so no content is ever stale.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>

#include "abi/commands.h"
#include "fabric/directory.hpp"

namespace ndv::fabric {

// Changes with the layout of this file, and of anything that members send or share.
inline constexpr uint32_t kProtocolRevision = 3;
inline constexpr uint32_t kVersion = NDV_ABI_VERSION * 1000 + kProtocolRevision;

inline constexpr uint32_t kMaxMembers = 4096;
inline constexpr uint32_t kBlocks = 16384;  // of QP numbers

struct Member {
  uint64_t id;     // random, so never seen again
  uint32_t index;  // the lowest that was free; it names the sockets
  uint32_t reserved;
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
// Every member shares this claim.
inline constexpr int64_t kConditions = of_block(kBlocks);

// These have no record: each is the start of kMaxMembers bytes, found by a hash of the name.
int64_t of_group(std::span<const uint8_t> name);
int64_t of_address(std::span<const uint8_t> name);

}  // namespace place

class MembersFile {
 public:
  explicit MembersFile(const Directory& directory);

  // Marks the fabric as used by `version` for as long as this object lives.
  void declare_version(uint32_t version);
  void refuse_other_versions() const;

  // False if somebody else holds the byte.
  bool claim(int64_t offset);
  // A claim that others may make too.
  void share(int64_t offset);
  void release(int64_t offset) noexcept;
  // Any one byte of the range that somebody else holds.
  std::optional<int64_t> find_claim(int64_t offset, int64_t length) const;
  // Whether there is such a byte, as far as the kernel will say.
  bool has_claim(int64_t offset, int64_t length) const noexcept;
  // Which of kMaxMembers places, `stride` bytes apart, somebody else holds. It does not allocate.
  std::bitset<kMaxMembers> claims_from(int64_t first, int64_t stride) const;

  // What was never written reads as zeros.
  template <typename Record>
  Record read(int64_t offset) const {
    Record record{};
    check(::pread(fd_.get(), &record, sizeof(record), offset), "cannot read the fabric's members");
    return record;
  }

  template <typename Record>
  void write(int64_t offset, const Record& record) {
    const char* what = "cannot write the fabric's members";
    if (check(::pwrite(fd_.get(), &record, sizeof(record), offset), what) != sizeof(record)) {
      fail(ENOSPC, what);
    }
  }

 private:
  std::string fabric_path_;
  Descriptor fd_;
};

}  // namespace ndv::fabric
