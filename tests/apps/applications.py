# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage: applications.py embedded|strict|kernel [TEXT...]

Runs Debian's RDMA applications, or those whose names hold a TEXT. The device's counters must show
that it carried their data. `strict` must get no report. `kernel` is for a guest.
"""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from scripts.lib.pairs import UCX_PERFTEST
from tests.support.scene import (IN_GUEST, NDV, Skip, expect, expect_equal, namespace_command,
                                 run_cases)

# A guest has this address on eth0. The ports are free, since the network is the test's own.
ADDRESS = "192.0.2.1"
PORT = 18600
ITERATIONS = 20
NETWORK = f"""
    ip link set lo up
    ip link add eth0 type veth peer name eth1
    ip address add {ADDRESS}/24 dev eth0
    ip link set eth0 up
    ip link set eth1 up
    mount -t sysfs sysfs /sys || true
    exec "$@"
"""
# GID 1 holds the IPv4 address, with which UCX checks the destination of each datagram.
UCX = ["env", "UCX_NET_DEVICES=ndv0:1", "UCX_IB_GID_INDEX=1"]
UCX_TRANSPORTS = "UCX_TLS=rc_verbs,ud_verbs,self"
MPI_RANK = Path(__file__).with_name("mpi_rank.py")
LAUNCHERS = {"embedded": [NDV, "run", "--"], "strict": [NDV, "run", "--strict", "--"], "kernel": []}


class Host:
    def __init__(self, scene, launcher):
        self.scene = scene
        self.launcher = launcher

    def start(self, *command):
        return self.scene.start(*self.launcher, *command)

    def pair(self, server, client):
        """For a server that listens on TCP. Returns what the client printed."""
        listener = self.start(*server)
        listener.wait_for_port(PORT)
        output = self.start(*client).finish()
        listener.finish()
        return output

    def completed_bytes(self):
        status = self.scene.status()
        owner = status["fabric"] if self.launcher else status["devices"][0]
        return owner["counters"]["completed_bytes"] if owner else 0


# Each application returns the number of bytes that the device must have carried.

def ibstat(host):
    output = host.start("ibstat").finish()
    for line in ("CA 'ndv0'", "Number of ports: 1", "State: Active", "Physical state: LinkUp",
                 "Link layer: Ethernet"):
        expect(line in output, repr(line), output)
    expect(re.search(r"Port GUID: 0x0*[1-9a-f]", output), "a GUID", output)
    return 0


def require_ucx_for_verbs(host):
    if not re.search(r"^#define HAVE_IB\s+1", host.scene.run("ucx_info", "-b"), re.M):
        raise Skip("this UCX was built without the verbs")


def ucx_perftest(host, transport, test, size, layout=None):
    command = [*UCX, f"UCX_TLS={transport},ud_verbs", *UCX_PERFTEST, "-p", PORT]
    options = ["-t", test, "-s", size, "-n", ITERATIONS, "-w", 1, "-f"]
    if layout:
        command += ["-d", "ndv0:1", "-x", transport]
        options += ["-D", layout]
    # It stores its end mark in the source of the puts that are still in flight.
    if test == "put_bw" and "--strict" in host.launcher:
        options += ["-O", 1]
    output = host.pair(command, [*command, *options, ADDRESS])
    expect(re.search(rf"^\s*(Final:)?\s+{ITERATIONS}\s", output, re.M), "every iteration", output)
    expect(not re.search("UCX +(WARN|ERROR)", output), "no complaint", output)
    return ITERATIONS * size


def open_mpi(host, python=sys.executable):
    parameters = {"pml": "ucx", "osc": "ucx", "btl": "self", "opal_common_ucx_devices": "any",
                  "mpi_yield_when_idle": 1}
    output = host.start(
        *UCX, UCX_TRANSPORTS, "mpirun", "--allow-run-as-root", "--oversubscribe",
        *(word for pair in parameters.items() for word in ("--mca", *pair)),
        "-n", 4, python, "-B", MPI_RANK).finish()
    expect("4 ranks agree" in output, "the result", output)
    return 4 << 20


def fi_pingpong(host, endpoint, size):
    # RxM cancels a finished send if it loses its processor between a poll and its look for
    # disconnections. An emulated processor is so slow that it looks after nearly every poll.
    rare_looks = ["env", "FI_OFI_RXM_CM_PROGRESS_INTERVAL=5000000"] if IN_GUEST else []
    rounds = 4
    command = [*rare_looks, "fi_pingpong", "-p", "verbs", "-e", endpoint, "-d", "ndv0", "-c",
               "-S", size, "-I", rounds]
    output = host.pair([*command, "-B", PORT], [*command, "-P", PORT, ADDRESS])
    expect(re.search(rf"\s{rounds}\s+={rounds}\s", output), "every answer", output)
    return 2 * rounds * size


def fi_pingpong_by_gid(host, link_layer):
    """Where there is only loopback, libfabric's one address is the GID."""
    host.launcher = ["unshare", "--net", NDV, "run", "--link-layer", link_layer, "--"]
    output = host.start("sh", "-ec", f"""
        ip link set lo up
        fi_info -p verbs -t FI_EP_MSG -v
        fi_pingpong -p verbs -e msg -c -S 4096 -I 4 -B {PORT} &
        until ss -Hltn | grep -q :{PORT}; do sleep 0.02; done
        fi_pingpong -p verbs -e msg -c -S 4096 -I 4 -P {PORT} 127.0.0.1
        wait $!
    """).finish()
    expect_equal(set(re.findall(r"addr_format: (\w+)", output)), {"FI_SOCKADDR_IB"})
    expect(re.search(r"\s4\s+=4\s", output), "every answer", output)
    return 2 * 4 * 4096


