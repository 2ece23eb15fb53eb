# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Slow links and partitions, as the verbs see them."""

import itertools
import random
import sys
import time

from tests.support.scene import BUILD, NDV, cases_in, expect, expect_equal, run_cases
from tests.tools.agents import (HASTY, PATIENT, RETRIES_EXCEEDED, SUCCESS, USUAL, Agent, connect,
                                transfer)

VERBS = ("send", "write", "read")
GRH = 40


def fault(scene, words):
    return scene.ndv("fault", *words.split())


def pair_on(scene, one="a", other="b", timeout=PATIENT, **options):
    return connect(*(Agent(scene, "--node", name).end(depth=64, **options)
                     for name in (one, other)), timeout)


def counter(scene, name):
    return scene.status()["fabric"]["counters"][name]


def case_faults_stand_before_the_start(scene):
    output = fault(scene, "link a b --latency 50us --jitter 10us --bandwidth 10gbit --loss 0.1%")
    expect("no device has been used on the nodes a, b" in output, "a note", output)
    fault(scene, "partition a c --one-way")
    links = scene.status()["fabric"]["links"]
    expect_equal(links[0], {"from": "a", "to": "b", "partitioned": False, "seed": 1,
                            "latency_nanoseconds": 50_000, "jitter_nanoseconds": 10_000,
                            "bits_per_second": 10**10, "loss_percent": 0.1})
    expect_equal([(link["from"], link["to"], link["partitioned"]) for link in links],
                 [("a", "b", False), ("a", "c", True), ("b", "a", False)])
    expect("fault: a <-> b: latency 50us, jitter 10us, bandwidth 10gbit, loss 0.1%, seed 1\n"
           "  fault: a -> c: partitioned\n" in scene.ndv("status"), "both faults")
    for _ in range(2):
        line, = scene.ndv("run", "--", "true").splitlines()
        expect("has link faults or partitions" in line, "one line", line)
        sender, _ = pair_on(scene, "a", "c", HASTY)
        expect_equal(sender.request("write", 1)["status"], RETRIES_EXCEEDED)
        for program in scene.programs:
            program.end()
    expect_equal(fault(scene, "heal c a"), "c <-> a: healed\n")
    expect_equal(len(scene.status()["fabric"]["links"]), 2)
    fault(scene, "heal")
    expect_equal(scene.ndv("run", "--", "true"), "")


def case_commands_at_once_lose_nothing(scene):
    programs = [scene.start(NDV, "fault", "partition", "a", f"b{index}") for index in range(16)]
    for program in programs:
        program.finish()
    expect_equal(len(scene.status()["fabric"]["links"]), 32)


def case_units(scene):
    for option, field, values in (
            ("--latency", "latency_nanoseconds", {"1.5ms": 1_500_000, "2s": 2 * 10**9, "7": 7000,
                                                  "3 usec": 3000, "100NS": 100, "0": 0}),
            ("--bandwidth", "bits_per_second", {"1Gbit": 10**9, "2.5gbit": 25 * 10**8, "9600": 9600,
                                                "10mbps": 8 * 10**7, "1kibit": 1024}),
            ("--loss", "loss_percent", {"5": 5, "0.0001%": 0.0001, "100%": 100})):
        for text, value in values.items():
            scene.ndv("fault", "link", "a", "b", option, text)
            expect_equal(scene.status()["fabric"]["links"][0][field], value)


def case_mistakes_are_refused(scene):
    for words, cause in (("link a b --latency 5mss", "unknown unit; use s, ms"),
                         ("link a b --latency 1,5ms", "has a comma"),
                         ("link a b --latency=-1ms", "is not 0 or above"),
                         ("link a b --latency 61s", "from 1ns to 60s"),
                         ("link a b --latency nan", "is not a number"),
                         ("link a b --latency 1ms --jitter 2ms", "more than --latency"),
                         ("link a b --bandwidth 10gb", "unknown unit; use bit"),
                         ("link a b --bandwidth 10g", "unknown unit; use bit"),
                         ("link a b --bandwidth 0", "from 1kbit to 10tbit"),
                         ("link a b --loss 101%", "from 0.0001 to 100"),
                         ("link a b --loss 1ms", "not a percentage"),
                         ("link a b", "one of --latency"), ("link a --loss 1", "required"),
                         ("link a a --loss 1", "a is at both ends"),
                         ("partition a,b b,c", "b is at both ends"),
                         ("partition a,,b c", "a node's name has"),
                         ("heal a", "both ends, or none"),
                         ("cm-event rejected", "not one of addr-change")):
        line, = scene.ndv("fault", *words.split(), status=2).splitlines()
        expect(cause in line, cause, line)
    expect(not scene.fabric.exists(), "no fabric")
    names = ",".join(f"n{index}" for index in range(300))
    expect("at most 65536" in scene.ndv("fault", "link", names, names, "--loss", 1, status=1),
           "the limit")
    (scene.fabric / "faults").write_bytes(bytes(168))
    expect("run ndv fault heal" in scene.ndv("run", "--", "true", status=125), "the way out")
    fault(scene, "heal")
    scene.ndv("run", "--", "true")


