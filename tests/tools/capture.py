# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ndv run --capture, as tshark reads it."""

import random
import sys

from tests.support.scene import NDV, cases_in, expect, expect_equal, run_cases
from tests.tools.agents import SUCCESS, Agent, connect, overrun, transfer
from tests.tools.rping import rping

FIELDS = ("infiniband.bth.opcode", "infiniband.bth.destqp", "infiniband.bth.psn",
          "infiniband.aeth.syndrome", "infiniband.reth.dmalen", "infiniband.mad.attributeid",
          "data.data", "ip.src", "ipv6.src", "ip.checksum.status", "_ws.malformed")
SEND, WRITE, READ, READ_DATA = [0, 1, 2], [6, 7, 8], [12], [13, 14, 15]
WRITE_ONLY, ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, FETCH_ADD, DATAGRAM = 10, 17, 18, 20, 100
ACCESS_NAK = 0x62
LENGTH = 2501  # three packets, and the last is padded
CAPTURE = ("--capture", "a capture.pcap")


def packets_in(scene, name=CAPTURE[1]):
    output = scene.run("tshark", "-n", "-r", name, "-o", "ip.check_checksum:TRUE", "-T", "fields",
                       *(word for field in FIELDS for word in ("-e", field)))
    packets = [dict(zip(FIELDS, line.split("\t"))) for line in output.splitlines() if "\t" in line]
    for packet in packets:
        expect(packet["infiniband.bth.opcode"] and not packet["_ws.malformed"] and
               packet["ip.checksum.status"] in ("", "1"), "a good RoCEv2 packet", packet)
    return packets


def column(packets, field):
    return [int(packet[field], 0) for packet in packets if packet[field]]


def exchange(requester, responder):
    for verb in ("send", "write", "read"):
        transfer(requester, responder, verb, LENGTH)
    expect_equal(requester.request("add", 8)["status"], SUCCESS)
    overrun(requester, responder)


def check_exchange(packets, requester, responder):
    requests, answers = ([one for one in packets if int(one["infiniband.bth.destqp"], 0) == end.qp]
                         for end in (responder, requester))
    expect_equal(column(requests, "infiniband.bth.opcode"),
                 [*SEND, *WRITE, *READ, FETCH_ADD, WRITE_ONLY])
    expect_equal(column(requests, "infiniband.bth.psn"), [0, 1, 2, 3, 4, 5, 6, 9, 10])
    expect_equal(column(requests, "infiniband.reth.dmalen")[:2], [LENGTH, LENGTH])
    expect_equal(column(answers, "infiniband.bth.opcode"),
                 [ACKNOWLEDGE, ACKNOWLEDGE, *READ_DATA, ATOMIC_ACKNOWLEDGE, ACKNOWLEDGE])
    expect_equal(column(answers, "infiniband.bth.psn"), [2, 5, 6, 7, 8, 9, 10])
    expect_equal(column(answers, "infiniband.aeth.syndrome")[-1], ACCESS_NAK)
    for verb, parts in (("send", requests[:3]), ("write", requests[3:6]), ("read", answers[2:5])):
        payload = bytes.fromhex("".join(part["data.data"] for part in parts))
        expect_equal(payload[:LENGTH], random.Random(f"{verb} 1").randbytes(1 << 16)[:LENGTH])


def case_shared_by_processes(scene):
    """Each packet is there once, whether it stays in a process or passes between two."""
    first = Agent(scene, *CAPTURE)
    ends = [first.end(), first.end(), first.end(), Agent(scene, *CAPTURE).end()]
    pairs = [connect(*ends[:2]), connect(*ends[2:])]
    for pair in pairs:
        exchange(*pair)
    sender, receiver = connect(first.end(datagrams=True), ends[3].agent.end(datagrams=True))
    receiver.receive()
    sender.request("send", 100)
    receiver.completion()
    packets = packets_in(scene)
    for pair in pairs:
        check_exchange(packets, *pair)
    expect_equal(column(packets, "infiniband.bth.opcode").count(DATAGRAM), 1)


def case_on_one_side(scene):
    captured, other = Agent(scene, *CAPTURE), Agent(scene)
    pairs = [connect(captured.end(), other.end()), connect(other.end(), captured.end())]
    for pair in pairs:
        exchange(*pair)
    packets = packets_in(scene)
    for pair in pairs:
        check_exchange(packets, *pair)


def case_of_the_connection_manager(scene):
    launcher = [NDV, "run", *CAPTURE, "--"]
    rping(scene, launcher, ["env", f"NDV_CAPTURE={scene.folder / CAPTURE[1]}", NDV, "run", "--"],
          "127.0.0.1")
    packets = packets_in(scene)
    request, reply, ready, disconnect = 0x10, 0x13, 0x14, 0x15
    messages = column(packets, "infiniband.mad.attributeid")
    expect_equal(messages[messages.index(reply) - 1:][:4], [request, reply, ready, disconnect])
    expect_equal(column(packets, "infiniband.bth.opcode").count(*READ), 3)
    expect_equal({packet["ip.src"] for packet in packets}, {"127.0.0.1"})


def case_that_cannot_be_written(scene):
    scene.run("mkfifo", "a pipe")
    for name in ("missing/capture.pcap", "/dev/full", "a pipe"):
        expect(name in scene.ndv("run", "--capture", name, "--", "touch", "ran", status=125), name)
    expect(not (scene.folder / "ran").exists(), "the command not to run")


run_cases(cases_in(globals(), "capture"), sys.argv[1:])