def fio(host, verb):
    size = 1 << 20
    command = ["fio", "--name=rdma", "--ioengine=rdma", f"--port={PORT}", "--bs=64k",
               f"--size={size}", "--iodepth=16"]
    server = host.start("stdbuf", "-oL", *command, "--rw=read")
    server.wait_for("waiting for connection")
    result = host.scene.folder / "result.json"
    host.start(*command, "--rw=write", f"--hostname={ADDRESS}", f"--verb={verb}",
               "--output-format=json", f"--output={result}").finish()
    server.finish()
    text = result.read_text()
    job, = json.loads(text[text.index("{"):])["jobs"]
    expect_equal((job["error"], job["write"]["io_bytes"]), (0, size))
    return size


def qperf(host):
    size, tests = 4096, ["rc_bw", "rc_rdma_write_bw", "rc_rdma_read_bw", "rc_lat"]
    host.start("qperf", "-lp", PORT).wait_for_port(PORT)
    output = host.start("qperf", "-lp", PORT, ADDRESS, "-cm1", "-m", size, "-t", 1,
                        *tests).finish()
    for test in tests:
        expect(re.search(rf"^{test}:\n\s+\w+\s+=\s+[0-9.]*[1-9]", output, re.M), test, output)
    return len(tests) * size


APPLICATIONS = [
    (ibstat,),
    (ucx_perftest, "rc_verbs", "am_bw", 32, "short"),
    (ucx_perftest, "rc_verbs", "put_bw", 65536, "zcopy"),
    (ucx_perftest, "rc_verbs", "tag_bw", 1 << 20),
    (ucx_perftest, "ud_verbs", "am_lat", 512, "bcopy"),
    (ucx_perftest, "ud_verbs", "tag_bw", 16384),
    (open_mpi,),
    (fi_pingpong, "msg", 4096),
    (fi_pingpong, "rdm", 64),
    (fi_pingpong, "rdm", 1 << 20),
    (fio, "write"),
    (fio, "read"),
    (fio, "send"),
]
# Its client connects before its server listens, and strict mode does not wait.
RACY = [(qperf,)]
EMBEDDED_ONLY = [(fi_pingpong_by_gid, "ethernet"), (fi_pingpong_by_gid, "ib")]


def prove(launcher, application, arguments, scene):
    host = Host(scene, launcher)
    if application in (ucx_perftest, open_mpi):
        require_ucx_for_verbs(host)
    before = host.completed_bytes()
    least = application(host, *arguments)
    carried = host.completed_bytes() - before
    expect(carried >= least, f"the device to carry {least} B, not {carried} B")


def enter_own_network():
    """Starts this program again in a network namespace. Returns the reason if it cannot."""
    try:
        unshare = namespace_command("--net", "--mount")
    except Skip as reason:
        return reason
    sys.exit(subprocess.call([*unshare, "sh", "-ec", NETWORK, "sh", sys.executable, "-B",
                              *sys.argv], env=os.environ | {"NDV_OWN_NETWORK": "1"}))


def skip(reason, scene):
    raise reason


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in LAUNCHERS:
        sys.exit(__doc__)
    host, *texts = sys.argv[1:]
    embedded = host != "kernel"
    obstacle = enter_own_network() if embedded and "NDV_OWN_NETWORK" not in os.environ else None
    cases = {}
    others = {"embedded": RACY + EMBEDDED_ONLY, "kernel": RACY}.get(host, [])
    for application, *arguments in APPLICATIONS + others:
        name = " ".join(map(str, [f"{host}:", application.__name__, *arguments]))
        cases[name] = (functools.partial(skip, obstacle) if obstacle else
                       functools.partial(prove, LAUNCHERS[host], application, arguments))
    run_cases(cases, texts)


if __name__ == "__main__":
    main()
