# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Whole clusters: the example, a crowd of nodes, and the recipe of docs/cluster.md."""

import os
import re
import shutil
import sys
from pathlib import Path

from tests.support.scene import (BUILD, NDV, Skip, cases_in, expect, expect_equal,
                                 namespace_command, run_cases)

ROOT = Path(__file__).parents[2]


def unprivileged(scene):
    """A folder with the build and the example that anybody can read, and the words to use it."""
    if os.geteuid() != 0:
        return BUILD, []
    copy = scene.folder / "build"
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, copy / part, symlinks=True,
                        ignore=shutil.ignore_patterns("*.a"))
    (copy / "examples").mkdir()
    shutil.copy(BUILD / "examples/replicated_counter", copy / "examples")
    scene.folder.chmod(0o755)
    return copy, ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "env",
                  f"LD_LIBRARY_PATH={copy}/lib"]


def case_the_replicated_counter(scene):
    build, launcher = unprivileged(scene)
    script = shutil.copy(ROOT / "examples/replicated_counter.sh", scene.folder)
    output = scene.run(*launcher, script, build / "bin/ndv", build / "examples/replicated_counter")
    expect("no number was given out twice" in output, "the verdict", output)


def case_64_nodes(scene):
    names = [f"n{index}" for index in range(64)]
    scene.ndv("fault", "link", ",".join(names), ",".join(names), "--latency", "1ms", "--jitter",
              "200us")
    nodes = []
    for index, name in enumerate(names):
        nodes.append(scene.start(NDV, "run", "--node", name, "--", BUILD / "tests/mesh", index, 64))
        nodes[-1].wait_for("listening")
    for node in nodes:
        expect(node.finish().endswith("done\n"), "every message")
    traffic = scene.status()["fabric"]["traffic"]
    expect_equal(len(traffic), 64 * 63)
    expect(all(link["counters"]["bytes"] >= 20_000 for link in traffic), "their bytes")


def case_the_recipe_for_namespaces(scene):
    build, launcher = unprivileged(scene)
    namespace_command("--net")
    if scene.start(*launcher, "unshare", "--map-root-user", "--net", "true").process.wait() != 0:
        raise Skip("this user cannot make namespaces")
    recipe = re.search(r"```sh\n(unshare .*?)```", (ROOT / "docs/cluster.md").read_text(), re.S)[1]
    output = scene.run(*launcher, "env", f"PATH={build}/bin:/usr/sbin:{os.environ['PATH']}", "sh",
                       "-c", recipe)
    expect_equal(output.count("ping data: rdma-ping"), 3)


run_cases(cases_in(globals(), "scenarios"), sys.argv[1:])
