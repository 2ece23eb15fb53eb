# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The test's side of agent.py."""

import functools
import json
import select
import subprocess
import sys
from pathlib import Path

from tests.support.scene import NDV, TIMEOUT, expect, expect_equal

REGION_BYTES = 1 << 16
SUCCESS, FLUSHED, REMOTE_ACCESS_ERROR, RETRIES_EXCEEDED = 0, 5, 10, 12
QP_FATAL, DEVICE_FATAL = 1, 8
# Exponents of a QP's timeout: 4 ms, 67 ms and 4 s.
HASTY, USUAL, PATIENT = 10, 14, 20


class Agent:
    def __init__(self, scene, *options, embedded=True, inside=()):
        launcher = [*inside, *([NDV, "run", *options, "--"] if embedded else [])]
        self.program = scene.start(*launcher, sys.executable, "-B",
                                   Path(__file__).with_name("agent.py"),
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process = self.program.process

    def call(self, index, method, *arguments):
        print(json.dumps([index, method, arguments]), file=self.process.stdin, flush=True)
        expect(select.select([self.process.stdout], [], [], TIMEOUT)[0], f"the end of {method}")
        answer = self.process.stdout.readline()
        expect(answer, f"the agent to survive {method}")
        return json.loads(answer)

    def end(self, device="ndv0", port=1, gid_index=0, datagrams=False, depth=8):
        return End(self, self.call(None, "create", device, port, gid_index, datagrams, depth))

    def leave(self):
        self.process.communicate(timeout=TIMEOUT)
        self.program.finish()


class End:
    """Has the methods of the agent's End."""

    def __init__(self, agent, index):
        self.agent, self.index = agent, index
        self.identity = self.describe()
        self.qp, self.key = self.identity["qp"], self.identity["key"]

    def __getattr__(self, method):
        return functools.partial(self.agent.call, self.index, method)


def connect(one, other, timeout=PATIENT):
    one.connect(other.identity, timeout)
    other.connect(one.identity, timeout)
    return one, other


def transfer(requester, responder, verb, length, seed=1):
    """Moves new data and checks it. Returns the seconds that the request took."""
    (responder if verb == "read" else requester).fill(f"{verb} {seed}")
    if verb == "send":
        responder.receive()
    result = requester.request(verb, length)
    expect_equal(result["status"], SUCCESS)
    if verb == "send":
        expect_equal(responder.completion(), SUCCESS)
    expect_equal(responder.digest(length), requester.digest(length))
    return result["seconds"]


def qp_in(status, end):
    found, = (qp for process in status["processes"] for qp in process["qps"]
              if qp["number"] == end.qp)
    return found


def overrun(requester, responder):
    """Writes past the responder's region. Returns the words that status must have for it."""
    expect_equal(requester.request("write", 16, REGION_BYTES - 15)["status"], REMOTE_ACCESS_ERROR)
    return f"remote write of 16 B ends 1 B past region {responder.key:#x}"
