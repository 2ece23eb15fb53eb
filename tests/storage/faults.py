# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Faults under NVMe-oF I/O. The initiator is this guest, and the ends take turns at failing."""

import contextlib
import glob
import itertools
import mmap
import os
import random
import threading
import time
from pathlib import Path

from tests.support.scene import expect, until

VERIFIED_MIB = 2
LOAD_OFFSET = 2 * VERIFIED_MIB << 20
SIZES = (512, 4096, 16384, 131072)
CONTROLLERS = Path("/sys/class/nvme")


class Load:
    """Threads that write blocks and read them back. A request may fail, but never be wrong."""

    def __init__(self):
        self.checked = [0] * len(SIZES)
        self.wrong = []
        self.running = True
        self.threads = [threading.Thread(target=self.run, args=(index,), daemon=True)
                        for index in range(len(SIZES))]
        for thread in self.threads:
            thread.start()

    def run(self, index):
        buffer = mmap.mmap(-1, SIZES[index])
        stamps = itertools.count()
        while self.running:
            with contextlib.suppress(OSError, IndexError):
                file = os.open(disk(), os.O_RDWR | os.O_DIRECT)
                try:
                    while self.running:
                        self.check_block(index, file, buffer, next(stamps))
                finally:
                    os.close(file)
            time.sleep(0.1)

    def check_block(self, index, file, buffer, stamp):
        offset = LOAD_OFFSET + (index << 22) + stamp % 32 * len(buffer)
        data = random.Random(stamp * len(SIZES) + index).randbytes(len(buffer))
        buffer[:] = data
        if os.pwritev(file, [buffer], offset) != len(data):
            raise OSError("the disk has gone")
        buffer[:] = b"\xff" * len(data)
        if os.preadv(file, [buffer], offset) != len(data):
            raise OSError("the disk has gone")
        if buffer[:] != data:
            self.wrong.append((offset, stamp))
        self.checked[index] += 1

    def await_progress(self, blocks=2):
        before = list(self.checked)
        until(lambda: all(now >= then + blocks for now, then in zip(self.checked, before)),
              "every thread's I/O to go on")
        expect(not self.wrong, "what was written", self.wrong)

    def close(self):
        self.running = False
        for thread in self.threads:
            thread.join(60)
            expect(not thread.is_alive(), "the I/O to end")


def controller():
    path, = CONTROLLERS.iterdir()
    return path


def reset(ends, node, load):
    if node is ends.initiator:
        (controller() / "reset_controller").write_text("1")
    else:
        (controller() / "delete_controller").write_text("1")
        ends.connect()


def port_down(ends, node, load):
    # One command, since the partner hears nothing meanwhile.
    node.run("sh", "-ec", "ip link set eth0 down; sleep 0.5; ip link set eth0 up")


def loss(ends, node, load):
    def dropped():
        return " (dropped 0," not in node.run("tc", "-s", "qdisc", "show", "dev", "eth0")

    node.run("tc", "qdisc", "add", "dev", "eth0", "root", "netem", "loss", "1%")
    try:
        until(dropped, "a loss")
        load.await_progress()
    finally:
        node.run("tc", "qdisc", "delete", "dev", "eth0", "root")


def delete_link(ends, node, load):
    # A target cannot say that it has gone, so the initiator learns it from a request's timeout.
    if node is ends.target:
        set_patience(4)
    node.run("sh", "-ec", "rdma link delete ndv0; rdma link add ndv0 type ndverbs netdev eth0")
    until(lambda: "ffff:c000" in node.read("/sys/class/infiniband/ndv0/ports/1/gids/1"), "a GID")
    # The controller goes with the initiator's device, unless it was between two connections.
    if not any(CONTROLLERS.iterdir()):
        ends.connect()
    set_patience(30)


def disk():
    return glob.glob("/dev/nvme*n1")[0]


def set_patience(seconds):
    """For how long a request waits before the initiator connects anew."""
    # With multipath, only the hidden disk of the path has this file.
    path, = Path("/sys/block").glob("nvme*/queue/io_timeout")
    path.write_text(str(1000 * seconds))


def prepare(ends):
    """The target stays: Linux 6.1 reports a lock order of its own once a port has been removed."""
    # A listener on every address outlives the device.
    ends.step(ends.target, "serve", "0.0.0.0")
    ends.verify(ends.connect(), VERIFIED_MIB, write=True)


def endure(ends, fault, rounds):
    with contextlib.closing(Load()) as load:
        load.await_progress()
        for node in itertools.islice(itertools.cycle((ends.initiator, ends.target)), rounds):
            fault(ends, node, load)
            load.await_progress()
    ends.verify(disk(), VERIFIED_MIB, write=False)


FAULTS = {"rdma link delete": delete_link, "reset or reconnect": reset,
          "port down and up": port_down, "1% loss": loss}
