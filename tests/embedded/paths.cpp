// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Each family of intercepted calls on paths.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <climits>
#include <cstdlib>
#include <filesystem>

#include "tests/embedded/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

constexpr const char* kDeviceFolder = "/sys/class/infiniband/ndv0";
constexpr const char* kLinkLayer = "/sys/class/infiniband/ndv0/ports/1/link_layer";

#if defined(__x86_64__)
constexpr int kStatVersion = 1;
#else
constexpr int kStatVersion = 0;
#endif

// By name, since libc's headers hide some of these functions and rename others.
template <typename Result = int, typename... Arguments>
Result call(const std::string& name, Arguments... arguments) {
  void* function = dlsym(RTLD_DEFAULT, name.c_str());
  REQUIRE(function != nullptr);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

std::string contents_of(int fd) {
  char text[64]{};
  REQUIRE(read(fd, text, sizeof(text) - 1) >= 0);
  return text;
}

bool is_uverbs_node(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == makedev(231, 192);
}

// Every way to open `path`.
std::vector<Descriptor> open_each_way(const char* path, int flags) {
  std::vector<Descriptor> opened;
  for (const char* name : {"open", "open64", "__open_2", "__open64_2"}) {
    opened.emplace_back(call(name, path, flags));
  }
  for (const char* name : {"openat", "openat64", "__openat_2", "__openat64_2"}) {
    opened.emplace_back(call(name, AT_FDCWD, path, flags));
  }
  return opened;
}

}  // namespace

TEST_CASE("the open family reaches sysfs and the device") {
  for (const Descriptor& file : open_each_way(kLinkLayer, O_RDONLY)) {
    CHECK(contents_of(file.get()) == "Ethernet\n");
  }
  for (const Descriptor& device : open_each_way(kNode, O_RDWR)) {
    CHECK(ring_doorbell(device.get(), 0) == EINVAL);
    CHECK(fcntl(device.get(), F_GETFD) == FD_CLOEXEC);
  }
  const Descriptor folder(open("/dev/infiniband", O_RDONLY | O_DIRECTORY));
  CHECK(ring_doorbell(Descriptor(openat(folder.get(), "uverbs0", O_RDWR)).get(), 0) == EINVAL);
}

TEST_CASE("streams reach sysfs") {
  const std::string bits = GENERATE("", "64");
  FILE* stream = call<FILE*>("fopen" + bits, kLinkLayer, "r");
  REQUIRE(stream != nullptr);
  CHECK(contents_of(fileno(stream)) == "Ethernet\n");
  REQUIRE(call<FILE*>("freopen" + bits, kLinkLayer, "r", stream) == stream);
  CHECK(contents_of(fileno(stream)) == "Ethernet\n");
  fclose(stream);
}

TEST_CASE("sysfs cannot be written to") {
  CHECK(error_of(open(kLinkLayer, O_WRONLY)) == EACCES);
  CHECK(error_of(open("/sys/class/infiniband/new", O_RDONLY | O_CREAT, 0600)) == EACCES);
  CHECK(error_of(open("/dev/infiniband/uverbs1", O_RDWR)) == ENOENT);
  CHECK(fopen(kLinkLayer, "r+") == nullptr);
  CHECK(first_line(kLinkLayer) == "Ethernet");
}

TEST_CASE("the stat family shows a character device") {
  const std::string bits = GENERATE("", "64");
  const Descriptor device(open(kNode, O_RDWR));
  const Descriptor folder(open("/dev/infiniband", O_RDONLY));
  struct stat status = {};
  const auto found_node = [&](int result) {
    return result == 0 && is_uverbs_node(std::exchange(status, {}));
  };
  CHECK(found_node(call("stat" + bits, kNode, &status)));
  CHECK(found_node(call("lstat" + bits, kNode, &status)));
  CHECK(found_node(call("fstat" + bits, device.get(), &status)));
  CHECK(found_node(call("fstatat" + bits, AT_FDCWD, kNode, &status, 0)));
  CHECK(found_node(call("fstatat" + bits, folder.get(), "uverbs0", &status, 0)));
  CHECK(found_node(call("fstatat" + bits, device.get(), "", &status, AT_EMPTY_PATH)));
  CHECK(found_node(call("__xstat" + bits, kStatVersion, kNode, &status)));
  CHECK(found_node(call("__lxstat" + bits, kStatVersion, kNode, &status)));
  CHECK(found_node(call("__fxstat" + bits, kStatVersion, device.get(), &status)));
  CHECK(found_node(call("__fxstatat" + bits, kStatVersion, AT_FDCWD, kNode, &status, 0)));
  CHECK(first_line("/sys/class/infiniband_verbs/uverbs0/dev") == "231:192");
}

TEST_CASE("statx shows a character device") {
  struct statx status = {};
  REQUIRE(statx(AT_FDCWD, kNode, 0, STATX_BASIC_STATS, &status) == 0);
  CHECK(S_ISCHR(status.stx_mode));
  CHECK(makedev(status.stx_rdev_major, status.stx_rdev_minor) == makedev(231, 192));
}

