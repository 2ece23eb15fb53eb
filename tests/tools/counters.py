# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The embedded device's counters: on every path, after every kind of end, and for monitors."""

import json
import os
import shutil
import signal
import sys
import urllib.request

from scripts.lib.pairs import free_port
from tests.support.scene import (NDV, Skip, cases_in, expect, expect_equal, namespace_command,
                                 run_cases, until)
from tests.tools.agents import HASTY, RETRIES_EXCEEDED, Agent, connect, overrun, qp_in, transfer
from tests.tools.monitors import PORT, counts_of, expect_counts, make_traffic, read_counters

RUN = (NDV, "run", "--")


def kill(*ends):
    for end in ends:
        end.agent.process.kill()
        end.agent.program.finish(-signal.SIGKILL)


def case_loopback_survives_exit_without_cleanup(scene):
    agent = Agent(scene)
    ends = connect(agent.end(), agent.end())
    make_traffic(*ends)
    expect_counts(read_counters(scene, *RUN), counts_of())
    ends[0].vanish()
    agent.program.finish()
    expect_counts(read_counters(scene, *RUN), counts_of())


def case_rings_survive_sigkill(scene):
    ends = connect(*(Agent(scene, inside=("env", "NDV_NO_PLACEMENT=1")).end() for _ in range(2)))
    make_traffic(*ends)
    overrun(*ends)
    kill(*ends)
    wanted = counts_of() | {"requester_errors": 1, "responder_errors": 1}
    expect_counts(read_counters(scene, *RUN), wanted)
    expect_equal(scene.status()["fabric"]["counters"]["served_bytes"], wanted["served_bytes"])


def case_direct_access_to_a_stopped_process(scene):
    if "direct access is allowed" not in scene.ndv("doctor"):
        raise Skip("direct access is forbidden")
    requester, responder = connect(Agent(scene).end(), Agent(scene).end())
    requests = [("write", 4), ("write", 16), ("read", 32), ("write", 5000), ("read", 7000)]
    transfer(requester, responder, *requests[0])
    with responder.agent.program.stopped():
        for request in requests[1:]:
            requester.request(*request)
        expect_counts(read_counters(scene, *RUN), counts_of(requests))
    expect_equal(qp_in(scene.status(), responder)["counters"]["served_bytes"], 12052)
    kill(requester, responder)
    expect_counts(read_counters(scene, *RUN), counts_of(requests))


def join_two_networks(scene):
    """Returns the words that enter each. Both have an address on their netdev `wire`."""
    def hold(*launcher):
        holder = scene.start(*launcher, "sh", "-c", "echo ready; exec sleep infinity")
        holder.wait_for("ready")
        return holder.process.pid

    unshare = namespace_command("--net")
    user = ["--user", "--preserve-credentials"] if "--map-root-user" in unshare else []
    first = ["nsenter", "--target", hold(*unshare), *user, "--net"]
    second = ["nsenter", "--target", hold(*first, "unshare", "--net"), *user, "--net"]
    scene.run(*first, "ip", "link", "add", "wire", "type", "veth",
              "peer", "name", "wire", "netns", second[2])
    for number, enter in enumerate((first, second), 1):
        scene.run(*enter, "ip", "address", "add", f"192.0.2.{number}/24", "dev", "wire")
        scene.run(*enter, "ip", "link", "set", "wire", "up")
    for enter in (first, second):
        until(lambda: "state UP" in scene.run(*enter, "ip", "link", "show", "wire"), "a carrier")
    return first, second


def case_rocev2_has_a_direction(scene):
    hosts = list(zip("ab", join_two_networks(scene)))
    ends = connect(*(Agent(scene, "--fabric", fabric, "--netdev", "wire", inside=enter)
                     .end(gid_index=1) for fabric, enter in hosts))
    requests = [("send", 8), ("write", 5000), ("read", 32), ("read", 7000)]
    make_traffic(*ends, requests)
    kill(*ends)
    for fabric, enter in hosts:
        counters = read_counters(scene, *enter, NDV, "run", "--fabric", fabric, "--")
        expect_counts(counters, counts_of(requests, fabric == "a", fabric == "b"))
        expect(counters["sent_packets"] and counters["received_packets"], "packets on the wire")


def case_a_successor_starts_from_zero(scene):
    for turn in (1, 2):
        agent = Agent(scene)
        ends = connect(agent.end(), agent.end())
        transfer(*ends, "write", 5000)
        overrun(*ends)
        status = scene.status()
        process, = status["processes"]
        for counters, times in ((process["counters"], 1), (status["fabric"]["counters"], turn)):
            expect_counts(counters, {"completed_bytes": 5000 * times, "requester_errors": times})
        expect_equal(qp_in(status, ends[0])["counters"]["completed_bytes"], 5000)
        kill(ends[0])


def case_unanswered_requests_add_no_packets(scene):
    agent = Agent(scene)
    pairs = {verb: connect(agent.end(), agent.end(), HASTY) for verb in ("read", "write")}
    scene.ndv("fault", "drop", 100)
    for verb, (requester, _) in pairs.items():
        expect_equal(requester.request(verb, 65536)["status"], RETRIES_EXCEEDED)
    expect_counts(read_counters(scene, *RUN), counts_of([]))


