# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage: on_wire.py NDV PROGRAM [ARGUMENT...]

Runs a test program, and tells it how to start a process at each end of a wire of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile

from scripts.lib.namespaces import NETDEV, become_root, joined_namespaces

SKIPPED = 77
JUMBO_MTU = 9000


def can_make_namespaces() -> bool:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    trial = ["unshare", *user, "--net", "--mount", "ip", "link", "add", "type", "veth"]
    return subprocess.run(trial, check=False).returncode == 0


def main(ndv: str, *command: str) -> int:
    if not can_make_namespaces():
        print("skipped: this machine allows no network namespace with a veth pair")
        return SKIPPED
    become_root()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ndverbs-wire-"))
        spaces = stack.enter_context(joined_namespaces(JUMBO_MTU))
        for name, space in zip(("ONE", "OTHER"), spaces):
            os.environ[f"NDV_TEST_{name}_END"] = "\n".join(
                [*space.launcher, ndv, "run", "--fabric", f"{folder}/{name}",
                 "--netdev", NETDEV, "--"])
        return subprocess.run([ndv, "run", "--fabric", f"{folder}/test", "--", *command],
                              check=False).returncode


sys.exit(main(*sys.argv[1:]))
