// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Servers that fork after librdmacm has opened the device.
#include <rdma/rdma_verbs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <optional>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

constexpr unsigned kChildSeconds = 60;

// A number that travels over a connection, in a region of librdmacm's own PD.
class Parcel {
 public:
  explicit Parcel(const CmId& id)
      : id_(id), region_(rdma_reg_msgs(id, &number, sizeof(number)), rdma_dereg_mr) {
    must(region_ ? 0 : errno);
    must(error_of(rdma_post_recv(id_, nullptr, &number, sizeof(number), region_.get())));
  }

  void send() {
    must(error_of(rdma_post_send(id_, nullptr, &number, sizeof(number), region_.get(), 0)));
    complete(rdma_get_send_comp);
  }
  void receive() { complete(rdma_get_recv_comp); }

  int number = 0;

 private:
  void complete(int (*get)(rdma_cm_id*, ibv_wc*)) {
    ibv_wc completion{};
    must(get(id_, &completion) == 1 && completion.status == IBV_WC_SUCCESS ? 0 : EPROTO);
  }

  rdma_cm_id* id_;
  std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> region_;
};

template <class Body>
pid_t fork_to(Body body) {
  const pid_t child = ::fork();
  must(child < 0 ? errno : 0);
  if (child == 0) {
    ::alarm(kChildSeconds);
    try {
      ::_exit(body());
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in the child: %s\n", error.what());
      ::_exit(1);
    }
  }
  return child;
}

int status_of(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

// Writes its port to `reports`, and then the number that a client sends it.
int serve_one_client(int reports) {
  const auto report = [&](int value) {
    must(::write(reports, &value, sizeof(value)) < 0 ? errno : 0);
  };
  const CmId listener;
  listener.listen();
  report(listener.port());
  const CmId server(listener.events.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
  server.create_qp();
  Parcel parcel(server);
  must(server.accept());
  server.events.expect(RDMA_CM_EVENT_ESTABLISHED);
  parcel.receive();
  report(parcel.number);
  server.events.expect(RDMA_CM_EVENT_DISCONNECTED);
  return 0;
}

// Returns the server's report. Linux may handle a disconnection ahead of the end of the handshake,
// so that has to wait for it.
template <class NextReport>
int send_number(std::uint16_t port, int number, NextReport next_report) {
  const CmId client;
  client.find_route(local(port));
  client.create_qp();
  Parcel parcel(client);
  must(client.connect());
  client.events.expect(RDMA_CM_EVENT_ESTABLISHED);
  parcel.number = number;
  parcel.send();
  const int report = next_report();
  must(error_of(rdma_disconnect(client)));
  return report;
}

}  // namespace

TEST_CASE("workers serve clients with the context that their parent has opened", "[fork]") {
  const bool parent_has_pd = GENERATE(false, true);
  const bool as_daemons = GENERATE(false, true);
  CAPTURE(parent_has_pd, as_daemons);
  rdma_free_devices(rdma_get_devices(nullptr));
  std::optional<Rendezvous> holding_pd;
  if (parent_has_pd) {
    holding_pd.emplace();
  }
  std::array<int, 2> reports{};
  REQUIRE(::pipe(reports.data()) == 0);
  std::array<pid_t, 2> workers{};
  for (pid_t& worker : workers) {
    worker = fork_to([&] {
      must(as_daemons ? error_of(::daemon(1, 1)) : 0);
      ::alarm(kChildSeconds);
      return serve_one_client(reports[1]);
    });
  }
  ::close(reports[1]);
  const auto next_report = [&] {
    int value = 0;
    return ::read(reports[0], &value, sizeof(value)) > 0 ? value : -1;
  };
  for (const int port : {next_report(), next_report()}) {
    CHECK(send_number(port, 2 * port, next_report) == 2 * port);
  }
  // The pipe ends when the daemons have.
  CHECK(next_report() == -1);
  ::close(reports[0]);
  for (const pid_t worker : workers) {
    CHECK(status_of(worker) == 0);
  }
}

TEST_CASE("a child cannot use its parent's ids", "[fork]") {
  const Rendezvous parent;
  CHECK(status_of(fork_to([&] {
          return parent.client.connect() != 0 && rdma_destroy_id(parent.listener) != 0 ? 0 : 1;
        })) == 0);
  parent.establish(CmId(parent.request()));
}

}  // namespace ndv::test