TEST_CASE("directories list the device") {
  const std::string bits = GENERATE("", "64");
  const auto visible = +[](const dirent* entry) { return entry->d_name[0] != '.' ? 1 : 0; };
  dirent** list = nullptr;
  const auto only_name = [&](int count) {
    REQUIRE(count == 1);
    std::string name = list[0]->d_name;
    free(list[0]);
    free(list);
    return name;
  };
  CHECK(only_name(call("scandir" + bits, "/sys/class/infiniband", &list, visible, alphasort)) ==
        "ndv0");
  const auto for_verbs = +[](const dirent* entry) { return entry->d_name[0] == 'u' ? 1 : 0; };
  CHECK(only_name(call("scandirat" + bits, AT_FDCWD, "/dev/infiniband/", &list, for_verbs,
                       alphasort)) == "uverbs0");
  CHECK(find_device() == "ndv0");
  CHECK(holds_in_child(
      [] { return chdir(kDeviceFolder) == 0 && first_line("node_type") == "1: CA"; }));
}

TEST_CASE("the access family finds a device that can be read and written") {
  for (const char* name : {"access", "eaccess", "euidaccess"}) {
    CHECK(call(name, kNode, R_OK | W_OK) == 0);
  }
  CHECK(faccessat(AT_FDCWD, kNode, R_OK | W_OK, 0) == 0);
  CHECK(error_of(access("/dev/infiniband/uverbs1", F_OK)) == ENOENT);
}

TEST_CASE("resolved paths do not show the tree") {
  const char* winding = "//sys/./class//infiniband/ndv0/ports/..";
  char resolved[PATH_MAX]{};
  CHECK(call<char*>("realpath", winding, resolved) == std::string(kDeviceFolder));
  CHECK(call<char*>("__realpath_chk", kNode, resolved, sizeof(resolved)) == std::string(kNode));
  char* allocated = canonicalize_file_name(winding);
  CHECK(allocated == std::string(kDeviceFolder));
  free(allocated);
}

TEST_CASE("links and extended attributes are looked up in the tree") {
  char text[PATH_MAX];
  const std::size_t size = sizeof(text);
  CHECK(error_of(readlink(kLinkLayer, text, size)) == EINVAL);
  CHECK(error_of(readlinkat(AT_FDCWD, kLinkLayer, text, size)) == EINVAL);
  CHECK(error_of(call<ssize_t>("__readlink_chk", kLinkLayer, text, size, size)) == EINVAL);
  CHECK(error_of(call<ssize_t>("__readlinkat_chk", AT_FDCWD, kLinkLayer, text, size, size)) ==
        EINVAL);
  CHECK(error_of(getxattr(kLinkLayer, "user.none", text, size)) != ENOENT);
  CHECK(error_of(lgetxattr(kLinkLayer, "user.none", text, size)) != ENOENT);
  CHECK(error_of(listxattr(kLinkLayer, text, size)) != ENOENT);
  CHECK(error_of(llistxattr(kLinkLayer, text, size)) != ENOENT);
}

TEST_CASE("the device's netdev, and no other, leads back to it") {
  const std::string netdev =
      std::filesystem::directory_iterator(std::string(kDeviceFolder) + "/device/net")
          ->path()
          .filename();
  const std::string folder = "/sys/class/net/" + netdev;
  CHECK(std::filesystem::directory_iterator(folder + "/device/infiniband")->path().filename() ==
        "ndv0");
  CHECK(first_line(folder + "//device/infiniband/ndv0/node_type") == "1: CA");
  CHECK(first_line(folder + "/ifindex") == std::to_string(if_nametoindex(netdev.c_str())));
  CHECK(error_of(access("/sys/class/net/absent/device/infiniband", F_OK)) == ENOENT);
}

TEST_CASE("other files are left alone") {
  char folder[] = "/tmp/ndverbs-test-XXXXXX";
  REQUIRE(mkdtemp(folder) != nullptr);
  const std::string lookalike = std::string(folder) + "/uverbs0";
  const Descriptor file(open(lookalike.c_str(), O_RDWR | O_CREAT, 0400));
  struct stat status = {};
  REQUIRE(fstat(file.get(), &status) == 0);
  CHECK(status.st_mode == (S_IFREG | 0400));

  REQUIRE(fchmod(file.get(), 0666) == 0);
  errno = EDOM;
  const Descriptor again(open(lookalike.c_str(), O_RDWR));
  const int result = stat(lookalike.c_str(), &status);
  CHECK(errno == EDOM);
  CHECK((result == 0 && S_ISREG(status.st_mode)));
  CHECK(ring_doorbell(again.get(), 0) == ENOTTY);
  CHECK((unlink(lookalike.c_str()) == 0 && rmdir(folder) == 0));
}

TEST_CASE("a path that does not fit in the tree is too long") {
  std::string path = kDeviceFolder;
  path.resize(PATH_MAX - 1, '/');
  CHECK(error_of(access(path.c_str(), F_OK)) == ENAMETOOLONG);
}

TEST_CASE("redirection survives a cleared environment") {
  CHECK(holds_in_child([] { return clearenv() == 0 && first_line(kLinkLayer) == "Ethernet"; }));
}

}  // namespace ndv::test
