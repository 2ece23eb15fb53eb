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

from bench import places, plot
from bench.measures import Measure, machine
from bench.rows import ROWS, Row
from bench.verdict import ENOUGH_RUNS, HEADINGS, LEGEND, Run, Samples, table_line
from scripts.lib.pairs import PairError

ROOT = Path(__file__).resolve().parents[1]
# By scene. Debian's 6.1 has no nvme-loop, and older rxe works only in the first namespace.
KERNELS = {"kernel": ["oldest", "newest"], "storage": ["6.12"], "veth": ["7.3"]}


def run_once(row: Row, measure: Measure) -> Run:
    if not row.by_handover:
        return Run(measure.run(row.quantity, row.size), [])
    before = machine("handover")
    figure = measure.run(row.quantity, row.size)
    return Run(figure, [before, machine("handover")])


def sample_round(rows: list[Row], sides: list[str], results: dict[str, Samples]) -> None:
    """Rows that have the same peer share its run."""
    done: dict[object, Run] = {}
    for side, row in itertools.product(sides, rows):
        if measure := getattr(row, side):
            key = (measure, row.quantity, row.size)
            if key not in done:
                done[key] = run_once(row, measure)
            getattr(results[row.name], side).append(done[key])


def sample(rows: list[Row], runs: int, place: str) -> list[Samples]:
    results = {row.name: Samples(row.name, place) for row in rows}
    for run in range(runs):
        print(f"{place}: run {run + 1} of {runs}", file=sys.stderr, flush=True)
        due = [row for row in rows if run < ENOUGH_RUNS or not row.is_steady]
        # Neither side always goes first. A guest does all rows for one loading of a driver.
        sides = ["product", "peer"] if run % 2 == 0 else ["peer", "product"]
        for _, group in itertools.groupby(due, lambda row: place == "host" and row.peer):
            sample_round(list(group), sides, results)
    return list(results.values())


def sample_in_guest(rows: list[Row], runs: int, kernel: str) -> list[Samples]:
    scene = rows[0].scene
    options = {"yama": ["--device", "none"], "wire": ["--partner", "ndv"]}.get(scene, [])
    launcher = ["/run/guest/under-yama", "1", *places.NDV_RUN, "--"] if scene == "yama" else []
    output = subprocess.check_output([
        str(ROOT / "scripts/guest"), "--kernel", kernel, "--no-slab-checks", *options,
        "--timeout", str(120 + 60 * runs * len(rows)), "--", *launcher,
        "env", f"PYTHONPATH={ROOT}", sys.executable, "-B", __file__, "--inside-guest",
        "--runs", str(runs), *(row.name for row in rows)])
    return [Samples(fields["row"], fields["place"],
                    *([Run(**run) for run in fields[side]] for side in ("product", "peer")))
            for fields in json.loads(output)]


def as_json(results: list[Samples]) -> str:
    return json.dumps([dataclasses.asdict(samples) for samples in results]) + "\n"


def print_table(results: list[Samples]) -> None:
    rows = {row.name: row for row in ROWS}
    lines = [HEADINGS, *(table_line(rows[samples.row], samples) for samples in results)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths)), "|")
    print(f"\n{LEGEND} One processor copies 1 MiB at {machine('memcpy'):.0f} MiB/s.")


def parse_options() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], metavar="ROW",
                        help="a pattern for some of: " + ", ".join(row.name for row in ROWS))
    parser.add_argument("--runs", type=int, help="runs of each side (default 7; 5 in a guest)")
    parser.add_argument("--kernel", help="only this guest kernel, as for scripts/guest")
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
        version = ".".join(os.uname().release.split(".")[:2])
        print(as_json(sample(rows, options.runs, f"{version}, {speed}")))
        return
    if options.plot:
        plot.draw(options.plot, options.runs or 3)
        return

    results = []
    for scene, group in itertools.groupby(rows, lambda row: row.scene):
        chosen = list(group)
        if scene in ("embedded", "cluster"):
            results += sample(chosen, options.runs or 7, "host")
            continue
        usual = KERNELS.get(scene, ["oldest"])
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