def case_latency_delays_requests_and_their_answers(scene):
    pair = pair_on(scene)
    for words, least in (("a b", 0.06), ("a b --one-way", 0.03), ("b a --one-way", 0.03)):
        fault(scene, f"link {words} --latency 30ms")
        for verb in VERBS:
            seconds = transfer(*pair, verb, 40_000, words)
            expect(seconds >= least, f"a {verb} to take {least} s, not {seconds} s")
        expect_equal(pair[0].request("add", 8)["status"], SUCCESS)
        fault(scene, "heal")
    expect_equal(counter(scene, "duplicate_requests"), 0)


def case_many_frames_are_in_flight_and_healing_frees_them(scene):
    fault(scene, "link a b --latency 60s")
    sender, receiver = pair_on(scene, timeout=0)
    receiver.receive(60)
    for length in range(1, 61):
        sender.post("send", 1000 * length)
    # That is more than a ring holds.
    sender.agent.program.wait_until(
        lambda: [link["counters"]["bytes"] for link in scene.status()["fabric"]["traffic"]] ==
        [1_830_000], "all of them to leave")
    expect(not receiver.has_completion(), "none to have come")
    fault(scene, "heal")
    expect_equal(receiver.lengths_until(60_000), list(range(1000, 61_000, 1000)))
    expect_equal([sender.completion() for _ in range(60)], [SUCCESS] * 60)


def case_a_queue_for_the_link_uses_up_no_retry(scene):
    pair = pair_on(scene, timeout=HASTY)
    fault(scene, "link a b --bandwidth 1mbit")
    for verb in VERBS:
        seconds = transfer(*pair, verb, 20_000)
        expect(seconds >= 0.16, f"a {verb} to take 0.16 s, not {seconds} s")
    expect_equal(counter(scene, "duplicate_requests"), 0)


def case_a_queue_does_not_outlast_its_fault(scene):
    a, b = (Agent(scene, "--node", name) for name in "ab")
    (healed, _), (cut, _) = (connect(a.end(), b.end(), HASTY) for _ in range(2))
    # A frame takes half a minute.
    fault(scene, "link a b --bandwidth 1kbit")
    healed.post("write", 4000)
    fault(scene, "heal")
    expect_equal(healed.completion(), SUCCESS)
    fault(scene, "port-down --node b")
    results = [healed.request("write", 8)]
    fault(scene, "link a b --bandwidth 1kbit")
    fault(scene, "partition b a --one-way")
    results.append(cut.request("write", 40_000))
    for result in results:
        expect(result["status"] == RETRIES_EXCEEDED and result["seconds"] < 20, "timeouts", result)


def case_multicast_losses_follow_the_seed(scene):
    def arrivals(order):
        scene.fabric = scene.folder / order
        members = {}
        for name in order:
            members[name] = scene.start(NDV, "run", "--node", name, "--", BUILD / "tests/multicast")
            members[name].wait_for("joined")
        for words, lengths in (("link a b,c --loss 50", range(2, 42)), ("heal", [1])):
            fault(scene, words)
            scene.ndv("run", "--node", "a", "--", BUILD / "tests/multicast", *lengths)
        return [members[name].finish().split() for name in "bc"]
    first = arrivals("bc")
    expect(first[0] != first[1] and all(8 < len(some) < 33 for some in first), "losses", first)
    expect_equal(arrivals("cb"), first)


def case_a_timeout_counts_the_latency(scene):
    sender, _ = pair_on(scene, timeout=HASTY)
    fault(scene, "link a b --latency 10s")
    expect_equal(sender.request("write", 8)["status"], RETRIES_EXCEEDED)


def case_an_answer_outlives_its_sender(scene):
    sender, receiver = pair_on(scene)
    fault(scene, "link b a --one-way --latency 500ms")
    receiver.receive()
    sender.post("send", 100)
    expect_equal(receiver.completion(), SUCCESS)
    receiver.vanish()
    expect_equal(sender.completion(), SUCCESS)


