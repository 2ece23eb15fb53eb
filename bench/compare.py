# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs ndverbs and its peers in turns, and prints medians and their ratios.

The exit status is 0 whether or not a target is reached.
"""

import argparse
import dataclasses
import fnmatch
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from bench import places, plot
from bench.measures import machine
from bench.rows import ROWS, Row
from scripts.lib.pairs import PairError

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ["6.1", "6.12"]


@dataclasses.dataclass
class Samples:
    """Every run of one row in one place."""

    row: str
    place: str
    product: list[float] = dataclasses.field(default_factory=list)
    peer: list[float] = dataclasses.field(default_factory=list)
    handover: list[float] = dataclasses.field(default_factory=list)


def sample(rows: list[Row], runs: int, place: str) -> list[Samples]:
    results = [Samples(row.name, place) for row in rows]
    for run in range(runs):
        print(f"{place}: run {run + 1} of {runs}", file=sys.stderr, flush=True)
        # Neither side always goes first. A guest does all rows for one loading of a driver.
        sides = ("product", "peer") if run % 2 == 0 else ("peer", "product")
        indices = list(range(len(rows)))
        for group in [[i] for i in indices] if place == "host" else [indices]:
            for side, i in itertools.product(sides, group):
                if measure := getattr(rows[i], side):
                    if place == "host":
                        results[i].handover.append(machine("handover"))
                    getattr(results[i], side).append(measure.run(rows[i].quantity, rows[i].size))
    return results


def sample_in_guest(rows: list[Row], runs: int, kernel: str) -> list[Samples]:
    partner = ["--partner", "ndv"] if rows[0].scene == "wire" else []
    output = subprocess.check_output([
        str(ROOT / "scripts/guest"), "--kernel", kernel, "--no-slab-checks", *partner,
        "--timeout", str(120 + 60 * runs * len(rows)), "--",
        "env", f"PYTHONPATH={ROOT}", sys.executable, "-B", __file__, "--inside-guest",
        "--kernel", kernel, "--runs", str(runs), *(row.name for row in rows)])
    return [Samples(**fields) for fields in json.loads(output)]


def as_json(results: list[Samples]) -> str:
    return json.dumps([dataclasses.asdict(samples) for samples in results]) + "\n"


def spread(values: list[float]) -> str:
    """The median, and the range."""
    if not values:
        return ""
    middle = median(values)
    digits = 0 if middle >= 50 else 1 if middle >= 10 else 2 if middle >= 0.1 else 3
    return f"{middle:.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def table_line(samples: Samples) -> list[str]:
    row = next(row for row in ROWS if row.name == samples.row)
    figure = median(samples.product) / (median(samples.peer) if samples.peer else 1)
    times = "x" if samples.peer else ""
    if row.quantity.more_is_better:
        bound, reached = ">=", figure >= row.target
    else:
        bound, reached = "<=", figure <= row.target
    return [row.name, samples.place, row.quantity.value, spread(samples.product), row.peer_name,
            spread(samples.peer), f"{figure:.2f}x" if samples.peer else "",
            f"{bound} {row.target:g}{times} {'met' if reached else 'MISSED'}",
            spread(samples.handover)]


def print_table(results: list[Samples]) -> None:
    lines = [["Row", "Where", "Unit", "ndverbs", "Peer", "Peer's", "Ratio", "Target",
              "Hand-over, ns"], *map(table_line, results)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths)), "|")
    print("\nEach figure is a median, with the range of its runs.",
          f"One processor copies 1 MiB at {machine('memcpy'):.0f} MiB/s.")


def parse_options() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], metavar="ROW",
                        help="a pattern for some of: " + ", ".join(row.name for row in ROWS))
    parser.add_argument("--runs", type=int, help="runs of each side (default 7; 5 in a guest)")
    parser.add_argument("--kernel", choices=KERNELS, help="only this guest kernel")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also keep every run in FILE")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="only draw the curves by size")
    parser.add_argument("--inside-guest", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.runs is not None and options.runs < 1:
        parser.error("--runs must be at least 1")
    if len(places.processors()) < 2:
        parser.error("the server and the client need a processor each")
    names: set[str] = set()
    for pattern in options.rows:
        matches = fnmatch.filter((row.name for row in ROWS), pattern)
        if not matches:
            parser.error(f"no row matches '{pattern}'")
        names.update(matches)
    return options, [row for row in ROWS if row.name in names]


def main() -> None:
    options, rows = parse_options()
    if options.inside_guest:
        speed = "KVM" if os.environ["NDV_GUEST_ACCEL"] == "kvm" else "emulated"
        print(as_json(sample(rows, options.runs, f"{options.kernel}, {speed}")))
        return
    if options.plot:
        plot.draw(options.plot, options.runs or 3)
        return

    results = []
    for scene, group in itertools.groupby(rows, lambda row: row.scene):
        chosen = list(group)
        if scene == "embedded":
            results += sample(chosen, options.runs or 7, "host")
            continue
        usual = KERNELS if scene == "kernel" else KERNELS[:1]
        for kernel in [options.kernel] if options.kernel else usual:
            results += sample_in_guest(chosen, options.runs or 5, kernel)
    print_table(results)
    if options.json:
        options.json.write_text(as_json(results))


if __name__ == "__main__":
    try:
        with places.furniture:
            main()
    except (PairError, subprocess.SubprocessError) as error:
        sys.exit(f"bench: {error}")
