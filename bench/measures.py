# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Single runs of the benchmark programs, each of which yields one figure."""

import enum
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from scripts.lib.pairs import perftest_rows, run_pair

BUILD = Path(os.environ["NDV_BUILD_DIR"])
TIMEOUT = 120


class Quantity(enum.Enum):
    """Both perftest and UCX give half a round trip as the latency, and mean MiB by MB."""

    LATENCY = "µs"
    BANDWIDTH = "MiB/s"
    RATE = "M/s"


class Measure(Protocol):
    @property
    def device(self) -> str | None:
        """The kernel device that has to be up, by its name in scripts/guest."""

    def run(self, quantity: Quantity, size: int) -> float:
        """Runs once, with messages of `size` bytes."""


def processors() -> list[int]:
    return sorted(os.sched_getaffinity(0))[:2]


def run_pinned(command: list[str]) -> str:
    """Runs server and client on a processor each, and returns what the client printed."""
    server, client = (["taskset", "-c", str(processor), *command] for processor in processors())
    return run_pair(server, client, TIMEOUT).client


def handover_nanoseconds() -> float:
    return float(subprocess.check_output([BUILD / "bench/handover"], timeout=TIMEOUT))


@dataclass(frozen=True)
class Perftest:
    """A perftest program, on a kernel device or under a launcher such as ndv run."""

    program: str
    iterations: int
    device: str | None = None
    launcher: tuple[str, ...] = ()

    def run(self, quantity: Quantity, size: int) -> float:
        command = [*self.launcher, self.program, "-F", "-s", str(size), "-n", str(self.iterations)]
        if self.device:
            command += ["-x", "1"]
        # t_typical, which is the median; BW average; MsgRate.
        column = {Quantity.LATENCY: 4, Quantity.BANDWIDTH: 3, Quantity.RATE: 4}[quantity]
        return perftest_rows(run_pinned(command))[0][column]


@dataclass(frozen=True)
class Ucx:
    """A test of ucx_perftest."""

    test: str
    iterations: int
    transports: str = "sm"
    device: None = None

    def run(self, quantity: Quantity, size: int) -> float:
        output = run_pinned(["env", f"UCX_TLS={self.transports}", "ucx_perftest", "-t", self.test,
                             "-s", str(size), "-n", str(self.iterations), "-f", "-v"])
        figures = [float(word) for word in output.splitlines()[-1].split(",")]
        # The median latency, and the bandwidth and the rate of the whole run.
        return {Quantity.LATENCY: figures[1], Quantity.BANDWIDTH: figures[5],
                Quantity.RATE: figures[7] / 1e6}[quantity]
