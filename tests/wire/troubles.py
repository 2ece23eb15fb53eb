# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Loss, silence, garbage and stopped neighbours on the wire."""

import contextlib
import dataclasses
import json
import signal
import struct
import sys
import time
from ipaddress import IPv6Address

from scripts.lib.namespaces import NETDEV, SIDE_NETDEV
from scripts.lib.pairs import PairError, free_port, is_listening
from tests.wire.programs import (ITERATIONS, TIMEOUT, TRANSPORTS, expect, perftest, rping,
                                 run_with_cm)

ROCE = "match ip dport 4791 0xffff"
ECN_CAPABLE = 2
# The opcode of a datagram, and the attribute of the management datagram in it.
DISCONNECTION_REQUEST = "match u8 0x64 0xff at 28 match u16 0x0015 0xffff at 64"


def eventually(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        expect(time.monotonic() < deadline, what)
        time.sleep(0.02)


@contextlib.contextmanager
def sorting(end, netdev):
    """Yields a function that runs tc, on a netdev whose fourth band gets only what is filtered."""
    def tc(words):
        return end.node.run(*end.namespace, "tc", *words.split())

    tc(f"qdisc add dev {netdev} root handle 1: prio bands 4")
    try:
        yield tc
    finally:
        tc(f"qdisc del dev {netdev} root")


@contextlib.contextmanager
def losing(end, netdev, percent):
    """Only RoCE packets, so that the test can still reach its partner.

    A disconnection request is spared. rping's client sends one and exits, so on any device nobody
    would repeat it, and its server would wait for ever.
    """
    with sorting(end, netdev) as tc:
        tc(f"qdisc add dev {netdev} parent 1:4 netem loss {percent}%")
        for priority, match, band in ((1, f"{ROCE} {DISCONNECTION_REQUEST}", 1), (2, ROCE, 4)):
            tc(f"filter add dev {netdev} parent 1: protocol ip prio {priority} u32 {match} "
               f"flowid 1:{band}")
        yield


def headers_follow_the_path(server, client, netdev, version):
    """perftest asks for 255 hops. Linux puts the route's limit in their place, for any device."""
    traffic_class, hops = 0x28, 64
    sent = traffic_class | ECN_CAPABLE
    match = {4: f"ip u32 match ip tos {sent:#x} 0xff match u8 {hops:#x} 0xff at 8",
             6: f"ipv6 u32 match ip6 priority {sent:#x} 0xff match u8 {hops:#x} 0xff at 7"}
    with sorting(client, netdev) as tc:
        tc(f"qdisc add dev {netdev} parent 1:4 pfifo")
        tc(f"filter add dev {netdev} parent 1: protocol {match[version]} flowid 1:4")
        perftest("ib_write_lat", f"--tclass={traffic_class}")(server, client, version)
        band, = json.loads(tc(f"-s -j qdisc show dev {netdev} parent 1:4"))
    expect(band["packets"] >= ITERATIONS, f"every write in {band}")


def query_reports_the_route(server, client):
    """Linux has put the route's hop limit in the path before any driver sees it."""
    script = """if True:
        import ipaddress, sys
        from pyverbs import addr, cq, device, pd, qp
        from tests.support.verbs_enums import enums
        context = device.Context(name=sys.argv[1])
        queue = cq.CQ(context, 1)
        pair = qp.QP(pd.PD(context), qp.QPInitAttr(enums.IBV_QPT_RC, scq=queue, rcq=queue))
        gid = addr.GID(ipaddress.IPv6Address(sys.argv[3]).packed.hex(":", 2))
        route = addr.GlobalRoute(gid, sgid_index=int(sys.argv[2]), hop_limit=1)
        attributes = qp.QPAttr()
        attributes.ah_attr = addr.AHAttr(is_global=1, gr=route)
        pair.to_rtr(attributes)
        print(pair.query(enums.IBV_QP_AV)[0].ah_attr.hop_limit)"""
    for version, prefix, hops in ((4, "::ffff:", "7"), (6, "", "9")):
        route = [server.addresses[version], "dev", NETDEV, "hoplimit", hops]
        client.node.run(*client.namespace, "ip", "route", "add", *route)
        try:
            shown = client.node.run(*client.launcher, sys.executable, "-c", script, client.device,
                                    client.gid_index(version), prefix + server.addresses[version])
        finally:
            client.node.run(*client.namespace, "ip", "route", "delete", *route)
        expect(shown.split() == [hops], f"{hops} hops over IPv{version}, not {shown}")


def marks_are_answered(server, client, netdev, version):
    """netem marks the packets that it would lose, if they say that they are ECN-capable."""
    match = {4: f"ip u32 {ROCE}", 6: "ipv6 u32 match ip6 dport 4791 0xffff"}
    counted = ((server, "marked_packets"), (server, "sent_cnps"), (client, "received_cnps"))
    before = [end.counters()[name] for end, name in counted]
    with sorting(client, netdev) as tc:
        tc(f"qdisc add dev {netdev} parent 1:4 netem loss 100% ecn")
        tc(f"filter add dev {netdev} parent 1: protocol {match[version]} flowid 1:4")
        perftest("ib_write_bw", "-s", 4096)(server, client, version)
    for (end, name), earlier in zip(counted, before):
        expect(end.counters()[name] > earlier, f"more {name} at the {end.kind} device")


def path_without_route_is_refused(server, client):
    """A side that cannot reach RTR gives up, and takes the other with it."""
    server.node.run(*server.namespace, "ip", "-6", "route", "delete", "default")
    try:
        TRANSPORTS["ibv_rc_pingpong"](server, client, 6)
    except PairError as error:
        expect("Failed to modify QP to RTR" in str(error), f"a refusal in:\n{error}")
    else:
        expect(False, "a refusal")


def checked_data_survives_loss(server, client, netdev):
    with losing(server, netdev, 1), losing(client, netdev, 1):
        rping(size=30000, count=15)(server, client, 4)
        shown = client.node.run("tc", "-s", "qdisc", "show", "dev", netdev)
        shown += server.node.run("tc", "-s", "qdisc", "show", "dev", netdev)
    expect(shown.count("(dropped 0,") < shown.count("(dropped "), f"some loss in:\n{shown}")


@contextlib.contextmanager
def endless_writes(server, client, *options):
    """Yields the two process ids, once data flows."""
    port = free_port()
    pids = []
    before = server.counters()["received_packets"]
    with contextlib.ExitStack() as stack:
        for end, address in ((server, []), (client, [server.addresses[4]])):
            pids.append(end.node.start(end.side(
                "ib_write_bw", "-d", end.device, "-x", end.gid_index(4), "-F", "-t", 2, "-s", 64,
                "-n", 10**7, "-N", "-p", port, *options, *address).command))
            stack.callback(end.node.finish, pids[-1])
            eventually(lambda: address or is_listening(end.node, pids[0], port), "a server")
        eventually(lambda: server.counters()["received_packets"] > before + 10, "traffic")
        yield pids


def silence_exceeds_retries(server, client):
    """perftest retries 7 times. Each try may take from one to four timeouts of 4.096 us * 2^15."""
    shortest = 8 * 4.096e-6 * 2**15
    with endless_writes(server, client, "-u", 15) as (server_pid, client_pid):
        start = time.monotonic()
        server.node.signal(server_pid, signal.SIGKILL)
        status = client.node.status(client_pid, TIMEOUT)
        waited = time.monotonic() - start
        output = client.node.read_output(client_pid)
    expect(status not in (None, 0) and "Failed status 12" in output, f"RETRY_EXC_ERR in:\n{output}")
    # The upper bound is exact in tests/engine, on a virtual clock.
    expect(waited >= shortest, f"at least {shortest:.2f} s, not {waited:.2f}")


def debug_reports_only_faults(end):
    """The libraries probe for commands and for GIDs, and that is no fault of the program."""
    end = dataclasses.replace(end, namespace=[*end.namespace, "env", "NDV_DEBUG=1"])
    address = end.addresses[4]
    pair = run_with_cm(end, end, ["rdma_server", "-s", address], ["rdma_client", "-s", address])
    healthy = pair.server + pair.client + end.node.run(*end.launcher, "ibv_devinfo", "-v")
    expect("ndverbs[" not in healthy, f"no report in:\n{healthy}")
    faulty = end.node.run(*end.launcher, "sh", "-c", "! ibv_rc_pingpong -i 9")
    expect("ibv_modify_qp: port_num 9 " in faulty, f"a report in:\n{faulty}")


def garbage_is_counted(server, client):
    script = """if True:
        import socket, sys
        with socket.socket(type=socket.SOCK_DGRAM) as wire:
            for packet in (b"x", bytes(15), bytes(5000)[:1401], bytes(64), b"\\4" * 32):
                wire.sendto(packet, (sys.argv[1], 4791))"""
    pid = server.node.start(server.side("ibv_asyncwatch", "-d", server.device).command)
    try:
        eventually(lambda: ":12B7 " in server.node.read(f"/proc/{pid}/net/udp6"), "port 4791")
        before = server.counters()
        client.node.run(*client.namespace, sys.executable, "-c", script, server.addresses[4])

        def grown(name):
            return server.counters()[name] - before[name]

        eventually(lambda: (grown("malformed_packets"), grown("crc_errors")) == (3, 2), "counts")
    finally:
        server.node.finish(pid)


def other_netdevs_are_ignored(server, client):
    """A malformed packet comes by a second netdev, and then one with a wrong CRC by the port's."""
    script = """if True:
        import socket, sys
        with socket.socket(type=socket.SOCK_DGRAM) as wire:
            wire.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, sys.argv[2].encode())
            wire.sendto(bytes(int(sys.argv[3])), (sys.argv[1], 4791))"""

    def datagrams():
        return server.node.run(*server.namespace, "grep", "^Udp:", "/proc/net/snmp")

    before = server.counters()
    for netdev, size in ((SIDE_NETDEV, 1), (NETDEV, 64)):
        earlier = datagrams()
        client.node.run(*client.namespace, sys.executable, "-c", script, server.addresses[4],
                        netdev, str(size))
        eventually(lambda: datagrams() != earlier, f"a datagram by {netdev}")
    eventually(lambda: server.counters()["crc_errors"] > before["crc_errors"], "a count")
    expect(server.counters()["malformed_packets"] == before["malformed_packets"],
           f"nothing by {SIDE_NETDEV}")


def send_to_qp1(server, client, payload, answered=False):
    """With QP1's Q_Key. Returns the management datagram that answers it, if one is to."""
    script = """if True:
        import socket, struct, sys, zlib
        with socket.socket(type=socket.SOCK_DGRAM) as wire:
            wire.setsockopt(socket.IPPROTO_IP, 10, 2)  # IP_MTU_DISCOVER: no fragments, and id 0
            port = int(sys.argv[3])
            wire.bind((sys.argv[1], port))
            packet = struct.pack("!BBHIIII", 0x64, 0, 0xffff, 1, 0, 0x80010000, 1)
            packet += bytes.fromhex(sys.argv[4])
            size = 8 + len(packet) + 4
            ip = struct.pack("!BBHHHBBH4s4s", 0x45, 0xff, 20 + size, 0, 0x4000, 0xff, 17, 0xffff,
                             *map(socket.inet_aton, sys.argv[1:3]))
            udp = struct.pack("!4H", port, 4791, size, 0xffff)
            crc = zlib.crc32(b"\\xff" * 8 + ip + udp + packet[:4] + b"\\xff" + packet[5:])
            wire.sendto(packet + struct.pack("<I", crc), (sys.argv[2], 4791))
            if port == 4791:
                wire.settimeout(float(sys.argv[5]))
                print(wire.recv(1024)[20:-4].hex())"""
    return bytes.fromhex(client.node.run(
        *client.namespace, sys.executable, "-c", script, client.addresses[4], server.addresses[4],
        "4791" if answered else "50000", payload.hex(), str(TIMEOUT)))


def gid_listener_is_not_reached(server, client):
    """A REQ that names no version of IP is rejected, since AF_IB stays within a fabric."""
    port, req, rej, no_such_service = 7471, 0x10, 0x12, 8
    gids = [IPv6Address(f"::ffff:{end.addresses[4]}").packed for end in (client, server)]
    # The communication id, the service id, the P_Key, the MTU and the path's GIDs.
    body = struct.pack("!I4xQ32xHB5x16s16s", 1, 0x106 << 16 | port, 0xffff, 0x10, *gids)
    mad = (struct.pack("!I4xQH6x", 0x01070203, 1, req) + body).ljust(256, b"\0")
    pid = server.node.start(server.side("ucmatose", "-f", "gid", "-b", "::", "-p", port).command)
    try:
        eventually(server.has_listener, "a listener")
        answer = struct.unpack_from("!16xH16xH", send_to_qp1(server, client, mad, answered=True))
    finally:
        server.node.finish(pid)
    expect(answer == (rej, no_such_service), f"a rejection, not {answer}")


def long_datagram_spares_qp1(server, client):
    """It has more than a management datagram's 256 bytes, and is dropped."""
    before = server.counter_file("dropped_frames")
    send_to_qp1(server, client, bytes(300))
    eventually(lambda: server.counter_file("dropped_frames") > before, "a count")
    rping()(server, client, 4)


def processes_share_the_port(server, client):
    """Others work while the port's first holders are stopped, and again once some are dead."""
    with contextlib.ExitStack() as stack:
        idle = []
        for _ in range(4):
            idle.append(server.node.start(server.side("ibv_asyncwatch").command))
            stack.callback(server.node.finish, idle[-1])
            eventually(lambda: server.node.read(f"/proc/{idle[0]}/net/udp6").count(":12B7 ")
                       == len(idle), "another holder of the port")
        with endless_writes(server, client) as (_, writer):
            for pid in idle:
                server.node.signal(pid, signal.SIGSTOP)
            for victim in (None, *idle[:2]):
                if victim:
                    server.node.signal(victim, signal.SIGKILL)
                for name in ("ibv_rc_pingpong", "ibv_ud_pingpong", "rping"):
                    TRANSPORTS[name](server, client, 4)
            expect(client.node.status(writer) is None, "the writes to go on")


def port_follows_netdev(end, netdev):
    def ip(words):
        end.node.run(*end.namespace, "ip", *words.split())

    pid = end.node.start(end.side("stdbuf", "-oL", "ibv_asyncwatch", "-d", end.device).command)
    try:
        eventually(lambda: "async event FD" in end.node.read_output(pid), "a watcher")
        for change, event in ((f"address add 203.0.113.1/24 dev {netdev}", "GID_CHANGE"),
                              (f"link set {netdev} down", "PORT_ERR"),
                              (f"link set {netdev} mtu 9000 up", "PORT_ACTIVE")):
            ip(change)
            eventually(lambda: f"IBV_EVENT_{event}" in end.node.read_output(pid), event)
        shown = end.node.run(*end.launcher, "ibv_devinfo", "-v", "-d", end.device)
        expect("active_mtu:\t\t4096" in shown and "203.0.113.1" in shown, f"the news in:\n{shown}")
    finally:
        end.node.finish(pid)
