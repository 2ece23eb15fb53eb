// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The stat family, which shows a device's file and its descriptors as a character device.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "embedded/preload/loader.hpp"
#include "embedded/preload/tree.hpp"

namespace ndv::preload {
namespace {

constexpr int kNoDescriptor = -1;
constexpr mode_t kNodeMode = S_IFCHR | kNodePermissions;

// A stand-in is an empty regular file, or a socket. `fd` is where the call began its look-up.
const Node* node_behind(int fd, mode_t mode, bool empty, dev_t device, ino64_t inode) {
  if (!(S_ISREG(mode) || S_ISSOCK(mode)) || !empty) {
    return nullptr;
  }
  const StandIn* stand_in = loaded_stand_in();
  if (const Node* node = stand_in != nullptr ? stand_in->node_of(fd, inode) : nullptr) {
    return node;
  }
  return mode == (S_IFREG | kNodePermissions) ? node_with_inode(device, inode) : nullptr;
}

template <typename Status>
void show_node(int fd, Status& status) {
  if (const Node* node =
          node_behind(fd, status.st_mode, status.st_size == 0, status.st_dev, status.st_ino)) {
    status.st_mode = kNodeMode;
    status.st_rdev = makedev(node->major_number, node->minor_number);
  }
}

void show_node(int fd, struct statx& status) {
  const dev_t device = makedev(status.stx_dev_major, status.stx_dev_minor);
  if (const Node* node =
          node_behind(fd, status.stx_mode, status.stx_size == 0, device, status.stx_ino)) {
    status.stx_mode = kNodeMode;
    status.stx_rdev_major = node->major_number;
    status.stx_rdev_minor = node->minor_number;
  }
}

template <typename Status>
int finish_stat(int result, int fd, Status* status) {
  if (result == 0) {
    show_node(fd, *status);
  }
  return result;
}

}  // namespace
}  // namespace ndv::preload

#define NDV_STAT_AT(name, fd, ...) \
  ndv::preload::finish_stat(NDV_REDIRECT(name, __VA_ARGS__), fd, status)
#define NDV_STAT_PATH(name, ...) NDV_STAT_AT(name, ndv::preload::kNoDescriptor, __VA_ARGS__)
#define NDV_STAT_FD(name, ...) ndv::preload::finish_stat(NDV_NEXT(name)(__VA_ARGS__), fd, status)

// `bits` is empty, or 64 for the large-file names. Programs built before glibc 2.33 call the
// __*xstat forms.
#define NDV_STAT_CALLS(bits)                                                                       \
  using Status##bits = struct stat##bits;                                                          \
  NDV_INTERCEPT int stat##bits(const char* path, Status##bits* status) noexcept {                  \
    return NDV_STAT_PATH(stat##bits, real, status);                                                \
  }                                                                                                \
  NDV_INTERCEPT int lstat##bits(const char* path, Status##bits* status) noexcept {                 \
    return NDV_STAT_PATH(lstat##bits, real, status);                                               \
  }                                                                                                \
  NDV_INTERCEPT int fstat##bits(int fd, Status##bits* status) noexcept {                           \
    return NDV_STAT_FD(fstat##bits, fd, status);                                                   \
  }                                                                                                \
  NDV_INTERCEPT int fstatat##bits(int fd, const char* path, Status##bits* status,                  \
                                  int flags) noexcept {                                            \
    return NDV_STAT_AT(fstatat##bits, fd, fd, real, status, flags);                                \
  }                                                                                                \
  NDV_INTERCEPT int __xstat##bits(int version, const char* path, Status##bits* status) noexcept {  \
    return NDV_STAT_PATH(__xstat##bits, version, real, status);                                    \
  }                                                                                                \
  NDV_INTERCEPT int __lxstat##bits(int version, const char* path, Status##bits* status) noexcept { \
    return NDV_STAT_PATH(__lxstat##bits, version, real, status);                                   \
  }                                                                                                \
  NDV_INTERCEPT int __fxstat##bits(int version, int fd, Status##bits* status) noexcept {           \
    return NDV_STAT_FD(__fxstat##bits, version, fd, status);                                       \
  }                                                                                                \
  NDV_INTERCEPT int __fxstatat##bits(int version, int fd, const char* path, Status##bits* status,  \
                                     int flags) noexcept {                                         \
    return NDV_STAT_AT(__fxstatat##bits, fd, version, fd, real, status, flags);                    \
  }

NDV_STAT_CALLS()
NDV_STAT_CALLS(64)

NDV_INTERCEPT int statx(int fd, const char* path, int flags, unsigned mask,
                        struct statx* status) noexcept {
  return NDV_STAT_AT(statx, fd, fd, real, flags, mask, status);
}