def case_order_holds_while_faults_come_and_go(scene):
    sender, receiver = pair_on(scene, datagrams=True)
    changes = scene.start("sh", "-c", 'while "$0" fault link a b --latency 3ms --jitter 3ms && '
                          '"$0" fault heal; do :; done', NDV)
    lengths = list(range(1, 61))
    while changes.output().count("healed") < 30:
        receiver.receive(60)
        sender.send_each(lengths)
        expect_equal(receiver.lengths_until(GRH + 60), [GRH + length for length in lengths])


def case_rc_recovers_from_loss(scene):
    pair = pair_on(scene, timeout=12)
    fault(scene, "link a b --latency 100us --jitter 50us --bandwidth 1gbit --loss 3% --seed 7")
    for seed, verb in itertools.product(range(25), VERBS):
        transfer(*pair, verb, 1 + 2500 * seed, seed)
    for link in scene.status()["fabric"]["traffic"]:
        expect(link["counters"]["lost_frames"] > 0, "losses in both directions", link)


def losses_of_a_run(scene, order, words):
    scene.fabric = scene.folder / f"fabric-{len(scene.programs)}"
    agents = {name: Agent(scene, "--node", name) for name in "abc"}
    ends = {(name, other): agents[name].end(datagrams=True, depth=64)
            for name in order for other in order if other != name}
    pairs = [connect(ends[one, other], ends[other, one]) for one, other in ("ab", "ac", "bc")]
    fault(scene, words)
    for sender, receiver in sorted(pairs, key=lambda _: random.random()):
        receiver.receive(61)
        sender.send_each(list(range(1, 61)))
    fault(scene, "heal" if words.startswith("link") else "drop 0")
    for sender, _ in pairs:
        sender.send_each([100])
    arrivals = [receiver.lengths_until(GRH + 100) for _, receiver in pairs]
    for agent in agents.values():
        agent.program.end()
    return arrivals


def case_a_seed_loses_the_same_frames_in_any_order(scene):
    orders = itertools.cycle(itertools.permutations("abc"))
    for words, runs in (("link a,b,c a,b,c --loss 50% --seed", 20), ("drop 50 --seed", 3)):
        first = losses_of_a_run(scene, next(orders), f"{words} 5")
        expect(all(15 < len(lengths) < 46 for lengths in first), "about half to arrive", first)
        expect(len(set(map(tuple, first))) == 3, "other nodes to lose other frames")
        for _ in range(runs - 1):
            expect_equal(losses_of_a_run(scene, next(orders), f"{words} 5"), first)
        expect(losses_of_a_run(scene, "abc", f"{words} 6") != first, "another seed to differ")


def case_a_partition_takes_the_time_that_the_qp_gives(scene):
    a, b, c = (Agent(scene, "--node", name) for name in "abc")
    cut = {words: connect(a.end(), b.end(), USUAL)
           for words in ("a b", "a b --one-way", "b a --one-way")}
    spared = [connect(c.end(), agent.end(), HASTY) for agent in (a, b)]
    # Eight tries. The specification lets each take up to four timeouts.
    least = 8 * 4.096e-6 * 2**USUAL
    for (words, (sender, _)), verb in zip(cut.items(), ("read", "write", "write")):
        fault(scene, f"partition {words}")
        result = sender.request(verb, 100)
        expect(result["status"] == RETRIES_EXCEEDED and least <= result["seconds"] <= 4 * least,
               f"the retries to run out after {least} s", result)
        timeouts = counter(scene, "ack_timeouts")
        for pair in spared:
            transfer(*pair, verb, 40_000)
        expect_equal(counter(scene, "ack_timeouts"), timeouts)
        fault(scene, "heal")


def case_a_partition_that_heals_in_time_loses_nothing(scene):
    sender, receiver = pair_on(scene, timeout=16)
    for words in ("a b", "b a --one-way"):
        fault(scene, f"partition {words}")
        receiver.receive(20)
        for length in range(1, 21):
            sender.post("send", 1000 * length)
        time.sleep(0.1)
        expect(not sender.has_completion(), "no answer")
        fault(scene, "heal a b")
        expect_equal([sender.completion() for _ in range(20)], [SUCCESS] * 20)
        expect_equal(receiver.lengths_until(20_000), list(range(1000, 21_000, 1000)))
    expect(not receiver.has_completion(), "nothing twice")


run_cases(cases_in(globals(), "links"), sys.argv[1:])
