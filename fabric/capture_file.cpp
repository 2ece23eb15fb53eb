// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/capture_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>

namespace ndv::fabric {
namespace {

struct FileHeader {
  uint32_t magic = 0xa1b23c4d;  // times are in nanoseconds
  uint16_t major_version = 2;
  uint16_t minor_version = 4;
  uint64_t reserved = 0;
  uint32_t longest_packet = 65535;
  uint32_t link_type = 101;  // raw IP
};

// Each process opens it anew, which the reader of a pipe would not wait for.
Descriptor open_for_writing(const std::string& path, int flags) {
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    fail(EINVAL, "the capture " + path + " is not a regular file");
  }
  Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666));
  if (!file) {
    fail(errno, "cannot write the capture " + path);
  }
  return file;
}

}  // namespace

void start_capture(const std::string& path) {
  const FileHeader header;
  errno = ENOSPC;  // for a short write
  if (::write(open_for_writing(path, O_CREAT | O_TRUNC).get(), &header, sizeof(header)) !=
      sizeof(header)) {
    fail(errno, "cannot write the capture " + path);
  }
}

Descriptor open_capture(const std::string& path) {
  return open_for_writing(path, O_APPEND);
}

}  // namespace ndv::fabric
