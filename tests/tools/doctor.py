# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What ndv doctor says where direct access is forbidden. Yama's part is in yama.sh."""

import re
import sys

from tests.support.scene import BUILD, NDV, cases_in, expect, run_cases

FORBID = BUILD / "bench/forbid-cma"


def expect_forbidden(report, reason):
    expect(re.search(f"^note +direct access is forbidden: {reason}.*wake a thread", report, re.M),
           "the reason and the cost", report)


def case_switched_off(scene):
    expect_forbidden(scene.run("env", "NDV_NO_PLACEMENT=1", NDV, "doctor"), "NDV_NO_PLACEMENT")
    report = scene.run("env", "NDV_NO_PLACEMENT=0", NDV, "doctor")
    expect("direct access" in report and "NDV_NO_PLACEMENT" not in report, "a trial", report)


def case_filter_that_refuses(scene):
    for launcher in ([], [NDV, "run", "--"], ["env", "--ignore-signal=CHLD"]):
        expect_forbidden(scene.run(FORBID, *launcher, NDV, "doctor"), "a seccomp filter")


def case_filter_that_kills(scene):
    report = scene.run(FORBID, "--kill", NDV, "doctor", status=1)
    expect(re.search("^problem .*filter kills.*NDV_NO_PLACEMENT=1", report, re.M), "a remedy",
           report)
    report = scene.run(FORBID, "--kill", "env", "NDV_NO_PLACEMENT=1", NDV, "doctor")
    expect_forbidden(report, "NDV_NO_PLACEMENT")


if __name__ == "__main__":
    run_cases(cases_in(globals(), "doctor"), sys.argv[1:])
