# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Two network namespaces with a veth pair between them."""

import contextlib
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

NETDEV = "wire0"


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


@contextlib.contextmanager
def joined_namespaces(mtu: int = 1500) -> Iterator[tuple[Namespace, Namespace]]:
    with holder() as first, holder() as second:
        spaces = (Namespace(first, "198.51.100.1", "2001:db8:1::1"),
                  Namespace(second, "198.51.100.2", "2001:db8:1::2"))
        spaces[0].run("ip", "link", "add", NETDEV, "type", "veth", "peer", NETDEV,
                      "netns", str(second))
        for space in spaces:
            space.run("sh", "-ec", f"""
                echo 0 >/proc/sys/net/ipv6/conf/{NETDEV}/accept_dad
                ip link set lo up
                ip link set {NETDEV} mtu {mtu} up
                ip address add {space.ipv4}/24 dev {NETDEV}
                ip address add {space.ipv6}/64 dev {NETDEV} nodad""")
        for space in spaces:
            await_link_local_address(space)
        yield spaces
