// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/reliability/losses.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/shm.h>

#include <cstdlib>

#include "tests/reliability/owner.hpp"

extern "C" void __libc_free(void* block);

namespace ndv::test {
namespace {

char* private_pages() {
  return map_pages(nullptr, loss_size);
}

char* file_pages() {
  const int file = memfd_create("pages", 0);
  must_hold(ftruncate(file, 2 * loss_size) == 0, "ftruncate");
  return map_pages(nullptr, loss_size, MAP_SHARED, file);
}

char* attach_segment(void* address, int flags) {
  const int id = shmget(IPC_PRIVATE, loss_size, 0600);
  void* segment = shmat(id, address, flags);
  must_hold(segment != MAP_FAILED && shmctl(id, IPC_RMID, nullptr) == 0, "shmat");
  return static_cast<char*>(segment);
}

char* new_segment() {
  return attach_segment(nullptr, 0);
}

// Beyond what any heap has free, so that it gets a mapping of its own.
constexpr size_t large_block = 64 * loss_size;

char* mapped_block() {
  return static_cast<char*>(malloc(large_block));
}

char* aligned_mapped_block() {
  return static_cast<char*>(aligned_alloc(loss_size, large_block));
}

// With the block above it, this one is in the midst of its heap.
template <bool InMainHeap>
char* inner_block() {
  char* block = allocate_in_heap(loss_size, InMainHeap);
  allocate_in_heap(loss_size, InMainHeap);
  return block;
}

template <bool InMainHeap>
char* last_block() {
  return allocate_last_in_heap(loss_size, InMainHeap);
}

void free_and_trim(char* block) {
  free(block);
  malloc_trim(0);
}

// The heap gets room first, so that malloc() leaves the break alone afterwards.
char* beyond_the_break() {
  mallopt(M_TRIM_THRESHOLD, -1);
  free(allocate_in_heap(4 * loss_size, true));
  return static_cast<char*>(sbrk(loss_size));
}

void* open_plugin(int flags) {
  void* plugin = dlopen(NDV_PLUGIN, RTLD_NOW | flags);
  must_hold(plugin != nullptr, "dlopen");
  return plugin;
}

void unload_plugin(char* /*data*/) {
  void* plugin = open_plugin(RTLD_NOLOAD);
  must_hold(dlclose(plugin) == 0, "dlclose");
  must_hold(dlclose(plugin) == 0, "dlclose");
}

template <int Advice>
void advise(char* pages) {
  must_hold(madvise(pages, loss_size, Advice) == 0, "madvise");
}

void succeed(bool succeeded) {
  must_hold(succeeded, "losing the memory");
}

const Loss all_losses[] = {
    {"munmap", private_pages, [](char* at) { succeed(munmap(at, loss_size) == 0); }},
    {"MAP_FIXED", private_pages,
     [](char* at) { map_pages(at, loss_size, MAP_PRIVATE | MAP_FIXED); }},
    {"mremap away", private_pages,
     [](char* at) {
       succeed(mremap(at, loss_size, loss_size, MREMAP_MAYMOVE | MREMAP_FIXED, private_pages()) !=
               MAP_FAILED);
     }},
    {"mremap smaller", private_pages,
     [](char* at) { succeed(mremap(at, loss_size, page, 0) == at); }},
    {"remap_file_pages", file_pages,
     [](char* at) { succeed(remap_file_pages(at, loss_size, 0, loss_size / page, 0) == 0); }},
    {"MADV_DONTNEED", private_pages, advise<MADV_DONTNEED>},
    {"MADV_FREE", private_pages, advise<MADV_FREE>},
    {"MADV_REMOVE", file_pages, advise<MADV_REMOVE>},
    {"posix_madvise", private_pages,
     [](char* at) { succeed(posix_madvise(at, loss_size, MADV_FREE) == 0); }},
    {"mprotect", private_pages, [](char* at) { succeed(mprotect(at, loss_size, PROT_NONE) == 0); }},
    {"pkey_mprotect", private_pages,
     [](char* at) { succeed(pkey_mprotect(at, loss_size, PROT_NONE, -1) == 0); }},
    {"shmdt", new_segment, [](char* at) { succeed(shmdt(at) == 0); }},
    {"shmdt in pieces", new_segment,
     [](char* at) { succeed(munmap(at, page) == 0 && shmdt(at) == 0); }},
    {"SHM_REMAP", private_pages, [](char* at) { attach_segment(at + 1, SHM_REMAP | SHM_RND); }},
    {"brk", beyond_the_break, [](char* at) { succeed(brk(at) == 0); }},
    {"sbrk", beyond_the_break,
     [](char* at) { succeed(sbrk(-static_cast<intptr_t>(loss_size)) == at + loss_size); }},
    {"dlclose", [] { return static_cast<char*>(dlsym(open_plugin(0), "plugin_data")); },
     unload_plugin},
    {"free", mapped_block, [](char* at) { free(at); }},
    {"free, aligned", aligned_mapped_block, [](char* at) { free(at); }},
    {"__libc_free", mapped_block, [](char* at) { __libc_free(at); }},
    {"delete", [] { return new char[large_block]; }, [](char* at) { delete[] at; }},
    // NOLINTBEGIN(clang-analyzer-unix.Malloc): the blocks last as long as their process
    {"realloc larger", mapped_block, [](char* at) { succeed(realloc(at, 2 * large_block) != at); }},
    {"realloc smaller", mapped_block, [](char* at) { succeed(realloc(at, page) != nullptr); }},
    {"reallocarray", mapped_block,
     [](char* at) { succeed(reallocarray(at, 2, large_block) != nullptr); }},
    // NOLINTEND(clang-analyzer-unix.Malloc)
    {"malloc_trim, main heap's top", last_block<true>, free_and_trim},
    {"malloc_trim, main heap's midst", inner_block<true>, free_and_trim},
    {"malloc_trim, thread heap's top", last_block<false>, free_and_trim},
    {"malloc_trim, thread heap's midst", inner_block<false>, free_and_trim},
};

}  // namespace

std::span<const Loss> losses() {
  return all_losses;
}

char* allocate_in_heap(size_t size, bool in_main_heap) {
  must_hold(mallopt(M_MMAP_THRESHOLD, 32 << 20) == 1, "mallopt");
  char* block = nullptr;
  const auto allocate = [&] { block = static_cast<char*>(malloc(size)); };
  in_main_heap ? allocate() : std::thread(allocate).join();
  return block;
}

char* allocate_last_in_heap(size_t size, bool in_main_heap) {
  char* room_for_others = allocate_in_heap(loss_size, in_main_heap);
  char* block = allocate_in_heap(size, in_main_heap);
  free(room_for_others);
  return block;
}

}  // namespace ndv::test
