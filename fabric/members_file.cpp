// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/members_file.hpp"

namespace ndv::fabric {
namespace {

// Every version must keep this range, to recognise the others.
constexpr int64_t kVersionClaims = int64_t{1} << 32;
constexpr int64_t kVersionCount = int64_t{1} << 32;

int64_t hashed_place(int64_t first, std::span<const uint8_t> name) {
  return first + static_cast<int64_t>((hash_of(name) >> 20) * place::kLids);
}

}  // namespace

int64_t place::of_group(std::span<const uint8_t> name) {
  return hashed_place(int64_t{1} << 61, name);
}

int64_t place::of_address(std::span<const uint8_t> name) {
  return hashed_place(int64_t{1} << 62, name);
}

MembersFile::MembersFile(const Directory& directory)
    : Claims(directory.open("members")), fabric_path_(directory.path()) {}

void MembersFile::declare_version(uint32_t version) const {
  share(kVersionClaims + version);
}

void MembersFile::refuse_other_versions() const {
  auto other = find_claim(kVersionClaims, kVersion);
  if (!other) {
    other = find_claim(kVersionClaims + kVersion + 1, kVersionCount - kVersion - 1);
  }
  if (other) {
    fail(EPROTONOSUPPORT, "fabric " + fabric_path_ + " is in use by another version of ndverbs (" +
                              std::to_string(*other - kVersionClaims) + "; this is " +
                              std::to_string(kVersion) + ")");
  }
}

}  // namespace ndv::fabric
