// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>

#include "tests/embedded/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

std::string port_file(const std::string& folder, std::size_t index) {
  return "/sys/class/infiniband/ndv0/ports/1/" + folder + "/" + std::to_string(index);
}

std::string address_text(int family, const void* address) {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(family, address, text, sizeof(text));
}

std::string gid_in_sysfs(std::size_t index) {
  in6_addr gid{};
  REQUIRE(inet_pton(AF_INET6, first_line(port_file("gids", index)).c_str(), &gid) == 1);
  return address_text(AF_INET6, &gid);
}

std::multiset<std::string> assigned_addresses() {
  std::multiset<std::string> found;
  ifaddrs* list = nullptr;
  REQUIRE(getifaddrs(&list) == 0);
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address != nullptr && address->sa_family == AF_INET) {
      found.insert("::ffff:" +
                   address_text(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr));
    } else if (address != nullptr && address->sa_family == AF_INET6) {
      found.insert(
          address_text(AF_INET6, &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr));
    }
  }
  freeifaddrs(list);
  return found;
}

std::vector<ibv_gid_entry> gid_table(ibv_context* context) {
  std::vector<ibv_gid_entry> table(256);
  const ssize_t count = ibv_query_gid_table(context, table.data(), table.size(), 0);
  REQUIRE(count > 0);
  table.resize(count);
  return table;
}

int create_ah_error(ibv_pd* pd, int sgid_index, bool global, int port) {
  ibv_ah_attr attr{};
  attr.grh.sgid_index = sgid_index;
  attr.is_global = global ? 1 : 0;
  attr.port_num = port;
  ibv_query_gid(pd->context, 1, sgid_index, &attr.grh.dgid);
  ibv_ah* ah = ibv_create_ah(pd, &attr);
  return ah != nullptr ? ibv_destroy_ah(ah) : errno;
}

}  // namespace

TEST_CASE("every local address is a GID, in the queries and in sysfs", "[gids]") {
  const OpenDevice device;
  std::multiset<std::string> gids;
  for (const ibv_gid_entry& entry : gid_table(device.context)) {
    const std::string gid = address_text(AF_INET6, entry.gid.raw);
    CHECK(gid == gid_in_sysfs(entry.gid_index));
    CHECK(entry.gid_type == IBV_GID_TYPE_ROCE_V2);
    CHECK(first_line(port_file("gid_attrs/types", entry.gid_index)) == "RoCE v2");
    const std::string netdev = first_line(port_file("gid_attrs/ndevs", entry.gid_index));
    CHECK(if_nametoindex(netdev.c_str()) == entry.ndev_ifindex);
    CHECK(create_ah_error(device.pd, static_cast<int>(entry.gid_index), true, 1) == 0);
    if (entry.gid_index != 0) {
      gids.insert(gid);
    }
  }
  CHECK(gids == assigned_addresses());

  const auto is_ipv4 = [](const std::string& gid) { return gid.starts_with("::ffff:"); };
  CHECK(gid_in_sysfs(0).starts_with("fe80::"));
  CHECK(is_ipv4(gid_in_sysfs(1)) == std::any_of(gids.begin(), gids.end(), is_ipv4));
}

TEST_CASE("an empty GID slot behaves as in the kernel", "[gids]") {
  const OpenDevice device;
  const int index = static_cast<int>(gid_table(device.context).size());
  ibv_gid_entry entry{};
  CHECK(ibv_query_gid_ex(device.context, 1, index, &entry, 0) == ENODATA);
  CHECK(ibv_query_gid(device.context, 1, index, &entry.gid) == 0);
  CHECK(create_ah_error(device.pd, index, true, 1) == ENODATA);
  CHECK(gid_in_sysfs(index) == "::");
  for (const char* folder : {"gid_attrs/types", "gid_attrs/ndevs"}) {
    const Descriptor file(open(port_file(folder, index).c_str(), O_RDONLY));
    char text[16];
    CHECK(error_of(read(file.get(), text, sizeof(text))) == EINVAL);
  }
}

TEST_CASE("bad GID queries and address vectors are refused", "[gids]") {
  const OpenDevice device;
  ibv_port_attr port{};
  REQUIRE(ibv_query_port(device.context, 1, &port) == 0);
  CHECK(error_of(access(port_file("gids", port.gid_tbl_len - 1).c_str(), F_OK)) == 0);
  CHECK(error_of(access(port_file("gids", port.gid_tbl_len).c_str(), F_OK)) == ENOENT);

  ibv_gid_entry entry{};
  CHECK(ibv_query_gid_ex(device.context, 1, port.gid_tbl_len, &entry, 0) == EINVAL);
  CHECK(ibv_query_gid_ex(device.context, 2, 0, &entry, 0) == EINVAL);
  CHECK(ibv_query_gid_ex(device.context, 1, 0, &entry, 1) == EINVAL);
  auto table = gid_table(device.context);
  CHECK(ibv_query_gid_table(device.context, table.data(), table.size() - 1, 0) == -EINVAL);
  CHECK(create_ah_error(device.pd, 0, false, 1) == EINVAL);
  CHECK(create_ah_error(device.pd, 0, true, 2) == EINVAL);
}

}  // namespace ndv::test
