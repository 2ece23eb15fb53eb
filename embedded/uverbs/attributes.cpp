// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/attributes.hpp"

#include <algorithm>
#include <cstring>

#include "embedded/uverbs/refusal.hpp"

namespace ndv::uverbs {
namespace {

std::span<std::byte> pointed_to(const ib_uverbs_attr& attribute) {
  require(attribute.data != 0 || attribute.len == 0, EFAULT, "an attribute has no buffer");
  return {reinterpret_cast<std::byte*>(attribute.data), attribute.len};
}

}  // namespace

Attributes::Attributes(std::span<ib_uverbs_attr> given, std::span<const AttributeSpec> specs) {
  for (ib_uverbs_attr& attribute : given) {
    const auto spec = std::find_if(specs.begin(), specs.end(),
                                   [&](const auto& s) { return s.id == attribute.attr_id; });
    if (spec == specs.end()) {
      require((attribute.flags & UVERBS_ATTR_F_MANDATORY) == 0, EPROTONOSUPPORT,
              "a mandatory attribute is unknown");
      continue;
    }
    ib_uverbs_attr*& slot = present_.at(spec - specs.begin());
    require(slot == nullptr, EINVAL, "an attribute is given twice");
    require(attribute.len >= spec->min_length && attribute.len <= spec->max_length, EINVAL,
            "an attribute has the wrong length");
    require(attribute.attr_data.reserved == 0, EINVAL, "an attribute's reserved field is set");
    slot = &attribute;
  }
  for (const AttributeSpec& spec : specs) {
    require(spec.presence == AttributeSpec::kOptional || find(spec.id) != nullptr, EINVAL,
            "a mandatory attribute is missing");
  }
}

ib_uverbs_attr* Attributes::find(std::uint16_t id) const {
  const auto* found = std::find_if(present_.begin(), present_.end(), [id](const auto* attribute) {
    return attribute != nullptr && attribute->attr_id == id;
  });
  return found != present_.end() ? *found : nullptr;
}

std::span<const std::byte> Attributes::input(std::uint16_t id) const {
  const ib_uverbs_attr* attribute = find(id);
  if (attribute == nullptr) {
    return {};
  }
  if (attribute->len <= sizeof(attribute->data)) {
    return {reinterpret_cast<const std::byte*>(&attribute->data), attribute->len};
  }
  return pointed_to(*attribute);
}

std::uint64_t Attributes::number(std::uint16_t id, std::uint64_t limit) const {
  const auto bytes = input(id);
  std::uint64_t value = 0;
  if (bytes.size() == sizeof(std::uint32_t)) {
    std::uint32_t narrow = 0;
    std::memcpy(&narrow, bytes.data(), sizeof(narrow));
    value = narrow;
  } else if (!bytes.empty()) {
    require(bytes.size() == sizeof(value), EINVAL, "a number has the wrong length");
    std::memcpy(&value, bytes.data(), sizeof(value));
  }
  require(value <= limit, EINVAL, "a number is out of range");
  return value;
}

std::span<std::byte> Attributes::output(std::uint16_t id) const {
  const ib_uverbs_attr* attribute = find(id);
  return attribute != nullptr ? pointed_to(*attribute) : std::span<std::byte>();
}

void Attributes::mark_written(std::uint16_t id) const {
  if (ib_uverbs_attr* attribute = find(id)) {
    attribute->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
  }
}

void Attributes::copy_padded(std::span<std::byte> to, std::span<const std::byte> from) {
  const auto rest = std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
  std::fill(rest, to.end(), std::byte{0});
}

}  // namespace ndv::uverbs
