# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The instructions that one message takes, as callgrind counts them in bench/steps."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.measures import Quantity, figure_of
from bench.places import BUILD, NDV_RUN

STEPS = BUILD / "bench/steps"


def instructions_outside(program: Path, dump: str) -> int:
    """Adds up the functions' own costs. The line after a call repeats the cost of the callee."""
    total, is_counted, previous = 0, False, ""
    for line in dump.splitlines():
        if line.startswith("ob="):
            is_counted = Path(line.removeprefix("ob=")).name != program.name
        elif is_counted and line[:1].isdigit() and not previous.startswith("calls="):
            total += sum(map(int, line.split()[1:]))
        previous = line
    return total


@dataclass(frozen=True)
class Instructions:
    side: str
    pattern: str

    def run(self, quantity: Quantity, size: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            messages = figure_of(
                *NDV_RUN, "--", "valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no",
                "--fair-sched=yes", "--compress-strings=no", "--compress-pos=no",
                f"--callgrind-out-file={folder}/%p", str(STEPS), self.pattern)
            dumps = [file.read_text() for file in Path(folder).iterdir()]
        (dump,) = (dump for dump in dumps if f"Client Request: {self.side}\n" in dump)
        return instructions_outside(STEPS, dump) / messages
