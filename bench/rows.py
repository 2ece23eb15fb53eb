# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What is compared with what, and the ratio to reach."""

from dataclasses import dataclass
from typing import Callable

from bench import places
from bench.callgrind import Instructions
from bench.measures import (Measure, Nvme, Perftest, PingPong, Program, Quantity, StartUp,
                            TwoFlows, Ucx)
from bench.places import BUILD, NDV_RUN, BetweenGuests, InGuest, OverLink, Place, embedded

KIB = 1 << 10
MIB = 1 << 20
LATENCY, BANDWIDTH, RATE = Quantity.LATENCY, Quantity.BANDWIDTH, Quantity.RATE


@dataclass(frozen=True)
class Row:
    """The target bounds product / peer, or without a peer, the product's own figure.

    The name starts with where the row runs: embedded, cluster (two nodes), yama (the embedded
    device in a guest, with everything unprivileged under one ndv run), kernel or storage (a guest),
    veth (two namespaces of a guest) or wire (two guests).
    """

    name: str
    quantity: Quantity
    size: int
    product: Measure
    target: float | None
    peer_name: str = ""
    peer: Measure | None = None
    is_steady: bool = False  # so that a few runs are enough
    tolerance: float | None = None  # a part of the target, which then bounds both sides

    @property
    def scene(self) -> str:
        return self.name.partition("-")[0]

    @property
    def by_handover(self) -> bool:
        """Whether small messages pass through memory that two processors share."""
        return self.scene in ("embedded", "yama") and self.quantity in (LATENCY, RATE)


def program_of(name: str, quantity: Quantity) -> str:
    return f"ib_{name.partition('-')[0]}_{'lat' if quantity is LATENCY else 'bw'}"


def own(program: str, *arguments: str) -> Program:
    return Program((*NDV_RUN, "--", str(BUILD / "bench" / program), *arguments))


def limit(name: str) -> Program:
    return Program((str(BUILD / "bench/machine"), name))


def instructions(side: str, pattern: str, target: float | None) -> Row:
    name = f"embedded-instructions-{side}" + ("" if pattern == "stream" else f"-{pattern}")
    return Row(name, Quantity.INSTRUCTIONS, 8, Instructions(side, pattern), target, is_steady=True)


def rate(name: str, product: Measure, target: float) -> Row:
    return Row(f"embedded-{name}", RATE, 8, product, target, "UCX tag_bw", Ucx("tag_bw", 1_000_000))


def bandwidths(with_cma: bool) -> list[Row]:
    rows = []
    for label, size, iterations in (("4k", 4 * KIB, 200_000), ("64k", 64 * KIB, 16_000),
                                    ("1m", MIB, 1000)):
        if with_cma:
            prefix, place, target = "embedded", embedded, 1.2 if size > 4 * KIB else 1
            peer_name, peer = "UCX tag_bw", Ucx("tag_bw", iterations)
        else:
            prefix, place, target = "embedded-no-cma", places.embedded_without_cma, 1
            peer_name, peer = "UCX, posix", Ucx("tag_bw", iterations, "posix", places.without_cma)
        rows += [Row(f"{prefix}-{operation}-bw-{label}", BANDWIDTH, size,
                     Perftest(f"ib_{operation}_bw", iterations, place), target, peer_name, peer)
                 for operation in ("send", "write", "read")]
    return rows


def against_cma(scene: str, iterations: int, place: Place) -> list[Row]:
    return [Row(f"{scene}-{operation}-lat-8", LATENCY, 8,
                Perftest(f"ib_{operation}_lat", iterations, place), 1.5,
                "process_vm_writev", limit("cma")) for operation in ("write", "read")]


def against_pipe(scene: str, product: PingPong) -> Row:
    return Row(f"{scene}-one-core", Quantity.ROUND_TRIP, 8, product, 5, "a pipe", limit("pipe"))


def against_one_qp(count: int) -> Row:
    return Row(f"embedded-lat-{count}-qps", LATENCY, 8, own("queues", "latency", str(count)), 1.1,
               "one QP", own("queues", "latency", "1"))


def against_rxe(scene: str, name: str, quantity: Quantity, size: int, iterations: int,
                target: float) -> Row:
    kinds: dict[str, Callable[[str], Place]] = {
        "kernel": InGuest, "veth": places.AcrossVethInGuest, "wire": BetweenGuests}
    ours, theirs = (Perftest(program_of(name, quantity), iterations, kinds[scene](driver))
                    for driver in ("ndv", "rxe"))
    return Row(f"{scene}-{name}", quantity, size, ours, target, "rxe", theirs)


def on_demand(scene: str, iterations: int, place: Place) -> Row:
    return Row(f"{scene}-on-demand-bw-1m", BANDWIDTH, MIB,
               Perftest("ib_write_bw", iterations, place, ("--odp",)), 0.7,
               "an ordinary region", Perftest("ib_write_bw", iterations, place))


