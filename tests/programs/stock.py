# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs the distribution's own verbs programs on a device, and checks what they print."""

import argparse
import contextlib
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from scripts.lib.pairs import PairError, perftest_rows, run_pair

BUILD = Path(os.environ["NDV_BUILD_DIR"])
IN_GUEST = "NDV_GUEST_ACCEL" in os.environ and Path("/run/guest").exists()
PINGPONG_ITERATIONS = 32 if IN_GUEST else 1000
PERFTEST_ITERATIONS = 20 if IN_GUEST else 200
TIMEOUT = 120 if IN_GUEST else 60
NOBODY = 65534

RC_PINGPONGS = [f"ibv_rc_pingpong{events}{size}" for events in ("", " -e")
                for size in ("", " -s 1", " -s 4097", " -s 1048576")]
GROUPS = {
    "rc": ["ibv_devinfo", *RC_PINGPONGS],
    "pingpong": ["ibv_srq_pingpong", "ibv_uc_pingpong", "ibv_ud_pingpong", "ibv_rc_pingpong -N",
                 "ibv_rc_pingpong -t"],
    "perftest": [*(f"ib_{verb}_{measure} -a" for verb in ("send", "write", "read")
                   for measure in ("lat", "bw")),
                 "ib_atomic_lat", "ib_atomic_bw", "ib_send_bw -c UC", "ib_send_bw -c UD -s 1024"],
}


@dataclass
class Host:
    """A way to reach a device: the words that go before a program's own."""

    launcher: list[str]
    device: str = "ndv0"


def embedded_host(stage, wrapper=(), options=()):
    """ndv run, without privileges or locked memory, from a copy that any user can read."""
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, stage / part, symlinks=True)
    home = stage / "home"
    home.mkdir(0o700)
    launcher = [*wrapper, "prlimit", "--memlock=0"]
    if os.geteuid() == 0:
        subprocess.run(["chmod", "-R", "a+rX", stage / "bin", stage / "lib"], check=True)
        stage.chmod(0o755)
        os.chown(home, NOBODY, NOBODY)
        launcher += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    launcher += ["env", "-i", "-C", str(home), "PATH=/usr/bin:/bin", f"XDG_RUNTIME_DIR={home}"]
    return Host([*launcher, str(stage / "bin/ndv"), "run", *options, "--"])


HOSTS = {
    "embedded": embedded_host,
    "no-cma": lambda stage: embedded_host(stage, [str(BUILD / "bench/forbid-cma")]),
    "strict": lambda stage: embedded_host(stage, options=["--strict"]),
    "kernel": lambda stage: Host([]),
    "rxe": lambda stage: Host([], "rxe0"),
}


class WrongOutput(Exception):
    pass


def expect(condition, what, output):
    if not condition:
        raise WrongOutput(f"expected {what}, in:\n{output}")


def check_devinfo(host, words):
    result = subprocess.run(host.launcher + words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, timeout=TIMEOUT)
    expect(result.returncode == 0, "status 0", result.stdout)
    devices = re.findall(r"hca_id:\s+(\S+)", result.stdout)
    expect(devices == [host.device], f"{host.device} alone", result.stdout)
    expect("PORT_ACTIVE" in result.stdout, "an active port", result.stdout)


def check_pingpong(host, words):
    command = [*host.launcher, *words, "-g", "0", "-c", "-n", str(PINGPONG_ITERATIONS)]
    outputs = run_pair(command, command, TIMEOUT)
    for output in (outputs.server, outputs.client):
        expect(f"\n{PINGPONG_ITERATIONS} iters in " in output, "every iteration", output)
        # A failed check of the data does not change the exit status.
        expect("invalid data" not in output, "intact data", output)
        if "-t" in words:
            expect("completion clock cycles" in output, "timestamps", output)


def check_perftest(host, words):
    # -F: a processor whose frequency changes is no error here.
    command = [*host.launcher, *words, "-F", "-n", str(PERFTEST_ITERATIONS)]
    output = run_pair(command, command, TIMEOUT).client
    rows = perftest_rows(output)
    if "-a" in words:
        expect([row[0] for row in rows] == [2**n for n in range(1, 24)], "2 B to 8 MiB", output)
    expect({row[1] for row in rows} == {PERFTEST_ITERATIONS}, "every iteration", output)
    expect(all(math.isfinite(value) for row in rows for value in row), "finite figures", output)


def passes(name, host, case):
    words = case.split()
    if words[0] == "ibv_devinfo":
        check = check_devinfo
    else:
        check = check_pingpong if words[0].endswith("pingpong") else check_perftest
    start = time.monotonic()
    try:
        check(host, words)
    except (PairError, WrongOutput, subprocess.TimeoutExpired) as error:
        print(f"FAILED  {name}: {case}: {error}", flush=True)
        return False
    print(f"ok      {name}: {case} ({time.monotonic() - start:.1f} s)", flush=True)
    return True


def selection(text):
    host, _, groups = text.partition(":")
    if host not in HOSTS or not set(groups.split(",")) <= set(GROUPS):
        raise argparse.ArgumentTypeError(
            f"hosts are {', '.join(HOSTS)}; groups are {', '.join(GROUPS)}")
    return host, [case for group in groups.split(",") for case in GROUPS[group]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selections", type=selection, nargs="+", metavar="HOST:GROUP[,GROUP...]")
    parser.add_argument("-k", metavar="TEXT", default="", help="only the cases that hold TEXT")
    options = parser.parse_args()

    results = []
    with contextlib.ExitStack() as stack:
        for name, cases in options.selections:
            # Not in TMPDIR, which the unprivileged user may be unable to enter.
            stage = stack.enter_context(tempfile.TemporaryDirectory(prefix="ndv-", dir="/tmp"))
            host = HOSTS[name](Path(stage))
            results += [passes(name, host, case) for case in cases if options.k in case]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
