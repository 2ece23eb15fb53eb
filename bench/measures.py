# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Single runs of the benchmark programs, each of which yields one figure."""

import enum
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from bench.places import BUILD, HERE, NDV_RUN, TIMEOUT, Place, load_driver, plain
from scripts.lib.pairs import UCX_PERFTEST, perftest_rows


class Quantity(enum.Enum):
    """Both perftest and UCX give half a round trip as the latency, and mean MiB by MB."""

    LATENCY = "µs"
    BANDWIDTH = "MiB/s"
    ROUND_TRIP = "µs a round trip"
    RATE = "M/s"
    IO_RATE = "requests/s"
    INSTRUCTIONS = "instructions"
    MEMORY = "KiB"
    LOAD = "% of a core"
    DURATION = "ms"
    SHARE = "% of the link"

    @property
    def more_is_better(self) -> bool:
        return self in (Quantity.BANDWIDTH, Quantity.RATE, Quantity.IO_RATE)


class Measure(Protocol):
    def run(self, quantity: Quantity, size: int) -> float:
        """Runs once, with messages of `size` bytes."""


def figure_of(*command: str) -> float:
    return float(subprocess.check_output(command, timeout=TIMEOUT))


def machine(limit: str) -> float:
    return figure_of(str(BUILD / "bench/machine"), limit)


@dataclass(frozen=True)
class Program:
    """One of this project's, which prints the figure."""

    command: tuple[str, ...]

    def run(self, quantity: Quantity, size: int) -> float:
        return figure_of(*self.command)


@dataclass(frozen=True)
class Perftest:
    program: str
    iterations: int
    place: Place
    options: tuple[str, ...] = ()

    def run(self, quantity: Quantity, size: int) -> float:
        # -N: finding the peak takes time that grows with the square of the iterations.
        options = [] if quantity is Quantity.LATENCY else ["-N"]
        output = self.place([self.program, "-F", "-s", str(size), "-n", str(self.iterations),
                             *options, *self.options])
        # t_typical, which is the median; BW average; MsgRate.
        column = {Quantity.LATENCY: 4, Quantity.BANDWIDTH: 3, Quantity.RATE: 4}[quantity]
        return perftest_rows(output)[0][column]


@dataclass(frozen=True)
class TwoFlows:
    """The share that is furthest from a half, of two runs of ib_write_bw at once."""

    place: Place
    bits_per_second: float

    def run(self, quantity: Quantity, size: int) -> float:
        def share(_: int) -> float:
            # It counts from the first second to the third.
            output = self.place(["ib_write_bw", "-F", "-s", str(size), "-D", "4"])
            return 100 * perftest_rows(output)[0][3] * (8 << 20) / self.bits_per_second

        # Both have to find the same fabric, which the first use makes.
        self.place(["ib_write_bw", "-F", "-s", str(size), "-n", "5"])
        with ThreadPoolExecutor() as pool:
            return max(pool.map(share, range(2)), key=lambda percent: abs(percent - 50))


@dataclass(frozen=True)
class Ucx:
    """A test of ucx_perftest."""

    test: str
    iterations: int
    transports: str = "sm"
    place: Place = plain

    def run(self, quantity: Quantity, size: int) -> float:
        output = self.place(["env", f"UCX_TLS={self.transports}", *UCX_PERFTEST, "-t", self.test,
                             "-s", str(size), "-n", str(self.iterations),
                             "-w", str(self.iterations // 10), "-f", "-v"])
        figures = [float(word) for word in output.splitlines()[-1].split(",")]
        # The median latency, and the bandwidth and the rate of the whole run.
        return {Quantity.LATENCY: figures[1], Quantity.BANDWIDTH: figures[5],
                Quantity.RATE: figures[7] / 1e6}[quantity]


@dataclass(frozen=True)
class PingPong:
    """The mean round trip of ibv_rc_pingpong."""

    place: Place
    gid_index: int

    def run(self, quantity: Quantity, size: int) -> float:
        def microseconds(iterations: int) -> float:
            output = self.place(["ibv_rc_pingpong", "-g", str(self.gid_index), "-s", str(size),
                                 "-n", str(iterations)])
            return float(re.findall(r"([\d.]+) usec/iter", output)[0])

        # On one processor a round trip may take microseconds or whole time slices, so a short
        # trial finds how many fill half a second.
        trial = 100
        return microseconds(max(trial, int(500_000 / microseconds(trial))))


@dataclass(frozen=True)
class Nvme:
    """fio on NVMe-oF to a null device, in a guest. Without a driver, it is nvme-loop."""

    pattern: str
    driver: str = ""

    def run(self, quantity: Quantity, size: int) -> float:
        def step(name: str) -> str:
            return HERE.run("env", "STORAGE_DISK=/dev/nullb0", "/run/guest/storage", name,
                            "nvme" if self.driver else "nvme-loop")

        if self.driver:
            load_driver(HERE, self.driver)
        HERE.run("modprobe", "null_blk")
        step("serve")
        disk = step("connect").splitlines()[-1]
        output = HERE.run("fio", "--name=bench", "--output-format=json", f"--filename={disk}",
                          f"--rw={self.pattern}", f"--bs={size}", "--iodepth=32", "--direct=1",
                          "--ioengine=libaio", "--time_based", "--ramp_time=1", "--runtime=3",
                          "--norandommap")
        step("disconnect")
        step("stop")
        job = json.loads(output)["jobs"][0]["write" if self.pattern == "write" else "read"]
        return float(job["iops"] if quantity is Quantity.IO_RATE else job["bw_bytes"] / (1 << 20))


class StartUp:
    """What ndv run adds to a command that does nothing."""

    def run(self, quantity: Quantity, size: int) -> float:
        def milliseconds(*command: str) -> float:
            start = time.perf_counter()
            subprocess.run(command, check=True)
            return 1000 * (time.perf_counter() - start)

        return milliseconds(*NDV_RUN, "--", "true") - milliseconds("true")
