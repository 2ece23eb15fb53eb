// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/embedded/fixture.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>

namespace ndv::test {
namespace {

void expect_zero(int error, const char* verb) {
  if (error != 0) {
    fabric::fail(error, verb);
  }
}

ibv_context* open_first_device() {
  ibv_device** list = ibv_get_device_list(nullptr);
  ibv_context* context = list != nullptr && list[0] != nullptr ? ibv_open_device(list[0]) : nullptr;
  if (list != nullptr) {
    ibv_free_device_list(list);
  }
  return context;
}

}  // namespace

template <typename Object>
Object* OpenDevice::keep(Object* object, int (*destroy)(Object*)) {
  if (object == nullptr) {
    fabric::fail(errno, "cannot create a verbs object");
  }
  kept_.emplace_back(object, [=] { return destroy(object); });
  return object;
}

OpenDevice::OpenDevice() {
  context = keep(open_first_device(), ibv_close_device);
  pd = keep(ibv_alloc_pd(context), ibv_dealloc_pd);
  cq = create_cq();
  ibv_srq_init_attr attr{nullptr, {1, 1, 0}};
  srq = keep(ibv_create_srq(pd, &attr), ibv_destroy_srq);
}

OpenDevice::~OpenDevice() {
  std::for_each(kept_.rbegin(), kept_.rend(), [](const auto& kept) { kept.second(); });
}

int OpenDevice::destroy(void* object) {
  const auto kept = std::find_if(kept_.begin(), kept_.end(),
                                 [&](const auto& entry) { return entry.first == object; });
  const int error = kept->second();
  kept_.erase(kept);
  return error;
}

ibv_comp_channel* OpenDevice::create_channel() {
  return keep(ibv_create_comp_channel(context), ibv_destroy_comp_channel);
}

ibv_cq* OpenDevice::create_cq(ibv_comp_channel* channel) {
  return keep(ibv_create_cq(context, 4, nullptr, channel, 0), ibv_destroy_cq);
}

ibv_qp* OpenDevice::create_qp(ibv_cq* send_cq, ibv_srq* shared) {
  ibv_qp_init_attr attr{nullptr, send_cq, send_cq, shared, {1, 1, 1, 1, 0}, IBV_QPT_UD, 0};
  return keep(ibv_create_qp(pd, &attr), ibv_destroy_qp);
}

void OpenDevice::fail_qp(ibv_qp* qp) {
  ibv_qp_attr attr{};
  attr.port_num = 1;
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    expect_zero(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask), "ibv_modify_qp");
  };
  move_to(IBV_QPS_RESET, 0);
  move_to(IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
  move_to(IBV_QPS_ERR, 0);
}

void OpenDevice::raise_completion_event(ibv_qp* qp) {
  ibv_recv_wr request{};
  ibv_recv_wr* bad = nullptr;
  ibv_wc completion{};
  expect_zero(ibv_req_notify_cq(qp->recv_cq, 0), "ibv_req_notify_cq");
  expect_zero(ibv_post_recv(qp, &request, &bad), "ibv_post_recv");
  const bool flushed = eventually([&] { return ibv_poll_cq(qp->recv_cq, 1, &completion) == 1; });
  expect_zero(flushed ? 0 : ETIMEDOUT, "ibv_poll_cq");
}

bool is_readable(int fd) {
  pollfd watched{fd, POLLIN, 0};
  return poll(&watched, 1, 0) == 1;
}

void make_nonblocking(int fd) {
  fabric::check(fcntl(fd, F_SETFL, O_NONBLOCK), "fcntl");
}

std::set<int> open_descriptors() {
  std::set<int> found;
  DIR* directory = opendir("/proc/self/fd");
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') {
      found.insert(std::stoi(entry->d_name));
    }
  }
  found.erase(dirfd(directory));
  closedir(directory);
  return found;
}

std::size_t count_mappings(const std::string& name) {
  std::ifstream maps("/proc/self/maps");
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    count += line.find(name) != std::string::npos ? 1 : 0;
  }
  return count;
}

bool holds_in_child(const std::function<bool()>& body) {
  const pid_t child = fabric::check(fork(), "fork");
  if (child == 0) {
    try {
      _exit(body() ? 0 : 1);
    } catch (const std::exception&) {
      _exit(2);
    }
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace ndv::test
