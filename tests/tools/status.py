# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ndv status and ndv doctor on an embedded fabric, and the shapes that it can have."""

import itertools
import json
import os
import re
import shutil
import sys

from tests.support.scene import BUILD, NDV, cases_in, expect, expect_equal, run_cases
from tests.tools.agents import (PATIENT, REGION_BYTES, SUCCESS, Agent, connect, overrun, qp_in,
                                transfer)


def case_status_without_a_fabric(scene):
    expect_equal(scene.status()["fabric"], None)
    expect(not scene.fabric.exists(), "status to create nothing")


def case_status_under_a_run_lists_its_devices(scene):
    def devices(*options):
        report = scene.ndv("run", "--devices", 2, "--", NDV, "status", "--json", *options)
        return [(device["name"], device["ports"][0]["state"])
                for device in json.loads(report)["devices"]]

    expect_equal(devices(), [("ndv0", "active"), ("ndv1", "active")])
    (scene.folder / "other").mkdir(0o700)
    expect_equal(devices("--fabric", "other"), [])
    Agent(scene).end()
    scene.ndv("fault", "port-down")
    expect_equal(devices(), [("ndv0", "down"), ("ndv1", "active")])


def case_status_of_a_connection(scene):
    sender, receiver = connect(Agent(scene).end(), Agent(scene).end())
    transfer(sender, receiver, "write", 5000)
    transfer(sender, receiver, "send", 7)
    status = scene.status()
    expect_equal(status["devices"][0], {
        "name": "ndv0", "host": "embedded", "node": f"netns-{os.stat('/proc/self/ns/net').st_ino}",
        "ports": [{"number": 1, "state": "active", "link_layer": "ethernet", "netdev": None}]})
    expect_equal(qp_in(status, sender), {
        "device": "ndv0", "port": 1, "number": sender.qp, "type": "RC", "state": "RTS",
        "peer": {"number": receiver.qp, "gid": "fe80::24e:44ff:fe56:1"}, "error": None,
        "counters": {"completed_requests": 2, "completed_bytes": 5007,
                     "served_requests": 0, "served_bytes": 0}})
    process, = (one for one in status["processes"] if one["pid"] == receiver.agent.process.pid)
    expect_equal(process["counters"]["served_bytes"], 5007)
    expect_equal(process["regions"], [{
        "device": "ndv0", "key": receiver.key, "address": receiver.identity["address"],
        "length": REGION_BYTES,
        "access": ["local_write", "remote_write", "remote_read", "remote_atomic"]}])

    text = scene.ndv("status")
    for line in (f"process {sender.agent.process.pid} (python3, embedded)",
                 f"QP {sender.qp:#x} on ndv0: RC, RTS, to QP {receiver.qp:#x} at fe80::",
                 f"region {receiver.key:#x} on ndv0: 65536 B", "completed_bytes 5007"):
        expect(line in text, repr(line), text)

    sender.agent.leave()
    receiver.agent.leave()
    counters = scene.status()["fabric"]["counters"]
    expect_equal((counters["completed_bytes"], counters["served_bytes"]), (5007, 5007))


def case_status_explains_an_error(scene):
    requester, responder = connect(Agent(scene).end(), Agent(scene).end())
    words = overrun(requester, responder)
    status = scene.status()
    expect_equal((qp_in(status, responder)["state"], qp_in(status, responder)["error"]),
                 ("ERR", words))
    expect(qp_in(status, requester)["error"], "a reason at the requester")
    counters = status["fabric"]["counters"]
    expect_equal((counters["requester_errors"], counters["responder_errors"]), (1, 1))
    expect(f"error: {words}\n" in scene.ndv("status"), "the reason in the text")


