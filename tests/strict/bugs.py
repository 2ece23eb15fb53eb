# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage: bugs.py SEEDS [TEXT...]

Runs each program of examples/bugs/ under that many seeds. Its bug must show for 95% of them, and
with --fixed it must be clean for all.
"""

import functools
import json
import os
import sys
from pathlib import Path

from tests.apps.applications import enter_own_network
from tests.support.scene import BUILD, NDV, expect, expect_equal, run_cases

# The kind of report, some words of it, and the stacks that it has.
REPORTED = {
    "reused_buffer": ("buffer-changed", "a send of 1024 B", ["posted", "registered"]),
    "missing_fence": ("missing-fence", "lacks IBV_SEND_FENCE", ["posted", "read posted"]),
    "freed_buffer": ("memory-gone", "A receive uses", ["posted", "freed", "registered"]),
    "replaced_pages": ("memory-gone", "The peer uses", ["unmapped or replaced", "registered"]),
    "early_deregistration": ("memory-gone", "A request uses",
                             ["posted", "deregistered", "registered"]),
    "read_depth": ("ends-disagree", "max_dest_rd_atomic is 2", ["connected"]),
    "path_mtu": ("ends-disagree", "MTU is 512, but its peer's is 1024", ["connected"]),
    "swapped_psns": ("ends-disagree", "rq_psn is 0xc8, but its peer's sq_psn is 0x64",
                     ["connected"]),
    "wrong_qp_number": ("ends-disagree", "dest_qp_num", ["connected"]),
    "gid_family": ("ends-disagree", "is an IPv4 address", ["addressed"]),
    "unsignalled_sends": ("queues", "16 unsignalled", ["refused"]),
    "small_cq": ("queues", "overruns its CQ, which holds 4", ["posted", "CQ created"]),
    "unacknowledged_event": ("queues", "not acknowledged: 1", ["destroyed"]),
}
# The device cannot see these, but it makes the program's own check fail.
FAILING = {
    "early_read_result": "buffer[0] == 42",
    "unpolled_receive": "buffer[0] == round",
    "overtaken_read": "*old_value == round",
    "completion_order": "fixed || first == IBV_WC_SEND",
    "relaxed_flag": "buffer[0] == round",
    "failed_opcode": "fixed ? flushed.wr_id == 1 : flushed.opcode == IBV_WC_RECV",
}


def attempt(scene, name, seed, *arguments):
    file = scene.folder / "reports.jsonl"
    program = scene.start(NDV, "run", "--strict", "--seed", seed, "--report", file, "--",
                          BUILD / "examples/bugs" / name, *arguments)
    status = program.process.wait(60)
    return status, program.output(), [json.loads(line) for line in file.read_text().splitlines()]


def shows(scene, name, seed):
    status, output, reports = attempt(scene, name, seed)
    if name in FAILING:
        expect_equal(reports, [])
        return status == 1 and f"expected {FAILING[name]}\n" in output and f"seed {seed}" in output
    if not reports:
        return False
    kind, words, stacks = REPORTED[name]
    expect_equal(len(reports), 1)
    report, = reports
    expect_equal((report["kind"], [stack["what"] for stack in report["stacks"]]), (kind, stacks))
    expect(status != 0 and words in report["message"] and report["message"] in output, words)
    for stack in report["stacks"]:
        expect(stack["frames"][-1]["file"].endswith(f"/{name}.c"), "a stack that ends in main()")
    return True


def check(name, scene):
    if name == "gid_family" and OBSTACLE:
        raise OBSTACLE
    shown = 0
    for seed in range(1, SEEDS + 1):
        shown += shows(scene, name, seed)
        expect_equal(attempt(scene, name, seed, "--fixed"), (0, "", []))
        scene.programs.clear()
    print(f"{name}: {shown} of {SEEDS} seeds")
    expect(shown >= 0.95 * SEEDS, "the bug to show for 95% of the seeds")


SEEDS = int(sys.argv[1])
# One example needs an IPv4 address.
OBSTACLE = None if "NDV_OWN_NETWORK" in os.environ else enter_own_network()
NAMES = [file.stem for file in sorted((Path(__file__).parents[2] / "examples/bugs").glob("*.c"))]
expect_equal(set(NAMES), {"pair", *REPORTED, *FAILING})
run_cases({f"bugs: {name}": functools.partial(check, name) for name in NAMES if name != "pair"},
          sys.argv[2:])
