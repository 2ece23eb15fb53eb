// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the preloaded library and the library that it loads agree on.
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <csignal>
#include <cstddef>

namespace ndv {

// Names the directory that holds the stand-ins for /sys and /dev. Without it nothing is redirected.
inline constexpr const char* kTreeVariable = "NDV_TREE";

inline constexpr const char* kStandInLibrary = "libndverbs-embedded.so";
inline constexpr const char* kStandInSymbol = "ndv_stand_in";

// A character device. Making one takes privileges, so the tree holds an empty file in its place.
struct Node {
  const char* name;
  unsigned major_number;
  unsigned minor_number;
};

inline constexpr const char* kNodeDirectory = "/dev/infiniband/";
inline constexpr mode_t kNodePermissions = 0666;
// One for each device, by its index, and then the connection manager's.
inline constexpr Node kNodes[] = {
    {"uverbs0", 231, 192}, {"uverbs1", 231, 193}, {"uverbs2", 231, 194},
    {"uverbs3", 231, 195}, {"uverbs4", 231, 196}, {"uverbs5", 231, 197},
    {"uverbs6", 231, 198}, {"uverbs7", 231, 199}, {"rdma_cm", 10, 58},
};
inline constexpr unsigned kCmNode = 8;

struct MapRequest {
  void* address;
  std::size_t length;
  int protection;
  int flags;
  off64_t offset;
};

// These stand in for glibc's own. No block is null.
struct HeapCalls {
  void (*free)(void* block, std::size_t trim_threshold);
  void* (*realloc)(void* block, std::size_t size, std::size_t trim_threshold);
  int (*trim)(std::size_t pad);
};

// The system calls of an RDMA netlink socket. Any other descriptor of the stand-in's is ENOTSOCK.
struct SocketCalls {
  long (*open)(int type);
  long (*bind)(int fd, const sockaddr* address, socklen_t length);
  long (*name)(int fd, sockaddr* address, socklen_t* length);
  long (*send)(int fd, const msghdr& message);
  long (*receive)(int fd, msghdr& message, int flags);
};

// The system calls of the devices. They return a negative errno value on failure, and leave errno
// itself alone. For a descriptor that is not a device's, owns(), node_of(), closing() and
// first_hidden() neither lock nor allocate.
struct StandIn {
  // Writes a tree for the user that the process has become. If that fails, it says why on stderr.
  bool (*publish_tree)(char* root, std::size_t size);
  long (*open)(const Node& node, int flags);
  bool (*owns)(int fd);
  // The device that `fd` was opened from, provided that its file is still `inode`.
  const Node* (*node_of)(int fd, ino64_t inode);
  long (*read)(int fd, void* buffer, std::size_t size);
  long (*write)(int fd, const void* buffer, std::size_t size);
  long (*ioctl)(int fd, unsigned long request, void* argument);
  long (*mmap)(int fd, const MapRequest& request, void*& mapping);
  long (*duplicated)(int fd, int copy);
  void (*closing)(unsigned first, unsigned last);
  // The lowest descriptor in the range that the stand-in holds for itself, or -1.
  int (*first_hidden)(unsigned first, unsigned last);
  // What is about to happen to memory, as embedded/host/address_space.hpp describes.
  void (*unmapping)(void* address, std::size_t length);
  void (*discarding)(void* address, std::size_t length);
  void (*detaching)(const void* address);
  void (*protecting)(void* address, std::size_t length, int protection, int key);
  void (*protection_changed)(void* address, std::size_t length, int protection, int key,
                             bool succeeded);
  // Null unless the free() that follows the preloaded library's is glibc's.
  const HeapCalls* (*heap_calls)(void (*next_free)(void*));
  SocketCalls netlink;
  // As sysfs::make_counter_live().
  long (*opened_counter)(int fd, const char* path);
  // As ndv_show_programs_handler().
  void (*show_programs_handler)(int number, struct sigaction* action);
};

}  // namespace ndv
