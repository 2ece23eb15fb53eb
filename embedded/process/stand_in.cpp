// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The library's entry points, which the preloaded library calls.
#include <fcntl.h>
#include <pthread.h>

#include <cstdio>
#include <cstring>
#include <new>
#include <system_error>

#include "embedded/cm/cm_file.hpp"
#include "embedded/host/address_space.hpp"
#include "embedded/host/call.hpp"
#include "embedded/host/heap_watch.hpp"
#include "embedded/host/keep_errno.hpp"
#include "embedded/host/memory_watch.hpp"
#include "embedded/host/planned_failures.hpp"
#include "embedded/host/primitives/fallible.h"
#include "embedded/host/run_settings.hpp"
#include "embedded/host/support.hpp"
#include "embedded/process/netlink_file.hpp"
#include "embedded/process/process_device.hpp"
#include "embedded/sysfs/counter_files.hpp"
#include "embedded/sysfs/device_tree.hpp"
#include "embedded/uverbs/descriptors.hpp"
#include "embedded/uverbs/uverbs_file.hpp"

namespace ndv {
namespace {

namespace descriptors = uverbs::descriptors;
using uverbs::File;
using uverbs::Refusal;
using uverbs::require;

long refused(int error, const char* reason) {
  host::Call::explain(reason);
  return -error;
}

template <typename Body>
long system_call(const char* name, Body body) noexcept {
  const host::KeepErrno keep_errno;
  const host::Uncancellable uncancellable;
  const host::Call call(name);
  try {
    return body();
  } catch (const uverbs::EngineRefusal& refusal) {
    return call.is_explained() ? -refusal.error()
                               : refused(refusal.error(), ::strerrordesc_np(refusal.error()));
  } catch (const uverbs::QuietRefusal& refusal) {
    return -refusal.error();
  } catch (const Refusal& refusal) {
    return refused(refusal.error(), refusal.what());
  } catch (const std::system_error& error) {
    return refused(error.code().value(), error.what());
  } catch (const std::bad_alloc& error) {
    return refused(ENOMEM, error.what());
  } catch (const std::exception& error) {
    return refused(EIO, error.what());
  }
}

std::shared_ptr<File> file_of(int fd) {
  auto file = descriptors::find(fd);
  require(file != nullptr, EBADF, "another thread has closed the descriptor");
  return file;
}

bool publish_tree(char* root, std::size_t size) try {
  const host::Uncancellable uncancellable;
  const std::string path =
      sysfs::publish_tree(host::run_settings().open_fabric(), host::placed_shape());
  return std::snprintf(root, size, "%s", path.c_str()) < static_cast<int>(size);
} catch (const std::exception& error) {
  std::fprintf(stderr,
               "ndverbs: %s. The process has become user %u, and needs a fabric that this user can "
               "write to: see ndv run --shared\n",
               error.what(), ::geteuid());
  return false;
}

// The descriptor is close-on-exec whatever the flags say: the device does not outlive the program.
long open_node(const Node& node, int flags) {
  return system_call("open", [&] {
    require((flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL), EEXIST, "the device exists");
    if (node.major_number == kNodes[kCmNode].major_number) {
      return cm::CmFile::open(flags, ProcessDevice::share);
    }
    auto file = std::make_shared<uverbs::UverbsFile>(node.minor_number - kNodes[0].minor_number,
                                                     ProcessDevice::share);
    return descriptors::install(descriptors::create_blank(node.name), std::move(file));
  });
}

// This call and the next can wait, and so are those in which a thread can be cancelled.
long read_file(int fd, void* buffer, std::size_t size) {
  const host::KeepErrno keep_errno;
  const auto file = descriptors::find(fd);
  return file ? file->read(buffer, size) : -EBADF;
}

long write_file(int fd, const void* buffer, std::size_t size) {
  const host::KeepErrno keep_errno;
  const auto file = descriptors::find(fd);
  long result = file ? 0 : -EBADF;
  for (bool done = false; result == 0 && !done;) {
    result = system_call("write", [&] {
      require(buffer != nullptr, EFAULT, "there is no command");
      require(file->is_of_caller(), EACCES,
              "the process has changed its user or group since it opened the file");
      done = file->write({static_cast<const std::byte*>(buffer), size});
      return 0;
    });
    result = result == 0 && !done ? file->wait() : result;
  }
  return result == 0 ? static_cast<long>(size) : result;
}

long control_file(int fd, unsigned long request, void* argument) {
  return system_call("ioctl", [&] {
    file_of(fd)->ioctl(request, argument);
    return 0;
  });
}

long map_file(int fd, const MapRequest& request, void*& mapping) {
  return system_call("mmap", [&] {
    mapping = file_of(fd)->mmap(request);
    return 0;
  });
}

long duplicate_file(int fd, int copy) {
  return system_call("dup", [&] {
    descriptors::duplicated(fd, copy);
    return 0;
  });
}

long opened_counter(int fd, const char* path) {
  return system_call("open", [&] {
    sysfs::make_counter_live(fd, path);
    return 0;
  });
}

std::shared_ptr<NetlinkFile> socket_of(int fd) {
  return std::dynamic_pointer_cast<NetlinkFile>(descriptors::find(fd));
}

template <typename Body>
long socket_call(const char* name, int fd, Body body) {
  return system_call(name, [&]() -> long {
    const auto socket = socket_of(fd);
    return socket ? body(*socket) : -ENOTSOCK;
  });
}

constexpr SocketCalls kSocketCalls{
    .open = [](int type) { return system_call("socket", [&] { return NetlinkFile::open(type); }); },
    .bind =
        [](int fd, const sockaddr* address, socklen_t length) {
          return socket_call("bind", fd, [&](NetlinkFile& socket) {
            socket.bind(address, length);
            return 0;
          });
        },
    .name =
        [](int fd, sockaddr* address, socklen_t* length) {
          return socket_call("getsockname", fd, [&](NetlinkFile& socket) {
            socket.name(address, length);
            return 0;
          });
        },
    .send =
        [](int fd, const msghdr& message) {
          return socket_call("send", fd, [&](NetlinkFile& socket) {
            return static_cast<long>(socket.send(message));
          });
        },
    .receive = [](int fd, msghdr& message, int flags) -> long {
      const host::KeepErrno keep_errno;
      const auto socket = socket_of(fd);
      return socket ? socket->receive(message, flags) : -ENOTSOCK;
    },
};

const HeapCalls* heap_calls(void (*next_free)(void*)) {
  static constexpr HeapCalls kCalls{host::heap_watch::free_block, host::heap_watch::resize_block,
                                    host::heap_watch::trim};
  static const bool is_glibc = host::Glibc::adopt(next_free);
  return is_glibc ? &kCalls : nullptr;
}

// The device's own calls to libc can consult the table, so its lock is the inner one.
[[gnu::constructor]] void register_fork_handlers() {
  ::pthread_atfork(descriptors::before_fork, descriptors::after_fork_in_parent,
                   descriptors::after_fork_in_child);
  ::pthread_atfork(ProcessDevice::before_fork, ProcessDevice::after_fork_in_parent,
                   ProcessDevice::after_fork_in_child);
  ::pthread_atfork(cm::Manager::before_fork, cm::Manager::after_fork_in_parent,
                   cm::Manager::after_fork_in_child);
  ::pthread_atfork(nullptr, nullptr, host::MemoryWatch::after_fork_in_child);
  ::pthread_atfork(nullptr, nullptr, host::forget_counted_calls);
}

[[gnu::destructor]] void take_leave() {
  ProcessDevice::at_exit();
}

}  // namespace
}  // namespace ndv

extern "C" __attribute__((visibility("default"))) const ndv::StandIn ndv_stand_in{
    .publish_tree = ndv::publish_tree,
    .open = ndv::open_node,
    .owns = ndv::uverbs::descriptors::owns,
    .node_of = ndv::uverbs::descriptors::node_of,
    .read = ndv::read_file,
    .write = ndv::write_file,
    .ioctl = ndv::control_file,
    .mmap = ndv::map_file,
    .duplicated = ndv::duplicate_file,
    .closing = ndv::uverbs::descriptors::closing,
    .first_hidden = ndv::uverbs::descriptors::first_hidden,
    .unmapping = ndv::host::address_space::unmapping,
    .discarding = ndv::host::address_space::discarding,
    .detaching = ndv::host::address_space::detaching,
    .protecting = ndv::host::address_space::protecting,
    .protection_changed = ndv::host::address_space::protection_changed,
    .heap_calls = ndv::heap_calls,
    .netlink = ndv::kSocketCalls,
    .opened_counter = ndv::opened_counter,
    .show_programs_handler = ndv_show_programs_handler,
};
