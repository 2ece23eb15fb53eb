// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Every access to a word that the device, or a thread without our lock, may touch at the same time.
#pragma once

#include <type_traits>

namespace ndv::provider {

inline constexpr unsigned kCacheLine = 64;

template <class Word>
Word load_relaxed(const Word& word) {
  Word value;
  __atomic_load(&word, &value, __ATOMIC_RELAXED);
  return value;
}

template <class Word>
void store_relaxed(Word& word, std::type_identity_t<Word> value) {
  __atomic_store(&word, &value, __ATOMIC_RELAXED);
}

template <class Word>
Word load_acquire(const Word& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

template <class Word>
void store_release(Word& word, std::type_identity_t<Word> value) {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}

// An ordered load cannot pass an earlier ordered write. On x86 the pair costs less than a fence.
template <class Word>
Word load_ordered(const Word& word) {
  return __atomic_load_n(&word, __ATOMIC_SEQ_CST);
}

template <class Word>
void store_ordered(Word& word, std::type_identity_t<Word> value) {
  __atomic_store_n(&word, value, __ATOMIC_SEQ_CST);
}

template <class Word>
void set_bits_ordered(Word& word, std::type_identity_t<Word> bits) {
  __atomic_fetch_or(&word, bits, __ATOMIC_SEQ_CST);
}

// GCC refuses to build atomic_thread_fence() under ThreadSanitizer.
inline void full_barrier() {
  __sync_synchronize();
}

}  // namespace ndv::provider
