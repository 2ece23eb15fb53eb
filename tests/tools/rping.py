# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Runs rping, whose server gives no sign that it listens."""

from tests.support.scene import TIMEOUT, expect


def rping(scene, server_launcher, client_launcher, address):
    command = ["rping", "-a", address, "-C", 3, "-V", "-v"]
    server = scene.start(*server_launcher, *command, "-s")

    def served_client():
        client = scene.start(*client_launcher, *command, "-c")
        client.process.wait(TIMEOUT)
        too_early = any(event in client.output() for event in ("REJECTED", "ADDR_ERROR"))
        return not too_early and client

    output = server.wait_until(served_client, "a connection").finish()
    expect("rdma-ping-2" in output, "three pings", output)
    server.finish()
