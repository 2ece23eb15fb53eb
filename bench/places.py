# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Where the two sides of a run are: the words before each command, and how they find each other."""

import contextlib
import functools
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from scripts.lib.namespaces import NETDEV, Namespace, joined_namespaces
from scripts.lib.nodes import PARTNER, Node, Partner
from scripts.lib.pairs import PairError, Side, run_tcp_sides

BUILD = Path(os.environ["NDV_BUILD_DIR"])
NDV_RUN = [str(BUILD / "bin/ndv"), "run"]
TIMEOUT = 120
HERE = Node()

# Holds what the places have set up, until the last run is over.
furniture = contextlib.ExitStack()

# Runs a command as the server and as the client, and returns what the client printed.
Place = Callable[[list[str]], str]


def processors() -> list[int]:
    return sorted(os.sched_getaffinity(0))[:2]


def run_pinned(server: list[str], client: list[str], address: str = "127.0.0.1") -> str:
    """Each side gets a processor, for all its threads."""
    sides = [Side(HERE, ["taskset", "-c", str(processor), *command])
             for processor, command in zip(processors(), (server, client))]
    return run_tcp_sides(sides[0], sides[1], address, TIMEOUT).client


def plain(command: list[str]) -> str:
    return run_pinned(command, command)


def on_one_processor(command: list[str]) -> str:
    side = Side(HERE, ["taskset", "-c", str(processors()[0]), *command])
    return run_tcp_sides(side, side, "127.0.0.1", TIMEOUT).client


def embedded_on_one_processor(command: list[str]) -> str:
    return on_one_processor([*NDV_RUN, "--", *command])


def embedded(command: list[str]) -> str:
    return plain([*NDV_RUN, "--", *command])


def without_cma(command: list[str]) -> str:
    return plain([str(BUILD / "bench/forbid-cma"), *command])


def embedded_without_cma(command: list[str]) -> str:
    return without_cma([*NDV_RUN, "--", *command])


@dataclass(frozen=True)
class OverLink:
    """Between two nodes, whose link has these options of `ndv fault link`."""

    options: str
    ends: tuple[str, str] = ("a", "b")  # of that link; the programs are always on a and b

    @functools.cache
    def fabric(self) -> str:
        path = furniture.enter_context(tempfile.TemporaryDirectory())
        if self.options:
            subprocess.run([NDV_RUN[0], "fault", "link", *self.ends, "--fabric", path,
                            *self.options.split()], capture_output=True, check=True)
        return path

    def __call__(self, command: list[str]) -> str:
        server, client = ([*NDV_RUN, "--fabric", self.fabric(), "--node", node, "--", *command]
                          for node in "ab")
        return run_pinned(server, client)


@functools.cache
def veth_pair() -> tuple[Namespace, Namespace]:
    if os.geteuid() != 0:
        raise PairError("the veth row needs root; try: unshare --map-root-user scripts/bench")
    return furniture.enter_context(joined_namespaces(mtu=9000))


def across_veth(command: list[str]) -> str:
    server, client = veth_pair()
    return run_pinned([*server.launcher, *command], [*client.launcher, *command], server.ipv4)


def embedded_across_veth(command: list[str]) -> str:
    with tempfile.TemporaryDirectory() as fabric:
        return across_veth([*NDV_RUN, "--fabric", fabric, "--netdev", NETDEV, "--",
                            *command, "-x", "1"])


@functools.cache
def partner() -> Partner:
    return furniture.enter_context(contextlib.closing(Partner()))


loaded_driver: dict[Node, str] = {}


def load_driver(node: Node, driver: str) -> None:
    """One at a time, so that a program finds only the device under test."""
    loaded = loaded_driver.setdefault(node, "ndv")
    if loaded != driver:
        node.run("/run/guest/device", "down", loaded)
        node.run("/run/guest/device", "up", driver)
        loaded_driver[node] = driver


def kernel_on_one_processor(command: list[str]) -> str:
    load_driver(HERE, "ndv")
    return on_one_processor(command)


@dataclass(frozen=True)
class InGuest:
    driver: str

    def __call__(self, command: list[str]) -> str:
        load_driver(HERE, self.driver)
        return plain([*command, "-x", "1"])


@functools.cache
def guest_veth_pair() -> tuple[Namespace, Namespace]:
    HERE.run("modprobe", "veth")
    return furniture.enter_context(joined_namespaces())


@dataclass(frozen=True)
class AcrossVethInGuest:
    driver: str

    def __call__(self, command: list[str]) -> str:
        load_driver(HERE, self.driver)
        kind = {"ndv": "ndverbs"}.get(self.driver, self.driver)
        sides = []
        with contextlib.ExitStack() as links:
            for name, space in zip(("server", "client"), guest_veth_pair()):
                space.run("rdma", "link", "add", name, "type", kind, "netdev", NETDEV)
                links.callback(space.run, "rdma", "link", "delete", name)
                sides.append([*space.launcher, *command, "-d", name, "-x", "1"])
            output = run_pinned(sides[0], sides[1], guest_veth_pair()[0].ipv4)
        return output


@dataclass(frozen=True)
class BetweenGuests:
    driver: str

    def __call__(self, command: list[str]) -> str:
        for node in (HERE, partner()):
            load_driver(node, self.driver)
        command = ["taskset", "-c", "1", *command, "-x", "1"]
        server, client = Side(partner(), command), Side(HERE, command)
        return run_tcp_sides(server, client, PARTNER[0], TIMEOUT).client
