// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Reaching the definition of a libc function that this library's own hides.
#pragma once

#include <cerrno>
#include <cstddef>
#include <type_traits>

#define NDV_INTERCEPT extern "C" __attribute__((visibility("default")))
#define NDV_NEXT(name) reinterpret_cast<decltype(&::name)>(ndv::preload::next_address<#name>())

namespace ndv::preload {

template <std::size_t kSize>
struct SymbolName {
  constexpr SymbolName(const char (&name)[kSize]) {
    for (std::size_t i = 0; i < kSize; ++i) {
      text[i] = name[i];
    }
  }
  char text[kSize]{};
};

void* find_next(const char* name) noexcept;

// Looked up when the library is loaded, because dlsym() is not safe in a signal handler.
template <SymbolName kName>
inline void* found_at_load = find_next(kName.text);

// The constructors of other libraries can call in before this one's have run.
template <SymbolName kName>
void* next_address() {
  void* address = found_at_load<kName>;
  return address != nullptr ? address : find_next(kName.text);
}

// Fails as a libc function that returns `Result` does.
template <typename Result = int>
Result failure(int error) {
  errno = error;
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return -1;
  }
}

}  // namespace ndv::preload
