# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""rdma_cm between nodes, and on several rails."""

import re
import subprocess
import sys
import time

from tests.support.scene import BUILD, NDV, cases_in, expect, expect_equal, run_cases

RAILS = ("--devices", 2, "--ports", 2)
QUIET_SECONDS = 0.3


def fault(scene, words, status=0):
    return scene.ndv("fault", *words.split(), status=status)


def peer(scene, node, *arguments, options=()):
    return scene.start(NDV, "run", "--node", node, *options, "--", BUILD / "tests/cm-peer",
                       *arguments, stdin=subprocess.PIPE)


def listen(scene, address="0.0.0.0", node="a", options=()):
    server = peer(scene, node, "listen", address, options=options)
    server.wait_for("LISTENING")
    return server


def call(scene, server, *addresses, options=()):
    before = server.output().count("GREETED")
    client = peer(scene, "b", "connect", *(addresses or ["127.0.0.1"]), options=options)
    client.wait_for("GREETED")
    server.wait_until(lambda: server.output().count("GREETED") > before, "a greeting")
    return client


def rails_of(*programs):
    return [re.findall(r"ESTABLISHED 0 (\S+)", program.output())[-1] for program in programs]


def disconnect(program):
    program.process.stdin.write(b"\n")
    program.process.stdin.flush()
    program.wait_for("DISCONNECTING")


def expect_none(word, *programs):
    time.sleep(QUIET_SECONDS)
    for program in programs:
        expect(word not in program.output(), f"no {word}")


def case_an_address_chooses_the_rail(scene):
    for layer in ("ethernet", "ib"):
        options = (*RAILS, "--link-layer", layer)
        server = listen(scene, "::", options=options)
        for addresses, rails in ((["127.0.0.1"], ["ndv0/1", "ndv0/1"]),
                                 (["127.78.1.2"], ["ndv1/2", "ndv1/2"]),
                                 (["127.0.0.1", "127.78.0.2"], ["ndv0/2", "ndv0/2"]),
                                 (["127.78.1.1", "127.78.0.2"], ["ndv0/2", "ndv1/1"]),
                                 (["fe80::24e:45ff:fe56:102%1"], ["ndv1/2", "ndv1/2"])):
            expect_equal(rails_of(call(scene, server, *addresses, options=options), server), rails)
        server.end()


def case_nodes_can_listen_on_one_port_number(scene):
    addresses = [f"fe80::24e:{node}ff:fe56:1%1" for node in (45, 46)]
    servers = [listen(scene, address, node) for address, node in zip(addresses, "ac")]
    for server, address in zip(servers, addresses):
        call(scene, server, address)
    expect("Cannot assign" in peer(scene, "b", "listen", addresses[0]).finish(1), "a refusal")


def case_failover(scene):
    server = listen(scene, options=RAILS)
    for words, rails in (("port-down --node b", ["ndv0/2", "ndv0/2"]),
                         ("port-down --node a --port 2", ["ndv0/2", "ndv0/1"]),
                         ("unplug", ["ndv1/1", "ndv1/1"])):
        fault(scene, words)
        client = call(scene, server, options=RAILS)
        expect_equal(rails_of(client, server), rails)
    server.wait_for("DEVICE_REMOVAL")
    expect("DEVICE_REMOVAL 0 ndv1" not in server.output(), "the other device to stay")
    fault(scene, "port-down --device ndv1 --port 2")
    peer(scene, "b", "connect", "127.78.1.2", options=RAILS).wait_for("ADDR_ERROR -100")
    listing = scene.ndv("run", "--node", "a", *RAILS, "--", "rdma", "resource", "show", "cm_id")
    expect(re.search(r"link ndv1/1 .*state CONNECT", listing), "the connection's port", listing)


def case_remove_reaches_both_ends_of_a_connection(scene):
    """A listener on loopback has no device to lose, and its connection has."""
    server = listen(scene, "127.0.0.1", node="b")
    client = call(scene, server)
    fault(scene, "remove")
    for end in (server, client):
        end.wait_for("DEVICE_REMOVAL 0 ndv0/1")


def case_a_partition_stops_a_request(scene):
    server = listen(scene)
    fault(scene, "partition a b")
    client = peer(scene, "b", "connect", "127.0.0.1")
    client.wait_for("ROUTE_RESOLVED")
    expect_none("CONNECT_REQUEST", server)
    fault(scene, "heal")
    client.wait_for("GREETED")


def case_a_node_beyond_a_partition_rejects_nothing(scene):
    address = "fe80::24e:45ff:fe56:1%1"
    listen(scene, address)
    fault(scene, "crash a")
    fault(scene, "partition a b")
    client = peer(scene, "b", "connect", address)
    client.wait_for("ROUTE_RESOLVED")
    time.sleep(QUIET_SECONDS)
    expect_none("REJECTED", client)
    listen(scene, address)
    fault(scene, "heal")
    client.wait_for("GREETED")


def case_a_partition_hides_a_disconnection_and_a_death(scene):
    server = listen(scene)
    polite, killed = call(scene, server), call(scene, server)
    fault(scene, "partition b a --one-way")
    disconnect(polite)
    killed.end()
    expect_none("DISCONNECTED", server, polite)


def case_a_crash_is_silent(scene):
    server = listen(scene)
    client = call(scene, server)
    fault(scene, "crash b")
    client.finish(-9)
    expect_none("DISCONNECTED", server)
    # Its next life is an ordinary one.
    call(scene, server).end()
    server.wait_for("DISCONNECTED")


def case_messages_take_the_latency(scene):
    server = listen(scene)
    client = call(scene, server)
    fault(scene, "link a b --latency 200ms")
    started = time.monotonic()
    disconnect(client)
    client.wait_for("DISCONNECTED")
    expect(time.monotonic() - started >= 0.4, "a round trip")
    fault(scene, "heal")
    client = call(scene, server)
    fault(scene, "link a b --latency 60s")
    client.end()
    time.sleep(QUIET_SECONDS)
    expect_equal(server.output().count("DISCONNECTED"), 1)
    fault(scene, "heal")
    server.wait_until(lambda: server.output().count("DISCONNECTED") == 2, "the news")


def case_addr_change(scene):
    server = listen(scene)
    expect("no established connection" in fault(scene, "cm-event addr-change", 1), "the reason")
    first, second = call(scene, server), call(scene, server)
    qp = re.search(r"QP (\w+)", second.output())[1]
    fault(scene, f"cm-event RDMA_CM_EVENT_ADDR_CHANGE --qp {qp}")
    second.wait_for("ADDR_CHANGE 0")
    expect_none("ADDR_CHANGE", first, server)
    fault(scene, "cm-event ADDR_CHANGE --node a")
    server.wait_for("ADDR_CHANGE 0")


def case_unreachable(scene):
    server = listen(scene)
    fault(scene, "cm-event unreachable --node c")
    call(scene, server)
    peer(scene, "c", "connect", "127.0.0.1").wait_for("UNREACHABLE -110")
    fault(scene, "cm-event unreachable")
    peer(scene, "b", "connect", "127.0.0.1").wait_for("UNREACHABLE -110")
    call(scene, server)
    expect_equal(server.output().count("CONNECT_REQUEST"), 2)


def case_unanswered_disconnect(scene):
    server = listen(scene)
    for node in "ab":
        client = call(scene, server)
        fault(scene, f"cm-event unanswered-disconnect --node {node} --qp " +
              re.findall(r"QP (\w+)", (server if node == "a" else client).output())[-1])
        disconnect(client)
        expect_none("DISCONNECTED", client)


run_cases(cases_in(globals(), "connections"), sys.argv[1:])
