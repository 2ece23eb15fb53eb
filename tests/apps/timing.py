# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What qperf and libfabric get from a network's timing, and so need from a fabric."""

import os
import sys
from pathlib import Path

from tests.apps.applications import ADDRESS, enter_own_network
from tests.support.scene import NDV, cases_in, expect_equal, run_cases


def case_late_listener_and_early_disconnection(scene):
    if OBSTACLE:
        raise OBSTACLE
    peer = [NDV, "run", "--", sys.executable, "-B", Path(__file__).with_name("hasty_peer.py"),
            ADDRESS]
    # When the client goes on, the acknowledgements race with the disconnection.
    for _ in range(4):
        server = scene.start(*peer)
        server.wait_for_stop()
        client = scene.start(*peer, server.process.pid)
        client.wait_for_stop()
        server.wait_for_stop()
        client.resume()
        client.wait_for_stop()
        server.resume()
        server.wait_for("disconnected")
        client.resume()
        expect_equal(client.finish(), "64 sent\n")
        server.finish()


# pyverbs can bind only an address that gives it a device, which a loopback address does not.
OBSTACLE = None if "NDV_OWN_NETWORK" in os.environ else enter_own_network()
run_cases(cases_in(globals(), "timing"), sys.argv[1:])
