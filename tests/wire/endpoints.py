# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The three kinds of device at one end of a wire."""

import ipaddress
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from scripts.lib.nodes import Node
from scripts.lib.pairs import Side

NDV = str(Path(os.environ["NDV_BUILD_DIR"]) / "bin/ndv")


@dataclass
class Endpoint:
    kind: str
    node: Node
    device: str
    addresses: dict[int, str]  # by IP version
    namespace: list[str] = field(default_factory=list)  # the words that enter it
    gid_indices: dict[int, str] = field(default_factory=dict)

    @property
    def launcher(self):
        return self.namespace

    def side(self, *command):
        return Side(self.node, [*self.launcher, *map(str, command)])

    def gid_index(self, version):
        if version not in self.gid_indices:
            address = self.addresses[version]
            gid = ipaddress.IPv6Address(address if version == 6 else f"::ffff:{address}")
            files = [f"/sys/class/infiniband/{self.device}/ports/1/gids/{i}" for i in range(8)]
            found = self.node.run(*self.launcher, "grep", "-l", gid.packed.hex(":", 2), *files)
            self.gid_indices[version] = Path(found.split()[0]).name
        return self.gid_indices[version]

    def counter_file(self, name):
        port = f"/sys/class/infiniband/{self.device}/ports/1"
        return int(self.node.read(f"{port}/hw_counters/{name}"))

    def counters(self):
        return {name: self.counter_file(name)
                for name in ("received_packets", "crc_errors", "malformed_packets",
                             "marked_packets", "sent_cnps", "received_cnps")}

    def has_listener(self):
        return "LISTEN" in self.node.run(*self.namespace, "rdma", "resource", "show", "cm_id",
                                         "link", self.device)


class Rxe(Endpoint):
    def counters(self):
        return {"received_packets": self.counter_file("rcvd_pkts")}


@dataclass
class Embedded(Endpoint):
    """On this node, with a fabric of its own, and without any capability."""

    fabric: Path = Path()
    netdev: str = ""

    @property
    def launcher(self):
        wire = ["--netdev", self.netdev] if self.netdev else []
        return [*self.namespace, "setpriv", "--bounding-set=-all", "--inh-caps=-all",
                NDV, "run", "--fabric", str(self.fabric), *wire, "--"]

    def counters(self):
        status = json.loads(self.node.run(NDV, "status", "--json", "--fabric", str(self.fabric)))
        return status["fabric"]["counters"]

    def has_listener(self):
        """A listener locks a byte far into the fabric's file of ports."""
        ports = self.fabric / "ports"
        inode = f":{ports.stat().st_ino}" if ports.exists() else "none"
        return any(lock[-3].endswith(inode) and int(lock[-2]) >= 2**60
                   for lock in map(str.split, Path("/proc/locks").read_text().splitlines()))
