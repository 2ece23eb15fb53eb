# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""From the runs of a row to its line in the table."""

from dataclasses import dataclass, field
from statistics import median

from bench.rows import Row

# Processors that share a cache pass a line in well under this, and others in well over it.
SLOW_HANDOVER_NS = 100
ENOUGH_RUNS = 3

HEADINGS = ["Row", "Where", "Unit", "ndverbs", "Peer", "Peer's", "Ratio", "Target", "Hand-over"]
LEGEND = f"""\
Each figure is a median, with the range of its runs. Small messages are judged apart where a cache
line passes between the processors in less than {SLOW_HANDOVER_NS} ns (fast) and in more (slow), \
and the line shows
the worse. A run during which that changed counts for neither. Each needs {ENOUGH_RUNS} runs of \
ndverbs and
{ENOUGH_RUNS} of its peer; the last column has how many there were."""


@dataclass
class Run:
    figure: float
    handover: list[float]  # before and after it, in nanoseconds; empty where it does not matter

    @property
    def regime(self) -> str:
        kinds = {"fast" if time < SLOW_HANDOVER_NS else "slow" for time in self.handover}
        return kinds.pop() if len(kinds) == 1 else "neither"


@dataclass
class Samples:
    """Runs of one row in one place."""

    row: str
    place: str
    product: list[Run] = field(default_factory=list)
    peer: list[Run] = field(default_factory=list)

    def within(self, regime: str) -> "Samples":
        return Samples(self.row, self.place, *([run for run in runs if run.regime == regime]
                                               for runs in (self.product, self.peer)))

    @property
    def is_enough(self) -> bool:
        return min(len(self.product), len(self.peer)) >= ENOUGH_RUNS

    @property
    def figure(self) -> float:
        """What the target bounds."""
        return median(figures(self.product)) / median(figures(self.peer) or [1])


def figures(runs: list[Run]) -> list[float]:
    return [run.figure for run in runs]


def spread(runs: list[Run]) -> str:
    """The median, and the range."""
    if not (values := figures(runs)):
        return ""
    middle = median(values)
    digits = 0 if middle >= 50 else 1 if middle >= 10 else 2 if middle >= 0.1 else 3
    return f"{middle:.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def describe(regime: str, samples: Samples) -> str:
    counts = f"{len(samples.product)}+{len(samples.peer)}"
    if not samples.is_enough:
        return f"{regime}: too few runs ({counts})"
    handover = median(time for run in samples.product + samples.peer for time in run.handover)
    return f"{regime}, {handover:.0f} ns: {samples.figure:.2f}x ({counts})"


def verdict(row: Row, figure: float, judged: list[str], regimes: int) -> str:
    if row.target is None:
        return ""
    if row.tolerance:
        is_near = abs(figure - row.target) <= row.tolerance * row.target
        return f"{row.target:g} +-{row.tolerance:.0%} {'met' if is_near else 'MISSED'}"
    more_is_better = row.quantity.more_is_better
    reached = figure >= row.target if more_is_better else figure <= row.target
    if regimes and not judged:
        word = "not judged"
    elif reached and len(judged) < regimes:
        word = f"met where {judged[0]}"
    else:
        word = "met" if reached else "MISSED"
    return f"{'>=' if more_is_better else '<='} {row.target:g}{'x' if row.peer else ''} {word}"


def table_line(row: Row, samples: Samples) -> list[str]:
    more_is_better = row.quantity.more_is_better
    regimes = {name: samples.within(name) for name in ("fast", "slow") if row.by_handover}
    judged = {name: part for name, part in regimes.items() if part.is_enough}
    if judged:
        samples = (min if more_is_better else max)(judged.values(), key=lambda part: part.figure)
    return [row.name, samples.place, row.quantity.value, spread(samples.product), row.peer_name,
            spread(samples.peer), f"{samples.figure:.2f}x" if row.peer else "",
            verdict(row, samples.figure, list(judged), len(regimes)),
            "; ".join(describe(name, part) for name, part in regimes.items())]
