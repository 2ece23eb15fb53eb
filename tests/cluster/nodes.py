# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""What a node has of its own, and the faults of one node."""

import json
import re
import subprocess
import sys

from tests.support.scene import (NDV, cases_in, expect, expect_equal, namespace_command, run_cases,
                                 until)
from tests.tools.agents import (DEVICE_FATAL, HASTY, QP_FATAL, RETRIES_EXCEEDED, Agent, connect,
                                transfer)

PORT = "/sys/class/infiniband/ndv0/ports/1"


def on(scene, node, *command, options=(), status=0):
    return scene.ndv("run", "--node", node, *options, "--", *command, status=status)


def agents(scene, names, *options):
    return [Agent(scene, "--node", name, *options) for name in names]


def node_in(status, name):
    found, = (node for node in status["fabric"]["nodes"] if node["name"] == name)
    return found


def case_each_has_its_own_addresses(scene):
    def addresses(*launcher):
        files = scene.run(*launcher, "cat", f"{PORT}/../../node_guid", f"{PORT}/gids/0",
                          f"{PORT}/lid").split()
        listing = scene.run(*launcher, "ibv_devinfo", "-v")
        expect_equal([re.search(pattern, listing)[1] for pattern in
                      (r"node_guid:\s*(\S+)", r"GID\[  0\]:\s*(\S+)", r"port_lid:\s*(\d+)")],
                     [files[0], files[1], str(int(files[2], 16))])
        return files
    run = (NDV, "run", "--link-layer", "ib")
    a, b, plain = (addresses(*run, *node, "--") for node in (["--node", "a"], ["--node", "b"], []))
    expect_equal(len({*a, *b, *plain}), 9)
    expect_equal(plain, ["024e:44ff:fe56:0001", "fe80:0000:0000:0000:024e:44ff:fe56:0001", "0x1"])
    expect_equal(addresses(*run, "--node", "b", "--", NDV, "run", "--"), b)
    shown = node_in(scene.status(), "a")
    expect_equal((shown["guid"], hex(shown["lid"])), (a[0], a[2]))


def case_a_namespace_is_a_node(scene):
    one, other = Agent(scene).end(), Agent(scene, inside=namespace_command("--net")).end()
    expect(one.identity["gid"] != other.identity["gid"], "two GIDs")
    transfer(*connect(one, other, HASTY), "send", 100)
    names = [process["node"] for process in scene.status()["processes"]]
    scene.ndv("fault", "partition", *names)
    expect_equal(one.request("write", 1)["status"], RETRIES_EXCEEDED)


def case_newcomers_agree_on_their_numbers(scene):
    runs = [scene.start(NDV, "run", "--node", f"n{index % 8}", "--", "cat", f"{PORT}/gids/0")
            for index in range(24)]
    gids = [run.finish() for run in runs]
    expect_equal((gids, len(set(gids))), (gids[:8] * 3, 8))


def case_a_full_fabric(scene):
    scene.ndv("run", "--node", "a", "--", "true")
    (scene.fabric / "node-0").symlink_to("netns-1")
    for number in range(2, 1024):
        (scene.fabric / f"node-{number}").symlink_to("netns-2" if number == 500 else f"n{number}")
    expect_equal(on(scene, "b", "cat", f"{PORT}/lid", options=["--link-layer", "ib"]),
                 f"{500 * 32 + 1:#x}\n")
    expect("has its 1024 nodes" in on(scene, "c", "true", status=125), "the limit")


def case_an_address_leads_to_its_node_alone(scene):
    for layer in ("ethernet", "ib"):
        a, b = agents(scene, "ab", "--link-layer", layer)
        transfer(*connect(a.end(), b.end()), "read", 40_000)
        one, other = a.end(), b.end()
        other.connect(one.identity, HASTY)
        borrowed = {name: other.identity[name] for name in ("qp", "key", "address")}
        one.connect(one.identity | borrowed, HASTY)
        expect_equal(one.request("write", 1)["status"], RETRIES_EXCEEDED)


def case_counters_and_traffic(scene):
    on(scene, "b", "true")
    a, b, c = agents(scene, "abc")
    pair = connect(a.end(), b.end())
    for verb, length in (("send", 8), ("write", 1000), ("read", 40_000)):
        transfer(*pair, verb, length)
    transfer(*connect(c.end(), c.end()), "write", 5)
    status = scene.status()
    expect_equal([(node["name"], node["counters"]["completed_bytes"])
                  for node in status["fabric"]["nodes"][:3]], [("a", 41_008), ("b", 0), ("c", 5)])
    expect_equal(on(scene, "b", "cat", f"{PORT}/hw_counters/served_bytes"), "41008\n")
    expect_equal([(link["from"], link["to"], link["counters"]["bytes"])
                  for link in status["fabric"]["traffic"]], [("a", "b", 1008), ("b", "a", 40_000)])
    text = scene.ndv("status")
    expect(re.search(r"\n +a +b\n +a +- +1008 B\n +b +39.06 KiB +-\n", text), "the matrix", text)
    expect("(python3, embedded, on node c)" in text, "the node of a process", text)


def case_watching_shows_rates(scene):
    pair = connect(*(agent.end() for agent in agents(scene, "ab")))
    watcher = scene.start(NDV, "status", "--watch", "--json")
    for_people = scene.start(NDV, "status", "--watch")

    def rates():
        transfer(*pair, "write", 1000)
        return [json.loads(line)["fabric"] for line in watcher.output().split("\n")[1:-1]]
    fabric = until(rates, "a second status")[0]
    expect(0 < fabric["traffic"][0]["rates"]["bytes"] <= fabric["traffic"][0]["counters"]["bytes"]
           and node_in({"fabric": fabric}, "a")["rates"]["completed_requests"] > 0, "rates", fabric)
    for_people.wait_for("B/s")


