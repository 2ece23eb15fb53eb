# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ndv fault."""

import re
import sys

from tests.support.scene import NDV, cases_in, expect, expect_equal, run_cases, until
from tests.tools.agents import (DEVICE_FATAL, FLUSHED, HASTY, QP_FATAL, RETRIES_EXCEEDED, SUCCESS,
                                USUAL, Agent, connect, qp_in, transfer)

SHAPE = ("--devices", 2, "--ports", 2)


def watch(scene, device="ndv0", shape=()):
    watcher = scene.start(NDV, "run", *shape, "--", "ibv_asyncwatch", "-d", device)
    watcher.wait_for("async event FD")
    return watcher


def events_of(watcher):
    return re.findall(r"IBV_EVENT_(\w+) \(\d+\), port (\d+)", watcher.output())


def connections(scene, timeout):
    """One within a process, and one between two."""
    first, second = Agent(scene), Agent(scene)
    return [connect(first.end(), agent.end(), timeout) for agent in (first, second)]


def case_needs_a_subject(scene):
    expect("no fabric" in scene.ndv("fault", "port-down", status=1), "the reason")
    expect(not scene.fabric.exists(), "a fault to create nothing")
    scene.ndv("run", "--", "true")
    expect("no process" in scene.ndv("fault", "port-down", status=1), "the reason")
    watch(scene)
    for arguments, words in ((["port-down", "--port", 2], "port 2 of ndv0"),
                             (["remove", "--device", "ndv1"], "ndv1"),
                             (["qp-error"], "no QP"), (["qp-error", "--qp", "0x123"], "QP 0x123")):
        expect(words in scene.ndv("fault", *arguments, status=1), repr(words))


def case_port_events(scene):
    chosen, spared = (watch(scene, device, SHAPE) for device in ("ndv1", "ndv0"))
    port = ("--device", "ndv1", "--port", 2)
    for _ in range(2):
        scene.ndv("fault", "port-down", *port)
    states = [[one["state"] for one in device["ports"]] for device in scene.status()["devices"]]
    expect_equal(states[:2], [["active", "active"], ["active", "down"]])
    listing = scene.ndv("run", *SHAPE, "--", "ibv_devinfo", "-d", "ndv1")
    expect_equal(re.findall(r"PORT_\w+", listing), ["PORT_ACTIVE", "PORT_DOWN"])
    expect_equal(scene.ndv("run", *SHAPE, "--", "cat", "/sys/class/infiniband/ndv1/ports/2/state"),
                 "1: DOWN\n")
    scene.ndv("fault", "port-up", *port)
    chosen.wait_for("PORT_ACTIVE")
    expect_equal(events_of(chosen), [("PORT_ERR", "2"), ("PORT_ACTIVE", "2")])
    expect_equal(events_of(spared), [])


def case_port_down_stops_traffic(scene):
    hasty, patient = connections(scene, HASTY), connections(scene, 17)
    scene.ndv("fault", "port-down")
    for requester, _ in hasty:
        expect_equal(requester.request("write", 40_000)["status"], RETRIES_EXCEEDED)
    scene.ndv("fault", "port-up")
    for pair in patient:
        transfer(*pair, "write", 40_000)


def case_remove(scene):
    chosen, spared = (watch(scene, device, SHAPE) for device in ("ndv1", "ndv0"))
    agent = Agent(scene, *SHAPE)
    survivor, victim = connect(agent.end("ndv0"), agent.end("ndv1"), HASTY)
    victim.receive()
    scene.ndv("fault", "remove", "--device", "ndv1")
    chosen.wait_for("DEVICE_FATAL")
    expect_equal((victim.event(), victim.completion()), (DEVICE_FATAL, FLUSHED))
    expect_equal(survivor.request("write", 1)["status"], RETRIES_EXCEEDED)
    expect_equal(events_of(spared), [])
    transfer(*connect(agent.end("ndv0"), agent.end("ndv1")), "send", 100)


