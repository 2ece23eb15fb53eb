// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/tenancy.hpp"

#include <sys/file.h>

#include <chrono>
#include <filesystem>
#include <thread>

namespace ndv::fabric {
namespace {

constexpr int kPlaceBits = 20;
static_assert(place::kConditions < 1 << kPlaceBits);

Descriptor open_directory(const Directory& fabric, const char* name) {
  Descriptor opened(::openat(fabric.fd(), name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened && errno != EACCES) {
    fail(errno, "cannot open fabric " + fabric.path());
  }
  return opened;
}

// Other fabrics have the same directory above them.
int64_t first_place_of(const Directory& fabric) {
  const std::string name = std::filesystem::path(fabric.path()).filename();
  return static_cast<int64_t>((hash_of(name) % (1ULL << 40)) << kPlaceBits | 1ULL << 62);
}

int64_t place_of_presence(const Member& member) {
  return static_cast<int64_t>(member.id >> 3 | 1ULL << 61);
}

// A cleaner passes over a directory that it cannot lock for itself, and holds that lock while it
// works. Any other holder keeps cleaners out just as well.
void keep_cleaners_out(int directory) {
  constexpr int kTries = 100;
  for (int tries = 0;
       ::flock(directory, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < kTries;
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// Of two that ask at once, at least one sees the other.
bool take_alone(const Claims& claims, int64_t offset) {
  claims.share(offset);
  const bool is_alone = !claims.find_claim(offset, 1);
  if (!is_alone) {
    claims.release(offset);
  }
  return is_alone;
}

}  // namespace

Tenancy::Tenancy(const Directory& directory)
    : inside_(open_directory(directory, ".")), first_above_(first_place_of(directory)) {
  if (Descriptor above = open_directory(directory, "..")) {
    above_.emplace(std::move(above));
  }
  keep_cleaners_out(inside_.fd());
  if (directory.is_shared()) {
    private_part_ = open_directory(directory.private_part(), ".");
    keep_cleaners_out(private_part_.get());
  }
}

// Containers that share the directory have different ones above it, and cannot delete it.
bool Tenancy::confirm(int64_t place) const {
  if (!take_alone(inside_, place)) {
    return false;
  }
  if (above_ && !take_alone(*above_, first_above_ + place)) {
    inside_.release(place);
    return false;
  }
  return true;
}

void Tenancy::declare_presence(const Member& self) const {
  inside_.share(place_of_presence(self));
}

bool Tenancy::is_present(const Member& member) const {
  return inside_.find_claim(place_of_presence(member), 1).has_value();
}

}  // namespace ndv::fabric
