# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Two network namespaces with a veth pair or a router between them."""

import contextlib
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

NETDEV = "wire0"
SIDE_NETDEV = "side0"


@dataclass(frozen=True)
class Namespace:
    pid: int
    ipv4: str
    ipv6: str

    @property
    def launcher(self) -> list[str]:
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", f"--wd={os.getcwd()}"]

    def run(self, *command: str) -> None:
        subprocess.run([*self.launcher, *command], check=True)


def become_root() -> None:
    """Starts this program again in a user namespace, if it needs one to make others."""
    if os.geteuid() != 0:
        os.execvp("unshare", ["unshare", "--map-root-user", sys.executable, "-B", *sys.argv])


@contextlib.contextmanager
def holder() -> Iterator[int]:
    """A process that keeps a namespace alive, with its own sysfs, for as long as this one runs."""
    command = ["unshare", "--net", "--mount", "sh", "-c",
               "mount -t sysfs sysfs /sys 2>/dev/null; echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not process.stdout or not process.stdout.readline():
            raise subprocess.SubprocessError("cannot make a network namespace")
        yield process.pid


def await_link_local_address(space: Namespace) -> None:
    for _ in range(500):
        if "\nfe80" in "\n" + Path(f"/proc/{space.pid}/net/if_inet6").read_text():
            return
        time.sleep(0.01)
    raise subprocess.SubprocessError(f"{NETDEV} did not come up")


def bring_up(space: Namespace, netdev: str = NETDEV, mtu: int = 1500) -> None:
    space.run("sh", "-ec", f"""
        echo 0 >/proc/sys/net/ipv6/conf/{netdev}/accept_dad
        ip link set lo up
        ip link set {netdev} mtu {mtu} up
        ip address add {space.ipv4}/24 dev {netdev}
        ip address add {space.ipv6}/64 dev {netdev} nodad""")


@contextlib.contextmanager
def joined_namespaces(mtu: int = 1500) -> Iterator[tuple[Namespace, Namespace]]:
    with holder() as first, holder() as second:
        spaces = (Namespace(first, "198.51.100.1", "2001:db8:1::1"),
                  Namespace(second, "198.51.100.2", "2001:db8:1::2"))
        spaces[0].run("ip", "link", "add", NETDEV, "type", "veth", "peer", NETDEV,
                      "netns", str(second))
        for space in spaces:
            bring_up(space, mtu=mtu)
        for space in spaces:
            await_link_local_address(space)
        yield spaces


def join_again(one: Namespace, other: Namespace) -> None:
    """Adds a second veth pair, which has no IPv4 addresses and takes packets for any."""
    one.run("ip", "link", "add", SIDE_NETDEV, "type", "veth", "peer", SIDE_NETDEV,
            "netns", str(other.pid))
    for space in (one, other):
        space.run("sh", "-ec", f"""
            echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter
            echo 0 >/proc/sys/net/ipv4/conf/{SIDE_NETDEV}/rp_filter
            ip link set {SIDE_NETDEV} up""")


@contextlib.contextmanager
def routed_namespaces() -> Iterator[tuple[Namespace, Namespace]]:
    """Each is on a subnet of its own, and a third forwards between them."""
    with holder() as first, holder() as second, holder() as router:
        spaces = (Namespace(first, "198.51.100.1", "2001:db8:1::1"),
                  Namespace(second, "203.0.113.1", "2001:db8:2::1"))
        gateways = (Namespace(router, "198.51.100.254", "2001:db8:1::fe"),
                    Namespace(router, "203.0.113.254", "2001:db8:2::fe"))
        gateways[0].run("sh", "-ec", """
            echo 1 >/proc/sys/net/ipv4/ip_forward
            echo 1 >/proc/sys/net/ipv6/conf/all/forwarding""")
        for space, gateway, leg in zip(spaces, gateways, ("leg0", "leg1")):
            space.run("ip", "link", "add", NETDEV, "type", "veth", "peer", leg,
                      "netns", str(router))
            bring_up(gateway, leg)
            bring_up(space)
            for address in (gateway.ipv4, gateway.ipv6):
                space.run("ip", "route", "add", "default", "via", address)
        for space in spaces:
            await_link_local_address(space)
        yield spaces