def case_status_names_unequal_path_mtus(scene):
    agents = Agent(scene), Agent(scene)
    for verb, mtus in itertools.product(("send", "write", "read"), ((512, 2048), (2048, 512))):
        requester, responder = (agent.end() for agent in agents)
        requester.connect(responder.identity, PATIENT, mtus[0])
        responder.connect(requester.identity, PATIENT, mtus[1])
        responder.receive()
        expect(requester.request(verb, 5000)["status"] != SUCCESS, f"the {verb} to fail")
        # The side that is sent the data finds the fault.
        words = qp_in(scene.status(), requester if verb == "read" else responder)["error"] or ""
        expect("path MTU" in words and {"512", "2048"} <= set(re.findall(r"\d+", words)),
               f"both path MTUs after a {verb}", words)
        expect(f"error: {words}\n" in scene.ndv("status"), "the reason in the text")


def case_status_of_a_stopped_process(scene):
    stopped, running = Agent(scene).end(), Agent(scene).end()
    with stopped.agent.program.stopped():
        text = scene.start(NDV, "status")
        status = scene.status()
        expect("may be stopped: 1" in text.finish(), "a line about it", text.output())
    expect_equal(status["fabric"]["silent_processes"], 1)
    expect_equal(qp_in(status, running)["number"], running.qp)
    expect_equal(qp_in(scene.status(), stopped)["number"], stopped.qp)


def case_status_watch(scene):
    watcher = scene.start(NDV, "status", "--watch", "--json")
    watcher.wait_for("\n")
    end = Agent(scene).end()
    watcher.wait_for(f'"key":{end.key}')
    reports = [json.loads(line) for line in watcher.output().split("\n")[:-1]]
    expect_equal(reports[0]["processes"], [])
    expect_equal(qp_in(reports[-1], end)["type"], "RC")


def case_status_keeps_names_as_text(scene):
    name = b'a"\x1b[2J\xff\xc2\x9b'.decode(errors="surrogateescape")
    (scene.folder / name).symlink_to(shutil.which("ibv_asyncwatch"))
    scene.start(NDV, "run", "--", f"./{name}").wait_for("async event FD")
    expect_equal(scene.status()["processes"][0]["command"], 'a"\x1b[2J\ufffd\x9b')
    text = scene.ndv("status")
    expect('(a"?[2J' in text and not re.search("[\x1b\x9b]", text), "no control character", text)


def case_doctor(scene):
    for launcher in ([], ["run", "--", NDV]):
        report = scene.ndv(*launcher, "doctor")
        expect("provider fits" in report and "can be joined" in report, "good news", report)
    report = scene.ndv("run", "--", "env", "-u", "LD_PRELOAD", NDV, "doctor", status=1)
    expect("LD_PRELOAD" in report, "the lost variable", report)

    scene.fabric.chmod(0o777)
    report = scene.ndv("doctor", status=1)
    expect(re.search(f"^problem .*{scene.fabric}.*--fabric", report, re.M), "a remedy", report)

    (scene.folder / "bin").mkdir()
    report = scene.run(shutil.copy(BUILD / "bin/ndv", scene.folder / "bin"), "doctor", status=1)
    expect(re.search("^problem .*libndverbs-preload.so.*Install", report, re.M), "a remedy", report)


def case_several_devices_and_ports(scene):
    shape = ("--devices", 2, "--ports", 3)
    listing = scene.ndv("run", *shape, "--", "ibv_devinfo")
    expect_equal(sorted(re.findall(r"hca_id:\s+(\S+)", listing)), ["ndv0", "ndv1"])
    expect_equal(listing.count("PORT_ACTIVE"), 6)
    expect_equal(len(set(re.findall(r"node_guid:\s+(\S+)", listing))), 2)
    expect_equal(scene.ndv("run", "--", "ibv_devinfo").count("PORT_ACTIVE"), 1)

    one, other = connect(Agent(scene, *shape).end("ndv0", 2), Agent(scene, *shape).end("ndv1", 3))
    transfer(one, other, "write", 4097)
    status = scene.status()
    expect_equal([len(device["ports"]) for device in status["devices"][:2]], [3, 3])
    expect_equal([(qp_in(status, end)["device"], qp_in(status, end)["port"])
                  for end in (one, other)], [("ndv0", 2), ("ndv1", 3)])


run_cases(cases_in(globals(), "ndv"), sys.argv[1:])
