// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The attributes of one RDMA_VERBS_IOCTL call, checked against what its method takes.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ndv::uverbs {

struct AttributeSpec {
  enum Presence { kOptional, kMandatory };

  std::uint16_t id;
  Presence presence;
  std::uint16_t min_length = 0;
  std::uint16_t max_length = UINT16_MAX;
};

// An attribute that the caller left out is empty.
class Attributes {
 public:
  static constexpr std::size_t kMaxSpecs = 5;

  Attributes(std::span<ib_uverbs_attr> given, std::span<const AttributeSpec> specs);

  std::span<const std::byte> input(std::uint16_t id) const;
  // An input of four or eight bytes. EINVAL if it is above `limit`.
  std::uint64_t number(std::uint16_t id, std::uint64_t limit) const;
  // The object that a mandatory attribute names.
  std::uint32_t handle(std::uint16_t id) const {
    return std::min<std::uint64_t>(find(id)->data, UINT32_MAX);
  }

  std::span<std::byte> output(std::uint16_t id) const;
  void mark_written(std::uint16_t id) const;
  // Into the attribute itself, which must be a mandatory one.
  void return_descriptor(std::uint16_t id, int fd) const { find(id)->data_s64 = fd; }

  // Copies as much as fits, and zeroes the rest of the output.
  template <typename Value>
  void write(std::uint16_t id, const Value& value) const {
    copy_padded(output(id), std::as_bytes(std::span(&value, 1)));
    mark_written(id);
  }

  static void copy_padded(std::span<std::byte> to, std::span<const std::byte> from);

 private:
  ib_uverbs_attr* find(std::uint16_t id) const;

  std::array<ib_uverbs_attr*, kMaxSpecs> present_{};  // in the order of the specs
};

}  // namespace ndv::uverbs
