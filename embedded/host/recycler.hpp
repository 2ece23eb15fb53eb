// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <array>
#include <memory_resource>
#include <new>
#include <utility>

namespace ndv::host {

// Keeps the small blocks that containers give back, for use again. For one thread at a time.
// (The pool resource of libstdc++ 12 crashes when the heap runs out, where it should throw.)
class Recycler final : public std::pmr::memory_resource {
 public:
  Recycler() = default;
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;

  ~Recycler() override {
    for (Spare* spare : spares_) {
      while (spare != nullptr) {
        ::operator delete(std::exchange(spare, spare->next));
      }
    }
  }

 private:
  struct Spare {
    Spare* next;
  };

  static constexpr std::size_t kStep = 16;
  static constexpr std::size_t kLargest = 512;  // a deque's block

  static std::size_t class_of(std::size_t size) { return size / kStep; }

  void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
    if (size > kLargest) {
      return ::operator new(size);
    }
    Spare*& first = spares_[class_of(size)];
    return first != nullptr ? std::exchange(first, first->next)
                            : ::operator new((class_of(size) + 1) * kStep);
  }

  void do_deallocate(void* block, std::size_t size, std::size_t /*alignment*/) override {
    if (size > kLargest) {
      return ::operator delete(block);
    }
    Spare*& first = spares_[class_of(size)];
    first = new (block) Spare{first};
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::array<Spare*, kLargest / kStep + 1> spares_{};
};

}  // namespace ndv::host
