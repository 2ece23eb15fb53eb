# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage, inside a guest: scenes.py PART ROUNDS. scripts/storage describes the parts."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from pathlib import Path

from scripts.lib.nodes import PARTNER, Node, Partner
from tests.storage import faults
from tests.storage.ends import Ends
from tests.support.scene import Failure, expect

HERE = Node()
OWN_ADDRESS = "192.0.2.1"


def stores_data(ends, mebibytes, reconnects=True):
    with ends.served():
        with ends.connected() as path:
            ends.verify(path, mebibytes, write=True)
        if reconnects:
            with ends.connected() as path:
                ends.verify(path, mebibytes, write=False)


def local(protocol, srq=False):
    return Ends(protocol, HERE, HERE, OWN_ADDRESS, srq)


def stores_data_without_free_memory(ends):
    """More dirty pages than there is memory for, so that reclaim has to wait for the device."""
    with ends.served(), ends.connected() as disk:
        ends.verify(disk, 16, write=True)
        fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
        ballast = int(fields["MemAvailable"].split()[0]) - (24 << 10)
        Path("/proc/sys/vm/dirty_ratio").write_text("100")
        Path("/proc/sys/vm/dirty_background_ratio").write_text("100")
        HERE.run("sh", "-ec", f"""
            mkdir -p /run/ballast; mount -t tmpfs -o size=100% tmpfs /run/ballast
            trap 'umount /run/ballast' EXIT
            fallocate -l {ballast}KiB /run/ballast/file
            dd if={disk} of={disk} bs=1M count=32 seek=32 conv=notrunc,fsync""", timeout=300)
        ends.target.run("cmp", "--bytes=32M", "/dev/ram0", "/dev/ram0", "0", "32M")
        reclaimed = [line for line in Path("/proc/vmstat").read_text().splitlines()
                     if line.startswith("pgsteal") and not line.endswith(" 0")]
        expect(reclaimed, "reclaim to have run")
        ends.verify(disk, 16, write=False)


def cases_of(part, rounds, furniture):
    if part == "quick":
        return {"nvme": lambda: stores_data(local("nvme"), 4, reconnects=False)}
    if part == "protocols":
        # Linux's SRP target warns about its own caches if it has SRQs.
        every = [local("nvme"), local("nvme", srq=True), local("nfs"), local("srp"), local("iser")]
        cases = {ends.protocol + ", with SRQs" * ends.srq: functools.partial(stores_data, ends, 16)
                 for ends in every}
        return cases | {
            "nvme, short of memory": lambda: stores_data_without_free_memory(local("nvme"))}
    partner = furniture.enter_context(contextlib.closing(Partner()))
    outward = Ends("nvme", partner, HERE, PARTNER[0])
    if part == "rxe":
        inward = Ends("nvme", HERE, partner, OWN_ADDRESS)
        return {"nvme, to a target on rxe": lambda: stores_data(outward, 4),
                "nvme, from an initiator on rxe": lambda: stores_data(inward, 4),
                "nvme, to rxe, short of memory": lambda: stores_data_without_free_memory(outward)}
    # The debug kernel takes most of a round to allocate queues of the usual size.
    outward.queue_size = 16
    faults.prepare(outward)
    furniture.callback(outward.step, HERE, "disconnect")
    return {f"nvme, {rounds} times {name}": functools.partial(faults.endure, outward, fault, rounds)
            for name, fault in faults.FAULTS.items()}


def passes(name, case):
    started = time.monotonic()
    try:
        case()
    except (Failure, OSError, subprocess.SubprocessError) as error:
        log = HERE.run("dmesg").splitlines()[-12:]
        print(f"FAILED  {name}: {error}", error.__context__ or "", *log, sep="\n", flush=True)
        return False
    print(f"ok      {name} ({time.monotonic() - started:.1f} s)", flush=True)
    return True


def main():
    with contextlib.ExitStack() as furniture:
        cases = cases_of(sys.argv[1], int(sys.argv[2]), furniture)
        passed = sum(passes(f"{os.uname().release}: {name}", case) for name, case in cases.items())
    print(f"{passed} passed, {len(cases) - passed} failed")
    sys.exit(passed != len(cases))


if __name__ == "__main__":
    main()
