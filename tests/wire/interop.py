# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs stock programs between pairs of devices. scripts/interop gives each scene its machines."""

import argparse
import contextlib
import itertools
import os
import sys
import tempfile
from pathlib import Path

from scripts.lib.namespaces import (NETDEV, become_root, join_again, joined_namespaces,
                                    routed_namespaces)
from scripts.lib.nodes import Node, Partner
from tests.wire import deaths, troubles
from tests.wire.endpoints import Embedded, Endpoint, Rxe
from tests.wire.programs import (CONNECTION_MANAGER, ITERATIONS, TRANSPORTS, Tally, expect,
                                 fi_pingpong, newer_operations)

HERE = Node()
# With --quick these take turns, so that each role and IP version still occurs.
QUICK = ("ibv_rc_pingpong", "ibv_ud_pingpong", "rping", "ib_read_bw")


def on_the_wire(case, server, client, version):
    ends = (server, client)
    before = [end.counters() for end in ends]
    case(server, client, version)
    after = [end.counters() for end in ends]
    expect(after[0]["received_packets"] - before[0]["received_packets"] >= ITERATIONS // 2,
           f"packets at the server, not {before[0]} and then {after[0]}")
    for name in ("crc_errors", "malformed_packets"):
        expect([each.get(name) for each in before] == [each.get(name) for each in after],
               f"no {name}")


