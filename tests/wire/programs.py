# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Stock programs between two endpoints, and what they must print."""

import os
import re
import time
from subprocess import SubprocessError

from scripts.lib.pairs import (PairError, free_port, is_listening, perftest_rows, run_sides,
                               run_tcp_sides)

TIMEOUT = 120
ITERATIONS = 20


class Mismatch(Exception):
    pass


def expect(condition, what):
    if not condition:
        raise Mismatch(f"expected {what}")


def pingpong(program, *options):
    def case(server, client, version):
        sides = [end.side(program, "-d", end.device, "-g", end.gid_index(version), "-c",
                          "-n", ITERATIONS, *options) for end in (server, client)]
        outputs = run_tcp_sides(*sides, server.addresses[4], TIMEOUT)
        for output in (outputs.server, outputs.client):
            expect(f"\n{ITERATIONS} iters in " in output and "invalid data" not in output,
                   f"every iteration, intact, in:\n{output}")
    return case


def check_perftest(output):
    expect([row[1] for row in perftest_rows(output)] == [ITERATIONS], f"one row in:\n{output}")


def perftest(program, *options):
    def case(server, client, version):
        # Both ends must allow the same number of outstanding reads.
        reads = ["-o", 4] if "read" in program or "atomic" in program else []
        sides = [end.side(program, "-d", end.device, "-x", end.gid_index(version), "-F",
                          "-n", ITERATIONS, *reads, *options) for end in (server, client)]
        check_perftest(run_tcp_sides(*sides, server.addresses[4], TIMEOUT).client)
    return case


def fi_pingpong(endpoint, size):
    """docs/applications.md says why RxM is told to look for disconnections seldom."""
    def case(server, client, version):
        port = free_port()
        sides = [end.side("env", "FI_OFI_RXM_CM_PROGRESS_INTERVAL=1000000", "fi_pingpong", "-p",
                          "verbs", "-e", endpoint, "-d", end.device, "-c", "-S", size,
                          "-I", ITERATIONS, *role)
                 for end, role in ((server, ["-B", port]),
                                   (client, ["-P", port, server.addresses[version]]))]
        outputs = run_sides(*sides, lambda pid: is_listening(server.node, pid, port), TIMEOUT)
        for output in (outputs.server, outputs.client):
            expect(re.search(rf"\s{ITERATIONS}\s+={ITERATIONS}\s", output),
                   f"every answer in:\n{output}")
    return case


def newer_operations(server, client, version):
    """Flush, atomic write and on-demand paging, on the libraries of Debian sid."""
    libraries = f"{os.environ['NDV_NEWEST_RDMA_CORE']}/usr/lib/x86_64-linux-gnu"
    sides = [end.side(f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries,
                      f"{os.environ['NDV_BUILD_DIR']}/tests/newer-operations")
             for end in (server, client)]
    outputs = run_tcp_sides(*sides, server.addresses[4], TIMEOUT)
    expect(" rounds" in outputs.server and " rounds" in outputs.client, f"all rounds in {outputs}")


def run_with_cm(server, client, server_command, client_command):
    return run_sides(server.side(*server_command), client.side(*client_command),
                     lambda _: server.has_listener(), TIMEOUT)


def rping(size=5000, count=ITERATIONS):
    def case(server, client, version):
        options = ["-a", server.addresses[version], "-V", "-v", "-C", count, "-S", size]
        output = run_with_cm(server, client, ["rping", "-s", *options],
                             ["rping", "-c", *options]).client
        expect(output.count("ping data: rdma-ping-") == count, f"{count} pings")
    return case


def cm_example(program, client_option, success, *options):
    def case(server, client, version):
        address = server.addresses[version]
        outputs = run_with_cm(server, client, [program, "-b", address, *options],
                              [program, client_option, address, *options])
        expect(success in outputs.client, f"'{success}' in:\n{outputs.client}")
    return case


def server_and_client(server, client, version):
    address = server.addresses[version]
    outputs = run_with_cm(server, client, ["rdma_server", "-s", address],
                          ["rdma_client", "-s", address])
    expect("end 0" in outputs.server and "end 0" in outputs.client, f"status 0 in {outputs}")


def write_bw_with_cm(server, client, version):
    command = ["ib_write_bw", "-R", "-F", "-n", ITERATIONS]
    check_perftest(run_with_cm(server, client, [*command, "-d", server.device],
                               [*command, "-d", client.device, server.addresses[version]]).client)


def mckey(server, client, version):
    """The sender waits three seconds by itself, for receivers to join."""
    command = ["mckey", "-m", "239.255.0.7", "-C", ITERATIONS, "-b"]
    outputs = run_sides(server.side(*command, server.addresses[version]),
                        client.side(*command, client.addresses[version], "-s"), bool, TIMEOUT)
    expect("data transfers complete" in outputs.server, f"the data in:\n{outputs.server}")


TRANSPORTS = {
    "ibv_rc_pingpong": pingpong("ibv_rc_pingpong", "-s", 9000),
    "ibv_uc_pingpong": pingpong("ibv_uc_pingpong"),
    "ibv_ud_pingpong": pingpong("ibv_ud_pingpong", "-s", 1000),
    "rping": rping(),
    "ib_write_bw": perftest("ib_write_bw"),
    "ib_read_bw": perftest("ib_read_bw", "-s", 100000),
    "ib_atomic_bw": perftest("ib_atomic_bw"),
    "ib_write_lat": perftest("ib_write_lat"),
    "ib_read_lat": perftest("ib_read_lat"),
    "ib_atomic_lat": perftest("ib_atomic_lat", "-A", "CMP_AND_SWAP"),
}
CONNECTION_MANAGER = {
    "rping": rping(),
    "ucmatose": cm_example("ucmatose", "-s", "data transfers complete", "-c", 3),
    "udaddy": cm_example("udaddy", "-s", "data transfers complete"),
    "mckey": mckey,
    "rdma_server": server_and_client,
    "rstream": cm_example("rstream", "-s", "custom", "-T", "v", "-S", 4096, "-C", 10, "-I", 2),
    "ib_write_bw -R": write_bw_with_cm,
}


class Tally:
    def __init__(self, wanted):
        self.wanted = wanted
        self.results = []

    def run(self, name, case, *arguments):
        if self.wanted not in name:
            return
        start = time.monotonic()
        try:
            case(*arguments)
        except (Mismatch, PairError, SubprocessError) as error:
            print(f"FAILED  {name}: {error}", flush=True)
            self.results.append(False)
        else:
            print(f"ok      {name} ({time.monotonic() - start:.1f} s)", flush=True)
            self.results.append(True)

    def finish(self):
        print(f"{self.results.count(True)} passed, {self.results.count(False)} failed")
        return 0 if self.results and all(self.results) else 1
