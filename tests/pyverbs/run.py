# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs rdma-core's own Python tests, as Debian's python3-pyverbs ships them, on one device.

On ndverbs the tests that are skipped must be just those that docs/verbs.md lists. On rxe none of
those may pass, which shows that ndverbs passes every test that rxe does.
"""

import argparse
import fnmatch
import gzip
import importlib
import os
import random
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

SUITE = Path(sys.prefix) / "share/doc/rdma-core/tests"
MANUAL = Path(__file__).resolve().parents[2] / "docs/verbs.md"
VENDORS = ("test_mlx5_", "test_efa", "test_cuda_")
HUGE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")


def unpack(folder):
    """Debian compresses the larger files. The package's own start would load every vendor's."""
    package = folder / "tests"
    shutil.copytree(SUITE, package, ignore=shutil.ignore_patterns("__init__.py", "*.gz"))
    for packed in SUITE.glob("*.gz"):
        (package / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    (package / "__init__.py").touch()
    return package


def flatten(suite):
    for member in suite:
        yield from flatten(member) if isinstance(member, unittest.TestSuite) else [member]


def name_of(test):
    _, module, _, method = test.id().split(".")
    return f"{module}.{method}"


def load(package, device):
    sys.path[:0] = [str(package.parent), str(package)]
    sys.argv[1:] = ["--dev", device]
    importlib.import_module("args_parser").parser.parse_args()
    modules = [f"tests.{file.stem}" for file in sorted(package.glob("test_*.py"))
               if not file.name.startswith(VENDORS)]
    return list(flatten(unittest.defaultTestLoader.loadTestsFromNames(modules)))


def loaded_release():
    return re.search(r"libibverbs\.so\.1\.\d+\.(\d+)", Path("/proc/self/maps").read_text())[1]


def listed_skips(tests):
    """The table's first column has patterns. Others count their tests, in a release each."""
    section = MANUAL.read_text().partition("## rdma-core's test suite")[2]
    headings, total, *rows = (line.split(" | ") for line in re.findall(r"^\| (.*)", section, re.M))
    column = f"In {loaded_release()}"

    def check_count(row, count):
        if column in headings and int(row[headings.index(column)]) != count:
            sys.exit(f"{MANUAL.name}: the column '{column}' should have {count} for {row[0]}")

    check_count(total, len(tests))
    listed = set()
    for row in rows:
        matches = {test for pattern in re.findall("`(.*?)`", row[0]) for test in tests
                   if fnmatch.fnmatch(name_of(test), pattern)}
        check_count(row, len(matches))
        listed |= matches
    if HUGE_PAGES.exists() and int(HUGE_PAGES.read_text()) > 0:
        listed = {test for test in listed if "_huge_" not in name_of(test)}
    return listed


def run(test):
    """Returns the outcome, and what there is to say about it."""
    result = unittest.TestResult()
    test.run(result)
    if faults := result.errors + result.failures:
        return "failed", faults[0][1]
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def would_bind_loopback(test):
    """Such an id has no device, and pyverbs follows its null pointer."""
    return (name_of(test).startswith("test_rdmacm.") and
            Path("/sys/class/infiniband/ndv0/device/net/lo").exists())


def judge_ndverbs(test, is_listed):
    if would_bind_loopback(test):
        return "skipped", "the machine has no address but loopback"
    outcome, detail = run(test)
    if outcome == "skipped" and not is_listed:
        return "failed", f"skipped, and not listed: {detail}"
    if outcome == "skipped":
        return outcome, f"docs/{MANUAL.name} gives the reason"
    if outcome == "passed" and is_listed:
        return "failed", "listed as skipped, and yet it passes"
    return outcome, detail


def judge_rxe(test):
    outcome, _ = run(test)
    return ("failed", "rxe passes it") if outcome == "passed" else ("passed", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["ndv0", "rxe0"])
    parser.add_argument("-k", metavar="TEXT", default="", help="only the tests that hold TEXT")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)

    outcomes = []
    with tempfile.TemporaryDirectory(prefix="pyverbs-", dir=os.environ["NDV_BUILD_DIR"]) as folder:
        tests = load(unpack(Path(folder)), options.device)
        listed = listed_skips(tests)
        on_rxe = options.device == "rxe0"
        for test in tests:
            if options.k not in name_of(test) or (on_rxe and test not in listed):
                continue
            # The tests choose their GIDs and sizes at random.
            random.seed(f"{options.seed} {test.id()}")
            outcome, detail = judge_rxe(test) if on_rxe else judge_ndverbs(test, test in listed)
            outcomes.append(outcome)
            if outcome != "passed":
                print(f"{outcome}: {name_of(test)}: {detail}", flush=True)
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("passed", "failed", "skipped")))
    return 0 if outcomes and "failed" not in outcomes else 1


if __name__ == "__main__":
    sys.exit(main())