class Scenes:
    def __init__(self, options, folder):
        self.tally = Tally(options.k)
        self.quick = options.quick
        self.only_newer = options.newer
        self.fabrics = (Path(tempfile.mkdtemp(dir=folder)) for _ in itertools.count())

    def embedded_at(self, addresses, netdev="", namespace=()):
        return Embedded("embedded", HERE, "ndv0", addresses, list(namespace),
                        fabric=next(self.fabrics), netdev=netdev)

    def embedded_in(self, space):
        return self.embedded_at({4: space.ipv4, 6: space.ipv6}, NETDEV, space.launcher)

    @staticmethod
    def kernel_in(space, name):
        space.run("rdma", "link", "add", name, "type", "ndverbs", "netdev", NETDEV)
        return Endpoint("kernel", HERE, name, {4: space.ipv4, 6: space.ipv6}, space.launcher)

    def run_pair(self, one, other):
        roles = [(one, other), (other, one)] if one.kind != other.kind else [(one, other)]
        variants = [(*ends, version) for ends in roles for version in (4, 6)]
        runs = (zip(QUICK, itertools.cycle(variants)) if self.quick
                else itertools.product(TRANSPORTS, variants))
        for name, (server, client, version) in runs:
            self.tally.run(f"{server.kind} serves {client.kind}, IPv{version}: {name}", on_the_wire,
                           TRANSPORTS[name], server, client, version)

    def run_cm_programs(self, server, client, place):
        for name, case in CONNECTION_MANAGER.items():
            self.tally.run(f"{server.kind} serves {client.kind}, {place}: {name}", case, server,
                           client, 4)

    def check_headers(self, server, client):
        """In a guest, whose kernel is known to have the filters."""
        for version in (4, 6):
            self.tally.run(f"{client.kind}, IPv{version}: headers_follow_the_path",
                           troubles.headers_follow_the_path, server, client, NETDEV, version)

    def embedded(self):
        """Needs no guest."""
        with joined_namespaces() as spaces:
            local = self.embedded_at({4: spaces[0].ipv4}, namespace=spaces[0].launcher)
            self.run_cm_programs(local, local, "one machine")
            self.tally.run("embedded: debug_reports_only_faults",
                           troubles.debug_reports_only_faults, local)
            one, other = map(self.embedded_in, spaces)
            self.run_pair(one, other)
            if not self.quick:
                self.run_cm_programs(one, other, "on the wire")
            for trouble in (troubles.garbage_is_counted, troubles.silence_exceeds_retries,
                            troubles.gid_listener_is_not_reached, troubles.query_reports_the_route,
                            troubles.processes_share_the_port):
                self.tally.run(f"embedded: {trouble.__name__}", trouble, one, other)
            for neighbour, comes_first in (("a neighbour", True), ("the next process", False)):
                self.tally.run(f"embedded: death_is_reported by {neighbour}",
                               deaths.death_is_reported, one, other, comes_first)
            self.tally.run("embedded: port_follows_netdev", troubles.port_follows_netdev, one,
                           NETDEV)
        self.across_a_router()

    def across_a_router(self):
        """ibv_rc_pingpong and ibv_ud_pingpong ask for a hop limit of 1."""
        with routed_namespaces() as spaces:
            one, other = map(self.embedded_in, spaces)
            for name, version in itertools.product(("ibv_rc_pingpong", "ibv_ud_pingpong"), (4, 6)):
                self.tally.run(f"embedded, across a router, IPv{version}: {name}", on_the_wire,
                               TRANSPORTS[name], one, other, version)
            # RxM sends a short message at once, and has the peer read a long one.
            for endpoint, size in (("msg", 4096), ("rdm", 64), ("rdm", 2**18)):
                self.tally.run(f"embedded, across a router: fi_pingpong {endpoint} of {size}",
                               on_the_wire, fi_pingpong(endpoint, size), one, other, 4)
            self.tally.run("embedded, across a router: path_without_route_is_refused",
                           troubles.path_without_route_is_refused, one, other)

    def kernel(self):
        """Needs a guest with the module."""
        local = Endpoint("kernel", HERE, "ndv0", {4: "192.0.2.1"})
        self.run_cm_programs(local, local, "one machine")
        with joined_namespaces() as spaces:
            one, embedded = self.kernel_in(spaces[0], "left"), self.embedded_in(spaces[1])
            self.run_pair(one, embedded)
            self.check_headers(one, embedded)
            for server, client, version in ((one, embedded, 4), (embedded, one, 6)):
                self.tally.run(f"{server.kind} serves {client.kind}: marks_are_answered",
                               troubles.marks_are_answered, server, client, NETDEV, version)
            if not self.quick:
                self.run_cm_programs(one, embedded, "on the wire")
                self.run_cm_programs(embedded, one, "on the wire")
            other = self.kernel_in(spaces[1], "right")
            self.run_pair(one, other)
            self.check_headers(one, other)
            for trouble in (troubles.garbage_is_counted, troubles.long_datagram_spares_qp1,
                            troubles.query_reports_the_route, troubles.silence_exceeds_retries):
                self.tally.run(f"kernel: {trouble.__name__}", trouble, one, other)
            join_again(*spaces)
            self.tally.run("kernel: other_netdevs_are_ignored", troubles.other_netdevs_are_ignored,
                           one, other)
            self.tally.run("kernel: port_follows_netdev", troubles.port_follows_netdev, one, NETDEV)

    def against_rxe(self, one, rxe):
        if self.only_newer:
            for server, client in ((rxe, one), (one, rxe)):
                self.tally.run(f"{server.kind} serves {client.kind}: newer operations", on_the_wire,
                               newer_operations, server, client, 4)
            return
        self.run_pair(one, rxe)
        for server, client in [(rxe, one)] if self.quick else [(rxe, one), (one, rxe)]:
            self.tally.run(f"{server.kind} serves {client.kind}: 1% loss",
                           troubles.checked_data_survives_loss, server, client, "eth0")

    def rxe(self):
        """Needs a guest with the module, and a partner with rxe."""
        here, there = ({4: f"192.0.2.{n}", 6: f"2001:db8::{n}"} for n in (1, 2))
        with contextlib.closing(Partner()) as partner:
            for node, addresses in ((HERE, here), (partner, there)):
                node.run("ip", "address", "add", f"{addresses[6]}/64", "dev", "eth0", "nodad")
            # A machine that has the provider installed loads it for other devices too.
            rxe = Rxe("rxe", partner, "rxe0", there,
                      ["env", f"RDMAV_DRIVERS={os.environ['RDMAV_DRIVERS']}"])
            self.against_rxe(Endpoint("kernel", HERE, "ndv0", here), rxe)
            HERE.run("rdma", "link", "delete", "ndv0")
            self.against_rxe(self.embedded_at(here, "eth0"), rxe)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="+", choices=["embedded", "kernel", "rxe"])
    parser.add_argument("--quick", action="store_true", help="only a representative part")
    parser.add_argument("--newer", action="store_true", help="against rxe, only newer operations")
    parser.add_argument("-k", metavar="TEXT", default="", help="only the cases that hold TEXT")
    options = parser.parse_args()
    become_root()
    with tempfile.TemporaryDirectory(prefix="ndv-") as folder:
        scenes = Scenes(options, folder)
        for scene in options.scenes:
            getattr(scenes, scene)()
        return scenes.tally.finish()


if __name__ == "__main__":
    sys.exit(main())
