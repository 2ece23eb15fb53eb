# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs a server and its client, as the stock RDMA programs expect to be run."""

import contextlib
import shlex
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Iterator, Sequence

POLL_SECONDS = 0.02


class PairError(Exception):
    """A side failed or took too long. The message holds what both sides printed."""


@dataclass(frozen=True)
class Outputs:
    server: str
    client: str


@dataclass(frozen=True)
class Side:
    command: list[str]
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def output(self) -> str:
        self.log.seek(0)
        return self.log.read().decode(errors="replace")

    def describe(self) -> str:
        return f"$ {shlex.join(self.command)}\n{self.output()}[status {self.process.returncode}]"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    """Reads the kernel's tables, since these servers would take a probe for their client."""
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines():
            _, local, _, state, *_ = line.split()
            if state == "0A" and local.endswith(f":{port:04X}"):
                return True
    return False


@contextlib.contextmanager
def started(command: list[str], log: IO[bytes]) -> Iterator[Side]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
        try:
            yield Side(command, process, log)
        finally:
            # A launcher can pass SIGTERM on to its child, but not SIGKILL.
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()


def run_pair(server: Sequence[str], client: Sequence[str], timeout: float) -> Outputs:
    """Gives both commands a free port with -p, and the client the loopback address."""
    port = free_port()
    deadline = time.monotonic() + timeout
    sides: list[Side] = []

    def going_well() -> bool:
        return time.monotonic() < deadline and not any(side.process.poll() for side in sides)

    with tempfile.TemporaryFile() as server_log, tempfile.TemporaryFile() as client_log:
        with contextlib.ExitStack() as stack:
            sides.append(stack.enter_context(started([*server, "-p", str(port)], server_log)))
            while going_well() and not is_listening(port):
                time.sleep(POLL_SECONDS)
            if going_well():
                command = [*client, "-p", str(port), "127.0.0.1"]
                sides.append(stack.enter_context(started(command, client_log)))
            while going_well() and any(side.process.poll() is None for side in sides):
                time.sleep(5 * POLL_SECONDS)
            if [side.process.poll() for side in sides] == [0, 0]:
                return Outputs(*(side.output() for side in sides))
        reason = "failed" if time.monotonic() < deadline else f"not done after {timeout:g} s"
        raise PairError("\n".join([reason, *(side.describe() for side in sides)]))


def perftest_rows(output: str) -> list[list[float]]:
    """The result lines of a perftest program. Each starts with the size and the iterations."""
    rows = []
    for line in output.splitlines():
        with contextlib.suppress(ValueError):
            row = [float(word) for word in line.split()]
            if len(row) >= 5:
                rows.append(row)
    return rows
