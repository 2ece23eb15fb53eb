# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What is compared with what, and the ratio to reach."""

from dataclasses import dataclass
from typing import Callable

from bench.measures import Measure, Perftest, Program, Quantity, StartUp, Ucx
from bench.places import (BUILD, NDV_RUN, BetweenGuests, InGuest, Place, across_veth, embedded,
                          embedded_across_veth, embedded_without_cma)

KIB = 1 << 10
MIB = 1 << 20
LATENCY, BANDWIDTH, RATE = Quantity.LATENCY, Quantity.BANDWIDTH, Quantity.RATE


@dataclass(frozen=True)
class Row:
    """The target bounds product / peer, or without a peer, the product's own figure.

    The name starts with where the row runs: embedded, kernel (a guest) or wire (two guests).
    """

    name: str
    quantity: Quantity
    size: int
    product: Measure
    target: float
    peer_name: str = ""
    peer: Measure | None = None

    @property
    def scene(self) -> str:
        return self.name.partition("-")[0]


def program_of(name: str, quantity: Quantity) -> str:
    return f"ib_{name.partition('-')[0]}_{'lat' if quantity is LATENCY else 'bw'}"


def against_ucx(name: str, quantity: Quantity, size: int, iterations: int, target: float) -> Row:
    test = "tag_lat" if quantity is LATENCY else "tag_bw"
    return Row(f"embedded-{name}", quantity, size,
               Perftest(program_of(name, quantity), iterations, embedded), target,
               f"UCX {test}", Ucx(test, iterations))


def against_cma(name: str) -> Row:
    return Row(f"embedded-{name}", LATENCY, 8,
               Perftest(program_of(name, LATENCY), 50_000, embedded),
               1.5, "process_vm_writev", Program((str(BUILD / "bench/machine"), "cma")))


def own(program: str, *arguments: str) -> Program:
    return Program((*NDV_RUN, "--", str(BUILD / "bench" / program), *arguments))


def against_one_qp(count: int) -> Row:
    return Row(f"embedded-lat-{count}-qps", LATENCY, 8, own("queues", "latency", str(count)), 1.1,
               "one QP", own("queues", "latency", "1"))


def against_rxe(scene: str, name: str, quantity: Quantity, size: int, iterations: int,
                target: float) -> Row:
    places: dict[str, Callable[[str], Place]] = {"kernel": InGuest, "wire": BetweenGuests}
    ours, theirs = (Perftest(program_of(name, quantity), iterations, places[scene](driver))
                    for driver in ("ndv", "rxe"))
    return Row(f"{scene}-{name}", quantity, size, ours, target, "rxe", theirs)


ROWS = [
    against_ucx("send-lat-8", LATENCY, 8, 100_000, 1.25),
    against_ucx("send-rate-8", RATE, 8, 1_000_000, 1),
    against_ucx("send-bw-64k", BANDWIDTH, 64 * KIB, 20_000, 1.2),
    against_ucx("send-bw-1m", BANDWIDTH, MIB, 2000, 1.2),
    against_ucx("write-bw-64k", BANDWIDTH, 64 * KIB, 20_000, 1.2),
    against_ucx("write-bw-1m", BANDWIDTH, MIB, 2000, 1.2),
    against_cma("write-lat-8"),
    against_cma("read-lat-8"),
    Row("embedded-no-cma-write-bw-1m", BANDWIDTH, MIB,
        Perftest("ib_write_bw", 2000, embedded_without_cma),
        0.6, "with it allowed", Perftest("ib_write_bw", 2000, embedded)),
    Row("embedded-veth-write-bw-1m", BANDWIDTH, MIB,
        Perftest("ib_write_bw", 500, embedded_across_veth),
        0.4, "UCX over TCP", Ucx("tag_bw", 500, "tcp", across_veth)),
    against_one_qp(1000),
    against_one_qp(10_000),
    Row("embedded-nd-lat-8", LATENCY, 8, own("nd_latency", "library"), 1.1,
        "raw verbs", own("nd_latency", "verbs")),
    Row("embedded-idle-qp", Quantity.MEMORY, 0, own("queues", "memory", "10000"), 4),
    Row("embedded-idle-load", Quantity.LOAD, 0, own("queues", "idle", "100"), 0.1),
    Row("embedded-start-up", Quantity.DURATION, 0, StartUp(), 10),
    against_rxe("kernel", "send-lat-8", LATENCY, 8, 2000, 0.33),
    against_rxe("kernel", "write-lat-8", LATENCY, 8, 2000, 0.33),
    against_rxe("kernel", "read-lat-8", LATENCY, 8, 2000, 0.33),
    against_rxe("kernel", "write-rate-8", RATE, 8, 10_000, 5),
    against_rxe("kernel", "write-bw-1m", BANDWIDTH, MIB, 25, 8),
    against_rxe("wire", "write-bw-1m", BANDWIDTH, MIB, 10, 1.5),
    against_rxe("wire", "send-lat-8", LATENCY, 8, 500, 1),
]
