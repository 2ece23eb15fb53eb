# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What is compared with what, and the ratio to reach."""

from dataclasses import dataclass

from bench.measures import BUILD, Measure, Perftest, Quantity, Ucx

MIB = 1 << 20
NDV_RUN = (str(BUILD / "bin/ndv"), "run", "--")


@dataclass(frozen=True)
class Row:
    """The target bounds product / peer: from above for a latency, and otherwise from below."""

    name: str
    quantity: Quantity
    size: int
    product: Measure
    peer_name: str
    peer: Measure
    target: float

    @property
    def needs_guest(self) -> bool:
        return self.product.device is not None


def against_ucx(name: str, quantity: Quantity, size: int, *, program: str, test: str,
                iterations: int, target: float) -> Row:
    return Row(f"embedded-{name}", quantity, size, Perftest(program, iterations, launcher=NDV_RUN),
               f"UCX {test}", Ucx(test, iterations), target)


def against_rxe(name: str, quantity: Quantity, size: int, *, program: str, iterations: int,
                target: float) -> Row:
    return Row(f"kernel-{name}", quantity, size, Perftest(program, iterations, "ndv"),
               "rxe", Perftest(program, iterations, "rxe"), target)


ROWS = [
    against_ucx("send-lat-8", Quantity.LATENCY, 8,
                program="ib_send_lat", test="tag_lat", iterations=100_000, target=2.5),
    against_ucx("write-bw-1m", Quantity.BANDWIDTH, MIB,
                program="ib_write_bw", test="tag_bw", iterations=2000, target=0.8),
    against_rxe("send-lat-8", Quantity.LATENCY, 8,
                program="ib_send_lat", iterations=2000, target=0.5),
    against_rxe("write-bw-1m", Quantity.BANDWIDTH, MIB,
                program="ib_write_bw", iterations=50, target=4),
]