def case_qp_error(scene):
    spared, (victim, _) = connections(scene, USUAL)
    victim.receive()
    scene.ndv("fault", "qp-error", "--qp", hex(victim.qp))
    expect_equal((victim.event(), victim.completion()), (QP_FATAL, FLUSHED))
    expect("ndv fault qp-error" in qp_in(scene.status(), victim)["error"], "the reason")
    transfer(*spared, "write", 100)


def case_qp_error_follows_its_seed(scene):
    def victims(seed):
        agent = Agent(scene)
        ends = [end for _ in range(4) for end in connect(agent.end(), agent.end())]
        numbers = sorted(end.qp for end in ends)
        chosen = [scene.ndv("fault", "qp-error", "--seed", seed).split()[1] for _ in range(3)]
        agent.leave()
        return [numbers.index(int(number, 16)) for number in chosen]
    first = victims(1)
    expect_equal(victims(1), first)
    expect(victims(2) != first, "another seed to choose other QPs")


def case_drop(scene):
    for pair in connections(scene, 13):
        before = scene.status()["fabric"]["counters"]["dropped_frames"]
        scene.ndv("fault", "drop", 5, "--seed", 7)
        for seed in range(30):
            for verb in ("send", "write", "read"):
                transfer(*pair, verb, 1 + 2000 * seed, seed)
        fabric = scene.status()["fabric"]
        expect_equal(fabric["drop_percent"], 5)
        expect(fabric["counters"]["dropped_frames"] > before, "lost frames", fabric)

        scene.ndv("fault", "drop", 0)
        transfer(*pair, "write", 100)
        scene.ndv("fault", "drop", 100)
        expect_equal(pair[0].request("write", 40_000)["status"], RETRIES_EXCEEDED)


def case_drop_follows_its_seed(scene):
    agent = Agent(scene)

    def losses(seed):
        sender, receiver = connect(agent.end(datagrams=True), agent.end(datagrams=True))
        scene.ndv("fault", "drop", 50, "--seed", seed)
        pattern = []
        receiver.receive()
        for _ in range(32):
            expect_equal(sender.request("send", 8)["status"], SUCCESS)
            pattern.append(receiver.has_completion())
            if pattern[-1]:
                receiver.receive()
        return pattern
    first = losses(1)
    expect(6 <= sum(first) <= 26, "about half to arrive", first)
    expect_equal(losses(1), first)
    expect(losses(2) != first, "another seed to lose other frames")


def case_delay(scene):
    pairs = connections(scene, HASTY)
    scene.ndv("fault", "delay", 50_000)
    expect_equal(scene.status()["fabric"]["delay_microseconds"], 50_000)
    for pair in pairs:
        for verb in ("send", "write", "read"):
            seconds = transfer(*pair, verb, 40_000)
            expect(seconds >= 0.05, f"a {verb} to take 0.05 s, not {seconds} s")
    scene.ndv("fault", "delay", 0)
    for pair in pairs:
        until(lambda: transfer(*pair, "write", 8) < 0.05, "a fast request")


def case_reaches_a_stopped_process(scene):
    watcher = watch(scene)
    with watcher.stopped():
        expect("did not answer" in scene.ndv("fault", "port-down"), "a warning")
    watcher.wait_for("PORT_ERR")


def case_ends_with_the_last_process(scene):
    first = watch(scene)
    for fault in (["port-down"], ["drop", 100], ["delay", 1_000_000]):
        scene.ndv("fault", *fault)
    second = watch(scene)
    first.end()
    status = scene.status()
    expect_equal((status["fabric"]["drop_percent"], status["devices"][0]["ports"][0]["state"]),
                 (100, "down"))
    second.end()
    fabric = scene.status()["fabric"]
    expect_equal((fabric["drop_percent"], fabric["delay_microseconds"]), (0, 0))
    expect_equal(scene.ndv("run", "--", "cat", "/sys/class/infiniband/ndv0/ports/1/state"),
                 "4: ACTIVE\n")
    for pair in connections(scene, USUAL):
        transfer(*pair, "write", 100)


run_cases(cases_in(globals(), "fault"), sys.argv[1:])
