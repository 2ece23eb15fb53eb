// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the device says about itself, and what applications look for before they use it.
#include <endian.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream{path}, line);
  return line;
}

TEST_CASE_METHOD(Single, "The device is an InfiniBand adapter with an active RoCE port") {
  CHECK(host.context->device->node_type == IBV_NODE_CA);
  CHECK(host.context->device->transport_type == IBV_TRANSPORT_IB);
  CHECK(host.context->num_comp_vectors >= 1);
  CHECK(device().limits.phys_port_cnt == 1);
  CHECK(device().limits.node_guid != 0);
  CHECK(device().limits.node_guid == ibv_get_device_guid(host.context->device));
  CHECK(device().port.state == IBV_PORT_ACTIVE);
  CHECK(device().port.link_layer == IBV_LINK_LAYER_ETHERNET);
  CHECK(device().port.active_mtu >= IBV_MTU_1024);
  CHECK(device().port.active_mtu <= device().port.max_mtu);
  CHECK((device().port.flags & IBV_QPF_GRH_REQUIRED) != 0);
}

TEST_CASE("The vendor id is not one that SPDK takes for rxe") {
  SKIP_ON_RXE("reports such an id");
  CHECK(device().limits.vendor_id != 0);
  CHECK(device().limits.vendor_id != 0xffffff);
}

TEST_CASE_METHOD(Single, "Sysfs names the model, and the firmware that the query reports") {
  SKIP_ON_RXE("names neither");
  const std::string folder = host.context->device->ibdev_path;
  CHECK(first_line(folder + "/hca_type") == "ndverbs");
  CHECK(first_line(folder + "/board_id") == "NDV_0000000001");
  CHECK(first_line(folder + "/fw_ver") == device().limits.fw_ver);
  CHECK(first_line(folder + "/fw_ver") == first_line(folder + "/ndverbs_abi") + ".0.0");
}

TEST_CASE_METHOD(Single, "The extended query repeats the basic one") {
  ibv_device_attr_ex extended{};
  REQUIRE(ibv_query_device_ex(host.context, nullptr, &extended) == 0);
  CHECK(extended.orig_attr.node_guid == device().limits.node_guid);
  CHECK(extended.orig_attr.max_qp == device().limits.max_qp);
  CHECK(extended.orig_attr.max_srq_sge == device().limits.max_srq_sge);
  CHECK(std::string{extended.orig_attr.fw_ver} == device().limits.fw_ver);
  CHECK(static_cast<uint32_t>(extended.device_cap_flags_ex) == device().limits.device_cap_flags);
  CHECK(extended.phys_port_cnt_ex == 1);
  const ibv_query_device_ex_input unknown{1};
  CHECK(ibv_query_device_ex(host.context, &unknown, &extended) == EINVAL);
}

TEST_CASE_METHOD(Single, "A port that does not exist is refused") {
  const uint8_t missing = GENERATE(0, 2, 255);
  ibv_port_attr attributes{};
  ibv_gid_entry entry{};
  __be16 pkey = 0;
  CHECK(ibv_query_port(host.context, missing, &attributes) == EINVAL);
  CHECK(ibv_query_gid_ex(host.context, missing, 0, &entry, 0) == EINVAL);
  CHECK(ibv_query_pkey(host.context, missing, 0, &pkey) != 0);
}

TEST_CASE_METHOD(Single, "The GID table, single queries and sysfs agree") {
  const std::string attributes = std::string{"/sys/class/infiniband/"} +
                                 ibv_get_device_name(host.context->device) + "/ports/1/gid_attrs/";
  for (const ibv_gid_entry& listed : device().gids) {
    const std::string index = std::to_string(listed.gid_index);
    CAPTURE(index);
    ibv_gid_entry entry{};
    ibv_gid gid{};
    REQUIRE(ibv_query_gid_ex(host.context, port, listed.gid_index, &entry, 0) == 0);
    REQUIRE(ibv_query_gid(host.context, port, static_cast<int>(listed.gid_index), &gid) == 0);
    CHECK(memcmp(entry.gid.raw, listed.gid.raw, sizeof(gid.raw)) == 0);
    CHECK(memcmp(gid.raw, listed.gid.raw, sizeof(gid.raw)) == 0);
    CHECK(listed.port_num == port);
    CHECK(listed.gid_type == IBV_GID_TYPE_ROCE_V2);
    CHECK(entry.ndev_ifindex == listed.ndev_ifindex);
    char netdev[IF_NAMESIZE] = "";
    REQUIRE(if_indextoname(listed.ndev_ifindex, netdev) != nullptr);
    CHECK(first_line(std::string{attributes}.append("types/").append(index)) == "RoCE v2");
    CHECK(first_line(std::string{attributes}.append("ndevs/").append(index)) == netdev);
  }
}

TEST_CASE_METHOD(Single, "An empty GID slot reads as zeros, and one past the table is refused") {
  const int length = device().port.gid_tbl_len;
  REQUIRE(device().gids.back().gid_index < static_cast<uint32_t>(length - 1));
  ibv_gid gid = device().gids.back().gid;
  REQUIRE(ibv_query_gid(host.context, port, length - 1, &gid) == 0);
  CHECK((gid.global.subnet_prefix | gid.global.interface_id) == 0);
  ibv_gid_entry entry{};
  CHECK(ibv_query_gid_ex(host.context, port, length - 1, &entry, 0) == ENODATA);
  CHECK(ibv_query_gid_ex(host.context, port, length, &entry, 0) == EINVAL);
}

