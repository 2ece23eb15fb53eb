# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Machines on which programs can be run: this one, and the second guest of scripts/guest --partner.

Run as a program, this is what that guest does: it serves one connection from the first.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Any, Sequence

PARTNER = ("192.0.2.2", 7000)
BOOT_SECONDS = 300


class Node:
    """This machine. Processes go by their ids."""

    def __init__(self) -> None:
        self._running: dict[int, tuple["subprocess.Popen[bytes]", IO[bytes]]] = {}

    def _call(self, method: str, *arguments: Any) -> Any:
        return getattr(self, f"_{method}")(*arguments)

    def start(self, command: Sequence[str]) -> int:
        return int(self._call("start", list(command)))

    def status(self, pid: int, wait: float = 0) -> int | None:
        """Waits that long for the process to end."""
        status: int | None = self._call("status", pid, wait)
        return status

    def signal(self, pid: int, number: signal.Signals) -> None:
        self._call("signal", pid, int(number))

    def read_output(self, pid: int) -> str:
        """What the process has printed so far."""
        return str(self._call("read_output", pid))

    def finish(self, pid: int) -> str:
        """Ends the process if it still runs, and returns what it printed."""
        return str(self._call("finish", pid))

    def read(self, path: str) -> str:
        """Empty if there is no such file."""
        return str(self._call("read", path))

    def run(self, *command: str, timeout: float = 120) -> str:
        pid = self.start(command)
        status = self.status(pid, timeout)
        output = self.finish(pid)
        if status != 0:
            raise subprocess.SubprocessError(f"{' '.join(command)}: status {status}\n{output}")
        return output

    def _start(self, command: list[str]) -> int:
        log = tempfile.TemporaryFile()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._running[process.pid] = process, log
        return process.pid

    def _status(self, pid: int, wait: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._running[pid][0].wait(wait)
        return None

    def _signal(self, pid: int, number: int) -> None:
        self._running[pid][0].send_signal(number)

    def _read_output(self, pid: int) -> str:
        log = self._running[pid][1].fileno()
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")

    def _finish(self, pid: int) -> str:
        process, log = self._running[pid]
        # A launcher can pass SIGTERM on to its child, but not SIGKILL.
        process.terminate()
        process.send_signal(signal.SIGCONT)
        if self._status(pid, 5) is None:
            process.kill()
            process.wait()
        output = self._read_output(pid)
        del self._running[pid]
        log.close()
        return output

    @staticmethod
    def _read(path: str) -> str:
        with contextlib.suppress(OSError):
            return Path(path).read_text()
        return ""


def lines_of(connection: socket.socket) -> IO[str]:
    connection.settimeout(None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.makefile("rw")


class Partner(Node):
    """The second guest, which ends when this is closed."""

    def __init__(self) -> None:
        super().__init__()
        deadline = time.monotonic() + BOOT_SECONDS
        while True:
            try:
                with socket.create_connection(PARTNER, 2) as connection:
                    self._lines = lines_of(connection)
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def _call(self, method: str, *arguments: Any) -> Any:
        print(json.dumps([method, *arguments]), file=self._lines, flush=True)
        return json.loads(self._lines.readline())

    def close(self) -> None:
        self._lines.close()


def serve() -> None:
    node = Node()
    with socket.create_server(PARTNER) as listener:
        listener.settimeout(BOOT_SECONDS)
        lines = lines_of(listener.accept()[0])
    for line in lines:
        print(json.dumps(node._call(*json.loads(line))), file=lines, flush=True)


if __name__ == "__main__":
    serve()