def case_faults_of_one_node(scene):
    a, b, c = agents(scene, "abc")
    spared, victims = connect(b.end(), c.end()), connect(b.end(), a.end(), HASTY)
    scene.ndv("fault", "port-down", "--node", "a")
    expect_equal([on(scene, name, "cat", f"{PORT}/state") for name in "ab"],
                 ["1: DOWN\n", "4: ACTIVE\n"])
    expect_equal(node_in(scene.status(), "a")["down_ports"], [{"device": "ndv0", "port": 1}])
    expect_equal(victims[0].request("write", 1)["status"], RETRIES_EXCEEDED)
    scene.ndv("fault", "port-up", "--node", "a")
    victim, _ = connect(a.end(), b.end())
    scene.ndv("fault", "qp-error", "--node", "a", "--qp", spared[0].qp, status=1)
    for _ in range(2):
        scene.ndv("fault", "qp-error", "--node", "a")
    expect_equal(victim.event(), QP_FATAL)
    scene.ndv("fault", "remove", "--node", "a")
    expect_equal(victim.event(), DEVICE_FATAL)
    transfer(*spared, "write", 100)
    expect("used on node z yet" in scene.ndv("fault", "port-down", "--node", "z"), "a note")
    expect_equal(on(scene, "z", "cat", f"{PORT}/state"), "1: DOWN\n")


def case_unplug_and_plug(scene):
    shell = scene.start(NDV, "run", "--node", "a", "--devices", 2, "--", "sh", text=True,
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE).process

    def listed():
        print("echo $(ibv_devices | grep -o 'ndv.') $(ls /sys/class/infiniband) "
              "$(ls /dev/infiniband | grep uverbs)", file=shell.stdin, flush=True)
        return shell.stdout.readline().split()
    both = listed()
    expect_equal(sorted(both), ["ndv0", "ndv0", "ndv1", "ndv1", "uverbs0", "uverbs1"])
    a, b = agents(scene, "ab", "--devices", 2)
    victim, spared = a.end(), connect(a.end("ndv1"), b.end())
    scene.ndv("fault", "unplug", "--node", "a")
    expect_equal(victim.event(), DEVICE_FATAL)
    expect_equal(listed(), ["ndv1", "ndv1", "uverbs1"])
    transfer(*spared, "send", 100)
    scene.ndv("fault", "plug", "--node", "a")
    expect_equal(listed(), both)
    transfer(*connect(a.end(), b.end()), "send", 100)
    # It holds without any process, and one node may differ from the rest.
    a.leave(), b.leave()
    scene.ndv("fault", "unplug")
    expect_equal(listed(), ["ndv1", "ndv1", "uverbs1"])
    scene.ndv("fault", "plug", "--node", "b")
    expect("ndv0" in on(scene, "b", "ibv_devices"), "the device")
    output = on(scene, "new", "ibv_devices")
    expect("an unplugged device" in output and "ndv0" not in output, "a line and no device", output)
    scene.ndv("fault", "plug")
    expect_equal((listed(), scene.status()["fabric"]["plugs"]), (both, []))


def case_crash_takes_the_whole_tree(scene):
    a, b = agents(scene, "ab")
    survivor, _ = connect(b.end(), a.end(), HASTY)
    idle, spared = (scene.start(NDV, "run", "--node", name, "--", "sh", "-c", "echo up; sleep 100")
                    for name in "ab")
    elsewhere = scene.start(NDV, "run", "--fabric", "other", "--node", "a", "--", "sh", "-c",
                            "echo up; sleep 100")
    for program in (idle, spared, elsewhere):
        program.wait_for("up")
    with a.program.stopped():
        scene.ndv("fault", "crash", "a")
    idle.finish(-9), a.program.finish(-9)
    expect_equal((spared.process.poll(), elsewhere.process.poll()), (None, None))
    expect_equal(survivor.request("write", 1)["status"], RETRIES_EXCEEDED)
    transfer(*connect(Agent(scene, "--node", "a").end(), b.end()), "send", 100)


def case_crash_leaves_no_child_that_was_just_starting(scene):
    for _ in range(5):
        tree = scene.start(NDV, "run", "--node", "a", "--", "sh", "-c",
                           "echo up; while :; do sleep 100 & sleep 0.002; done",
                           stdout=subprocess.PIPE).process
        tree.stdout.readline()
        scene.ndv("fault", "crash", "a")
        # It ends once nobody has the pipe any more.
        tree.communicate(timeout=30)


def case_crash_reaches_another_pid_namespace(scene):
    victim = Agent(scene, "--node", "a")
    victim.end()
    scene.run(*namespace_command("--pid", "--fork"), NDV, "fault", "crash", "a")
    victim.program.finish(-9)


def case_bad_names_are_refused(scene):
    for name in ("", "a b", "a,b", "../a", "x" * 64, "$(false)"):
        for words in (["run", "--node", name, "--", "true"], ["fault", "crash", name]):
            line, = scene.ndv(*words, status=2).splitlines()
            expect("a node's name has" in line, "the rule", line)
    expect("NDV_NODE" in scene.run("env", "NDV_NODE=a/b", NDV, "run", "--", "true", status=125),
           "the variable")


run_cases(cases_in(globals(), "nodes"), sys.argv[1:])