TEST_CASE_METHOD(Single, "The only P_Key is the default one") {
  __be16 pkey = 0;
  REQUIRE(ibv_query_pkey(host.context, port, 0, &pkey) == 0);
  CHECK(be16toh(pkey) == 0xffff);
  CHECK(ibv_get_pkey_index(host.context, port, pkey) == 0);
  CHECK(ibv_query_pkey(host.context, port, device().port.pkey_tbl_len, &pkey) != 0);
}

TEST_CASE_METHOD(Single, "The device file is a character device that can be read and written") {
  const std::string path = std::string{"/dev/infiniband/"} + host.context->device->dev_name;
  struct stat status = {};
  REQUIRE(stat(path.c_str(), &status) == 0);
  CHECK(S_ISCHR(status.st_mode));
  CHECK(access(path.c_str(), R_OK | W_OK) == 0);
}

TEST_CASE_METHOD(Single, "Netlink gives the device an index, and says that fork needs no care") {
  CHECK(ibv_get_device_index(host.context->device) >= 0);
  CHECK(ibv_is_fork_initialized() == IBV_FORK_UNNEEDED);
}

TEST_CASE_METHOD(Single, "Descriptors are closed on exec") {
  for (const int fd : {host.context->cmd_fd, host.context->async_fd, host.create_channel()->fd}) {
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
  }
}

TEST_CASE_METHOD(Single, "Features that are missing are not advertised, and say so") {
  ibv_device_attr_ex extended{};
  REQUIRE(ibv_query_device_ex(host.context, nullptr, &extended) == 0);
  SECTION("XRC") {
    CHECK((extended.orig_attr.device_cap_flags & IBV_DEVICE_XRC) == 0);
    ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    CHECK(ibv_open_xrcd(host.context, &request) == nullptr);
    CHECK(errno == EOPNOTSUPP);
  }
  SECTION("data in order, and enhanced connection establishment") {
    const Endpoint end(host);
    ibv_ece ece{1, 0, 0};
    CHECK(ibv_query_qp_data_in_order(end.qp, GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_SEND), 0) == 0);
    CHECK(ibv_query_ece(end.qp, &ece) == EOPNOTSUPP);
    CHECK(ibv_set_ece(end.qp, &ece) == EOPNOTSUPP);
  }
  SECTION("raw packet and XRC QPs") {
    CHECK(extended.raw_packet_caps == 0);
    ibv_qp_init_attr request = minimal_qp(host.create_cq(1));
    request.qp_type = GENERATE(IBV_QPT_RAW_PACKET, IBV_QPT_XRC_SEND);
    CHECK(host.refusal([&] { return ibv_create_qp(host.pd, &request); }) == EOPNOTSUPP);
  }
  SECTION("dma-buf, probed with a bad descriptor as NCCL does") {
    CHECK(host.refusal([&] { return ibv_reg_dmabuf_mr(host.pd, 0, 0, 0, -1, 0); }) == EOPNOTSUPP);
  }
  SECTION("flows") {
    ibv_flow_attr request{};
    request.size = sizeof(request);
    request.port = port;
    CHECK(ibv_create_flow(Endpoint(host, {.type = IBV_QPT_UD}).qp, &request) == nullptr);
    CHECK(errno == EOPNOTSUPP);
  }
  SECTION("work queues") {
    CHECK(extended.max_wq_type_rq == 0);
    ibv_wq_init_attr request{nullptr, IBV_WQT_RQ, 1, 1, host.pd, host.create_cq(1), 0, 0};
    CHECK(ibv_create_wq(host.context, &request) == nullptr);
    CHECK(errno == EOPNOTSUPP);
  }
  SECTION("tag matching") {
    CHECK(extended.tm_caps.max_num_tags == 0);
    ibv_srq_init_attr_ex request{};
    request.attr = {1, 1, 0};
    request.comp_mask =
        IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM;
    request.srq_type = IBV_SRQT_TM;
    request.pd = host.pd;
    request.cq = host.create_cq(1);
    request.tm_cap = {1, 1};
    CHECK(host.refusal([&] { return ibv_create_srq_ex(host.context, &request); }) == EOPNOTSUPP);
  }
  SECTION("importing") {
    CHECK(host.refusal([&] { return ibv_import_pd(host.context, host.pd->handle); }) == EOPNOTSUPP);
    const uint32_t region = host.blank(8).mr->handle;
    CHECK(host.refusal([&] { return ibv_import_mr(host.pd, region); }) == EOPNOTSUPP);
  }
  SECTION("device memory") {
    CHECK(extended.max_dm_size == 0);
    ibv_alloc_dm_attr request{64, 0, 0};
    CHECK(ibv_alloc_dm(host.context, &request) == nullptr);
    CHECK(errno == EOPNOTSUPP);
  }
}

TEST_CASE_METHOD(Pair, "Every assigned GID carries traffic, and so does GID 0") {
  std::vector<uint32_t> indices = assigned_gid_indices();
  REQUIRE(!indices.empty());
  if (indices.front() != 0) {
    indices.push_back(0);
  }
  const ibv_qp_type type = each_transport();
  for (const uint32_t index : indices) {
    CAPTURE(index);
    connect({.type = type, .gid_index = index});
    CHECK(delivers(a, b));
    CHECK(delivers(b, a));
  }
}

}  // namespace
}  // namespace ndv::test
