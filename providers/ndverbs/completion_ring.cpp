// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/completion_ring.hpp"

#include <algorithm>

namespace ndv::provider {

CompletionRing::CompletionRing(std::byte* memory, ndv_ring_geometry geometry, ndv_cq_record* record,
                               uint32_t consumer)
    : first_entry_(memory + (1U << geometry.shift) - sizeof(ndv_cqe)),
      record_(record),
      mask_(geometry.entries - 1),
      entry_size_(1U << geometry.shift),
      consumer_(consumer) {
  for (uint32_t count = consumer; count != consumer + geometry.entries; ++count) {
    entry(count).owner_sr_opcode = filled_owner(count) ^ NDV_CQE_OWNER;
  }
  find_oldest();
}

void CompletionRing::mark_filled(uint32_t count) {
  uint8_t& byte = entry(count).owner_sr_opcode;
  byte = (byte & ~NDV_CQE_OWNER) | filled_owner(count);
}

bool CompletionRing::produce(uint32_t ahead, const ndv_cqe& completion) {
  if (ahead > mask_) {
    return false;
  }
  entry(consumer_ + ahead) = completion;
  mark_filled(consumer_ + ahead);
  return true;
}

uint32_t CompletionRing::gather(uint32_t qpn) {
  // This ends at the latest on the first slot again, whose owner bit is then the wrong one.
  uint32_t end = consumer_;
  while (is_filled(end)) {
    ++end;
  }
  // Those that have been found lie just behind `count`, and change places with each other entry.
  uint32_t found = 0;
  for (uint32_t count = end; count-- != consumer_;) {
    if (ndv_cqe_qpn(&entry(count)) == qpn) {
      ++found;
    } else if (found) {
      std::swap_ranges(slot(count), slot(count) + entry_size(), slot(count + found));
      mark_filled(count);
      mark_filled(count + found);
    }
  }
  return found;
}

void CompletionRing::take_over(const CompletionRing& old, uint32_t producer) {
  for (uint32_t count = consumer_; count != producer; ++count) {
    std::copy_n(old.slot(count), entry_size(), slot(count));
    mark_filled(count);
  }
}

}  // namespace ndv::provider
