# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A target and an initiator, and fio between them."""

import contextlib
import json
from dataclasses import dataclass

from scripts.lib.nodes import Node
from tests.support.scene import expect

TIMEOUT = 300


@dataclass
class Ends:
    protocol: str
    target: Node
    initiator: Node
    address: str
    srq: bool = False
    queue_size: int = 128

    def step(self, node, name, address=None):
        return node.run("env", f"STORAGE_SRQ={int(self.srq)}", f"STORAGE_QUEUE={self.queue_size}",
                        "/run/guest/storage", name, self.protocol, address or self.address,
                        timeout=TIMEOUT)

    def connect(self):
        """Returns the disk or the file."""
        return self.step(self.initiator, "connect").splitlines()[-1]

    @contextlib.contextmanager
    def served(self):
        self.step(self.target, "serve")
        try:
            yield
        finally:
            self.step(self.target, "stop")

    @contextlib.contextmanager
    def connected(self):
        path = self.connect()
        try:
            yield path
        finally:
            self.step(self.initiator, "disconnect")

    def verify(self, path, mebibytes, write):
        """Covers twice that much, with requests of all sizes and with long ones."""
        common = ["--output-format=json", f"--filename={path}", "--ioengine=libaio", "--direct=1",
                  "--verify=crc32c", "--verify_fatal=1", "--verify_state_save=0", "--thread",
                  f"--size={mebibytes}M", f"--verify_only={int(not write)}"]
        mixed = ["--name=mixed", "--rw=randwrite", "--bsrange=512-128k", "--iodepth=16",
                 "--iomem_align=512"]
        long = ["--name=long", "--rw=write", "--bs=1M", "--iodepth=4", f"--offset={mebibytes}M"]
        output = self.initiator.run("fio", *common, *mixed, *long, timeout=TIMEOUT)
        for job in json.loads(output[output.index("{"):])["jobs"]:
            expect(job["error"] == 0 and job["read"]["io_bytes"] == mebibytes << 20,
                   f"{job['jobname']} to verify {mebibytes} MiB", output)
