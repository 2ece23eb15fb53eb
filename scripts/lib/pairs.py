# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs a server and its client, as the stock RDMA programs expect to be run."""

import contextlib
import shlex
import socket
import time
from dataclasses import dataclass
from typing import Callable, Sequence

from scripts.lib.nodes import Node

POLL_SECONDS = 0.02
# A build with MPI takes itself for one rank, unless an option that the others lack says otherwise.
UCX_PERFTEST = ["sh", "-c", 'ucx_perftest -h 2>&1 | grep -q "MPI mode" && set -- -P 0 "$@"; '
                'exec ucx_perftest "$@"', "sh"]


class PairError(Exception):
    """A side failed or took too long. The message holds what both sides printed."""


@dataclass(frozen=True)
class Outputs:
    server: str
    client: str


@dataclass(frozen=True)
class Side:
    node: Node
    command: Sequence[str]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(node: Node, pid: int, port: int) -> bool:
    """Reads the kernel's tables, since these servers would take a probe for their client."""
    tables = node.read(f"/proc/{pid}/net/tcp") + node.read(f"/proc/{pid}/net/tcp6")
    return any(fields[3] == "0A" and fields[1].endswith(f":{port:04X}")
               for fields in map(str.split, tables.splitlines()))


def run_sides(server: Side, client: Side, is_ready: Callable[[int], bool],
              timeout: float) -> Outputs:
    """Starts the client once `is_ready` holds for the server's process id."""
    deadline = time.monotonic() + timeout
    running = [(server, server.node.start(server.command))]

    def statuses() -> list[int | None]:
        return [side.node.status(pid) for side, pid in running]

    def going_well() -> bool:
        return time.monotonic() < deadline and not any(statuses())

    try:
        while going_well() and not is_ready(running[0][1]):
            time.sleep(POLL_SECONDS)
        if going_well():
            running.append((client, client.node.start(client.command)))
        for side, pid in reversed(running):
            while going_well() and side.node.status(pid, 1) is None:
                pass
    finally:
        ends = statuses()
        outputs = [side.node.finish(pid) for side, pid in running]
    if ends == [0, 0]:
        return Outputs(*outputs)
    reason = "failed" if time.monotonic() < deadline else f"not done after {timeout:g} s"
    raise PairError("\n".join([reason, *(
        f"$ {shlex.join(side.command)}\n{output}[status {end}]"
        for (side, _), output, end in zip(running, outputs, ends))]))


def run_tcp_sides(server: Side, client: Side, address: str, timeout: float) -> Outputs:
    """Gives both commands a free port with -p, and the client the server's address."""
    port = free_port()
    return run_sides(Side(server.node, [*server.command, "-p", str(port)]),
                     Side(client.node, [*client.command, "-p", str(port), address]),
                     lambda pid: is_listening(server.node, pid, port), timeout)


def run_pair(server: Sequence[str], client: Sequence[str], timeout: float) -> Outputs:
    """The same on this machine, over loopback."""
    node = Node()
    return run_tcp_sides(Side(node, server), Side(node, client), "127.0.0.1", timeout)


def perftest_rows(output: str) -> list[list[float]]:
    """The result lines of a perftest program. Each starts with the size and the iterations."""
    rows = []
    for line in output.splitlines():
        with contextlib.suppress(ValueError):
            row = [float(word) for word in line.split()]
            if len(row) >= 5:
                rows.append(row)
    return rows