def storage(name: str, quantity: Quantity, size: int, target: float) -> list[Row]:
    """Against rxe, and against the ceiling."""
    pattern = name.partition("-")[0]
    ours = Nvme(pattern, "ndv")
    return [Row(f"storage-{name}", quantity, size, ours, target, "rxe", Nvme(pattern, "rxe")),
            Row(f"storage-{name}-ceiling", quantity, size, ours, None, "nvme-loop", Nvme(pattern))]


ROWS = [
    *(instructions(side, "stream", 400) for side in ("sender", "receiver")),
    *(instructions(side, "lone", None) for side in ("sender", "receiver")),
    Row("embedded-send-lat-8", LATENCY, 8, Perftest("ib_send_lat", 100_000, embedded), 1.1,
        "UCX tag_lat", Ucx("tag_lat", 100_000)),
    rate("send-rate-8", Perftest("ib_send_bw", 1_000_000, embedded), 1),
    rate("write-rate-8", own("rate", "write"), 1),
    rate("read-rate-8", own("rate", "read"), 1),
    rate("write-rate-8-asleep", Perftest("ib_write_bw", 1_000_000, embedded), 0.5),
    *bandwidths(with_cma=True),
    *bandwidths(with_cma=False),
    *against_cma("embedded", 50_000, embedded),
    against_pipe("embedded", PingPong(places.embedded_on_one_processor, gid_index=0)),
    Row("embedded-lat-256-peers", LATENCY, 8, own("queues", "peers", "256"), 1.1,
        "one peer", own("queues", "peers", "0")),
    Row("embedded-veth-write-bw-1m", BANDWIDTH, MIB,
        Perftest("ib_write_bw", 500, places.embedded_across_veth),
        0.4, "UCX over TCP", Ucx("tag_bw", 500, "tcp", places.across_veth)),
    against_one_qp(1000),
    against_one_qp(10_000),
    Row("embedded-nd-lat-8", LATENCY, 8, own("nd_latency", "library"), 1.1,
        "raw verbs", own("nd_latency", "verbs")),
    Row("embedded-idle-qp", Quantity.MEMORY, 0, own("queues", "memory", "10000"), 4,
        is_steady=True),
    Row("embedded-idle-load", Quantity.LOAD, 0, own("queues", "idle", "100"), 0.1, is_steady=True),
    on_demand("embedded", 1000, embedded),
    Row("embedded-start-up", Quantity.DURATION, 0, StartUp(), 10),
    Row("cluster-lat-1ms", LATENCY, 8, Perftest("ib_send_lat", 200, OverLink("--latency 1ms")),
        1000, tolerance=0.1),
    Row("cluster-rate-1ms", RATE, 8,
        Perftest("ib_write_bw", 30_000, OverLink("--latency 1ms"), ("-Q", "1")), 0.05),
    Row("cluster-bw-1gbit", BANDWIDTH, 64 * KIB,
        Perftest("ib_write_bw", 1000, OverLink("--bandwidth 1gbit")), 119.2, tolerance=0.1),
    Row("cluster-share-1gbit", Quantity.SHARE, 64 * KIB,
        TwoFlows(OverLink("--bandwidth 1gbit"), 1e9), 50, is_steady=True, tolerance=0.2),
    Row("cluster-send-rate-8", RATE, 8, Perftest("ib_send_bw", 1_000_000, OverLink("")), None,
        "one node", Perftest("ib_send_bw", 1_000_000, embedded)),
    Row("cluster-third-node", RATE, 8,
        Perftest("ib_send_bw", 1_000_000, OverLink("--loss 100%", ends=("a,b", "c"))), 0.9,
        "no fault", Perftest("ib_send_bw", 1_000_000, OverLink(""))),
    *against_cma("yama", 10_000, places.plain),
    against_rxe("kernel", "send-lat-8", LATENCY, 8, 2000, 0.33),
    against_rxe("kernel", "write-lat-8", LATENCY, 8, 2000, 0.33),
    against_rxe("kernel", "read-lat-8", LATENCY, 8, 2000, 0.33),
    against_rxe("kernel", "write-rate-8", RATE, 8, 10_000, 5),
    against_rxe("kernel", "write-bw-1m", BANDWIDTH, MIB, 25, 8),
    on_demand("kernel", 500, InGuest("ndv")),
    against_pipe("kernel", PingPong(places.kernel_on_one_processor, gid_index=1)),
    *storage("randread-4k", Quantity.IO_RATE, 4 * KIB, 1.5),
    *storage("read-1m", BANDWIDTH, MIB, 8),
    *storage("write-1m", BANDWIDTH, MIB, 8),
    against_rxe("veth", "write-bw-1m", BANDWIDTH, MIB, 25, 2),
    against_rxe("wire", "write-bw-1m", BANDWIDTH, MIB, 10, 1.5),
    against_rxe("wire", "send-lat-8", LATENCY, 8, 500, 1),
]
