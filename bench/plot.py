# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Latency and bandwidth by size, for the embedded device and for UCX."""

from pathlib import Path
from statistics import median

from bench.measures import Measure, Perftest, Quantity, Ucx
from bench.places import embedded

SIZES = [8, 64, 512, 4096, 32768, 262144, 2097152]


def measures(quantity: Quantity, size: int) -> dict[str, Measure]:
    iterations = min(200_000, (1 << 30) // size)
    kind = "lat" if quantity is Quantity.LATENCY else "bw"
    return {"ndverbs, send": Perftest(f"ib_send_{kind}", iterations, embedded),
            "ndverbs, write": Perftest(f"ib_write_{kind}", iterations, embedded),
            "UCX, shared memory": Ucx(f"tag_{kind}", iterations)}


def curves(quantity: Quantity, runs: int) -> dict[str, list[float]]:
    points: dict[str, list[float]] = {}
    for size in SIZES:
        rivals = measures(quantity, size)
        rounds = [[measure.run(quantity, size) for measure in rivals.values()] for _ in range(runs)]
        for name, figures in zip(rivals, zip(*rounds)):
            points.setdefault(name, []).append(median(figures))
    return points


def draw(file: Path, runs: int) -> None:
    # The guests import this file too, and would take long over the library.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, quantity in zip(figure.subplots(1, 2), (Quantity.LATENCY, Quantity.BANDWIDTH)):
        for name, points in curves(quantity, runs).items():
            axes.loglog(SIZES, points, marker=".", label=name)
        axes.set(xlabel="message size, bytes", ylabel=f"{quantity.name.lower()}, {quantity.value}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})
