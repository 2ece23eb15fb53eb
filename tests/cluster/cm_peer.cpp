// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: cm-peer listen ADDRESS | cm-peer connect ADDRESS [SOURCE]
//
// Prints each event of rdma_cm, with its status, device and port. Each side of a connection sends
// one message, and prints that it has got the other's. A line on stdin disconnects.
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

constexpr std::string_view kGreeting = "a greeting";
std::array<char, 64> inbox;

void must(bool holds, const char* what) {
  if (!holds) {
    std::perror(what);
    std::exit(1);
  }
}

sockaddr* address_of(const char* text, const char* port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  must(getaddrinfo(text, port, &hints, &found) == 0, text);
  return found->ai_addr;
}

void prepare(rdma_cm_id* id) {
  ibv_qp_init_attr attr{};
  attr.qp_type = IBV_QPT_RC;
  attr.cap = {1, 1, 1, 1, inbox.size()};
  must(rdma_create_qp(id, nullptr, &attr) == 0, "rdma_create_qp");
  inbox = {};
  ibv_mr* region = rdma_reg_msgs(id, inbox.data(), inbox.size());
  must(region != nullptr && rdma_post_recv(id, nullptr, inbox.data(), inbox.size(), region) == 0,
       "rdma_post_recv");
}

void greet(rdma_cm_id* id) {
  ibv_wc done{};
  must(rdma_post_send(id, nullptr, const_cast<char*>(kGreeting.data()), kGreeting.size(), nullptr,
                      IBV_SEND_INLINE | IBV_SEND_SIGNALED) == 0,
       "rdma_post_send");
  must(rdma_get_send_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS, "the send");
  must(rdma_get_recv_comp(id, &done) == 1 && inbox.data() == kGreeting, "the receive");
  std::printf("GREETED by QP %#x\n", id->qp->qp_num);
}

void handle(const rdma_cm_event& event) {
  rdma_cm_id* id = event.id;
  std::printf("%s %d %s/%u\n", rdma_event_str(event.event) + sizeof("RDMA_CM_EVENT"), event.status,
              id->verbs != nullptr ? ibv_get_device_name(id->verbs->device) : "", id->port_num);
  if (event.event == RDMA_CM_EVENT_ADDR_RESOLVED) {
    must(rdma_resolve_route(id, 1000) == 0, "rdma_resolve_route");
  } else if (event.event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
    prepare(id);
    must(rdma_connect(id, nullptr) == 0, "rdma_connect");
  } else if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    prepare(id);
    must(rdma_accept(id, nullptr) == 0, "rdma_accept");
  } else if (event.event == RDMA_CM_EVENT_ESTABLISHED) {
    greet(id);
  } else if (event.event == RDMA_CM_EVENT_DISCONNECTED) {
    rdma_disconnect(id);
  }
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* kPort = "7000";
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  must(argc >= 3 && channel != nullptr && rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0,
       "rdma_create_id");
  if (std::string_view(argv[1]) == "listen") {
    must(rdma_bind_addr(id, address_of(argv[2], kPort)) == 0 && rdma_listen(id, 0) == 0, "listen");
    std::puts("LISTENING");
  } else {
    must(rdma_resolve_addr(id, argc > 3 ? address_of(argv[3], nullptr) : nullptr,
                           address_of(argv[2], kPort), 1000) == 0,
         "rdma_resolve_addr");
  }
  std::array<pollfd, 2> inputs{{{channel->fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
  while (poll(inputs.data(), inputs.size(), -1) > 0) {
    if (char letter = 0; inputs[1].revents != 0) {
      must(read(STDIN_FILENO, &letter, 1) == 1 && rdma_disconnect(id) == 0, "rdma_disconnect");
      std::puts("DISCONNECTING");
    } else {
      rdma_cm_event* event = nullptr;
      must(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
      id = event->id;
      handle(*event);
      rdma_ack_cm_event(event);
    }
  }
}