def case_thousands_of_qps_count(scene):
    agent = Agent(scene)
    first = agent.end()
    first.add_idle_qps(2100)
    transfer(*connect(first, agent.end()), "write", 5000)
    kill(first)
    expect_counts(read_counters(scene, *RUN), counts_of([("write", 5000)]))
    sizes = [file.stat().st_size for file in scene.fabric.glob("counters-*")]
    expect(len(sizes) > 1 and max(sizes) <= 512 * 1024, "several small files", str(sizes))


def case_every_way_to_open_is_live(scene):
    shape = ("run", "--devices", 2, "--ports", 2, "--")
    scene.ndv(*shape, "true")
    agent = Agent(scene)
    transfer(*connect(agent.end(), agent.end()), "write", 5000)
    port = "/sys/class/infiniband/ndv1/ports/2"
    for script in (f"cat {port}/counters/port_rcv_data",
                   f"cd {port}/counters && cat port_rcv_data",
                   f"sed -n p {port}/counters/port_rcv_data",
                   f"read -r value <{port}/counters/port_rcv_data && echo $value",
                   f"grep -rh --include=port_rcv_data . {port}"):
        expect_equal((script, scene.ndv(*shape, "sh", "-c", script)), (script, "1250\n"))
    (scene.folder / "counters").mkdir()
    (scene.folder / "counters/port_rcv_data").write_text("mine")
    expect_equal(scene.run(*RUN, "cat", "counters/port_rcv_data"), "mine")


def case_a_replaced_file_is_live(scene):
    counter = scene.ndv("status", "--sysfs").strip() + PORT.removeprefix("/sys")
    counter += "/counters/port_rcv_data"
    agent = Agent(scene)
    with open(counter) as former:
        transfer(*connect(agent.end(), agent.end()), "write", 5000)
        scene.ndv("status", "--sysfs")
        expect_equal(os.fstat(former.fileno()).st_nlink, 0)
        (scene.folder / "former_file").symlink_to(f"/proc/{os.getpid()}/fd/{former.fileno()}")
        expect_equal(scene.run(*RUN, "cat", "former_file"), "1250\n")


def case_the_environment_can_be_dropped(scene):
    agent = Agent(scene)
    transfer(*connect(agent.end(), agent.end()), "write", 5000)
    # Python warns of a fork while there are threads, such as the device's.
    quiet_python = (sys.executable, "-W", "ignore::DeprecationWarning")
    expect_equal(scene.ndv("run", "--ports", 2, "--", *quiet_python, "-c", """if True:
        import os, sys
        from pyverbs.device import Context
        context = Context(name="ndv0")
        os.environ.clear()
        if os.fork() == 0:
            ports = context.query_device().phys_port_cnt
            print(ports, open(sys.argv[1]).read(), end="", flush=True)
            os._exit(0)
        os.wait()""", f"{PORT}/counters/port_rcv_data"), "2 1250\n")


def case_status_updates_the_tree_once(scene):
    root = scene.ndv("status", "--sysfs").strip()
    agent = Agent(scene)
    make_traffic(*connect(agent.end(), agent.end()))
    expect_equal(scene.run(*RUN, NDV, "status", "--sysfs").strip(), root)
    expect_counts(read_counters(scene, port=root + PORT.removeprefix("/sys")), counts_of())
    expect_equal([device["host"] for device in
                  json.loads(scene.run(*RUN, NDV, "status", "--json"))["devices"]], ["embedded"])


def case_node_exporter(scene):
    if not shutil.which("prometheus-node-exporter"):
        raise Skip("prometheus-node-exporter is not in PATH")
    keeper = scene.start(NDV, "status", "--sysfs", "--watch")
    keeper.wait_for("\n")
    root, port = keeper.output().strip(), free_port()
    scene.start("prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}",
                f"--path.sysfs={root}", "--collector.disable-defaults",
                "--collector.infiniband").wait_for_port(port)

    def metrics():
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(f"http://127.0.0.1:{port}/metrics") as page:
            return page.read().decode()

    def line(name, value):
        return f'node_infiniband_{name}{{device="ndv0",port="1"}} {value}\n'

    page = metrics()
    for text in ('node_scrape_collector_success{collector="infiniband"} 1', 'hca_type="ndverbs"',
                 line("state_id", 4), line("port_data_transmitted_bytes_total", 0)):
        expect(text in page, repr(text), page)
    agent = Agent(scene)
    transfer(*connect(agent.end(), agent.end()), "write", 5000)
    wanted = (line("port_data_transmitted_bytes_total", 5000),
              line("port_packets_received_total", 5))
    until(lambda: all(text in metrics() for text in wanted), "the traffic in the metrics")
    expect_equal(keeper.output(), root + "\n")


run_cases(cases_in(globals(), "counters"), sys.argv[1:])
