# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""iproute2's rdma on an embedded fabric."""

import json
import sys

from tests.support.scene import NDV, cases_in, expect, expect_equal, run_cases, until
from tests.tools.agents import REGION_BYTES, Agent, connect, transfer

SHAPE = ("--devices", 2, "--ports", 2)

LISTER = """
import os, time
from pyverbs.device import get_device_list
descriptors = os.listdir("/proc/self/fd")
print([device.index for device in sorted(get_device_list(), key=lambda device: device.name)],
      len(os.listdir("/proc/self/task")), os.listdir("/proc/self/fd") == descriptors, flush=True)
time.sleep(1000)
"""

HOARDER = """
import time
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.pd import PD
from pyverbs.qp import QP, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
context = Context(name="ndv0")
domains = [PD(context) for _ in range(5000)]
idle, busy = (SRQ(domains[7], SrqInitAttr(SrqAttr(4, 1))) for _ in range(2))
cq = CQ(context, 4)
qps = [QP(domains[7], QPInitAttr(scq=cq, rcq=cq, srq=srq)) for srq in (busy, busy, None, busy)]
print(*(qp.qp_num for qp in qps), flush=True)
time.sleep(1000)
"""


def rdma(scene, words, *options):
    return json.loads(scene.ndv("run", *options, "--", "rdma", "-j", *words.split()))


def expect_fields(entry, **wanted):
    expect_equal({name: entry.get(name.replace("_", "-"), entry.get(name)) for name in wanted},
                 wanted)


def case_system_and_devices(scene):
    # Later releases of rdma show whether there are events to monitor.
    expect_equal(scene.ndv("run", "--", "rdma", "system").replace("monitor off", "").split(),
                 ["netns", "shared", "copy-on-fork", "on"])
    devices = rdma(scene, "dev", *SHAPE)
    expect_equal(len(devices), 2)
    for index, device in enumerate(devices):
        files = (f"/sys/class/infiniband/ndv{index}/{name}" for name in ("node_guid", "fw_ver"))
        guid, firmware = scene.ndv("run", *SHAPE, "--", "cat", *files).split()
        expect_fields(device, ifindex=index, ifname=f"ndv{index}", node_type="ca",
                      node_guid=guid, fw=firmware)
    refusal = scene.ndv("run", "--", "sh", "-c", "! rdma dev set ndv0 name other")
    expect("not supported" in refusal, "a refusal", refusal)


def case_links(scene):
    link, = rdma(scene, "link")
    netdev = scene.ndv("run", "--", "ls", "/sys/class/infiniband/ndv0/device/net").strip()
    expect_fields(link, ifname="ndv0", port=1, state="ACTIVE", physical_state="LINK_UP",
                  netdev=netdev, lid=None)
    expect_fields(rdma(scene, "link show ndv1/2", *SHAPE, "--link-layer", "ib")[0],
                  lid=6, netdev=None, subnet_prefix="fe80:0000:0000:0000")
    Agent(scene, *SHAPE).end()
    scene.ndv("fault", "port-down", "--device", "ndv1")
    expect_equal([link["state"] for link in rdma(scene, "link", *SHAPE)],
                 ["ACTIVE", "ACTIVE", "DOWN", "ACTIVE"])


def case_resources_and_statistics(scene):
    one, other = connect(Agent(scene, *SHAPE).end("ndv1", 2), Agent(scene, *SHAPE).end())
    transfer(one, other, "send", 5000)
    for device in rdma(scene, "resource", *SHAPE):
        expect_fields(device, pd=1, cq=1, qp=1, cm_id=0, mr=1, ctx=1, srq=0)
    pid = one.agent.process.pid
    (context,), (pd,), (cq,), (region,) = (rdma(scene, f"resource show {kind} dev ndv1", *SHAPE)
                                           for kind in ("ctx", "pd", "cq", "mr"))
    expect_fields(pd, pid=pid, users=2, ctxn=context["ctxn"])
    expect_fields(cq, pid=pid, users=2, ctxn=context["ctxn"])
    expect(cq["cqe"] >= 16, "the size of the CQ", cq)
    expect_fields(region, pid=pid, mrlen=REGION_BYTES, pdn=pd["pdn"])
    expect(rdma(scene, "resource show pd dev ndv0")[0]["pdn"] != pd["pdn"], "another number")
    qp, = rdma(scene, "resource show qp link ndv1/2", *SHAPE)
    expect_fields(qp, pid=pid, lqpn=one.qp, rqpn=other.qp, type="RC", state="RTS", sq_psn=5,
                  rq_psn=0, pdn=pd["pdn"])
    expect_equal(rdma(scene, f"resource show qp link ndv1/2 lqpn {one.qp}", *SHAPE), [qp])
    expect_equal(rdma(scene, "resource show qp link ndv1/1", *SHAPE), [])

    one.agent.leave()
    expect_fields(rdma(scene, "resource show ndv1", *SHAPE)[0], qp=0, ctx=0)
    expect_fields(rdma(scene, "statistic show")[0], completed_bytes=5000, served_bytes=5000)
    expect_equal(rdma(scene, "statistic qp show"), [])


def case_more_resources_than_a_socket_holds(scene):
    hoarder = scene.start(NDV, "run", "--", sys.executable, "-c", HOARDER)
    hoarder.wait_for("\n")
    first, second, _, last = hoarder.output().split()
    domains = rdma(scene, "resource show pd")
    expect_equal(len({pd["pdn"] for pd in domains}), 5000)
    used, = (pd for pd in domains if pd["users"])
    idle, busy = rdma(scene, "resource show srq")
    expect_fields(idle, type="BASIC", pdn=used["pdn"], lqpn=None)
    expect_fields(busy, lqpn=[f"{first}-{second}", last])


def case_a_listener(scene):
    server = scene.start(NDV, "run", "--", "rping", "-s", "-a", "0.0.0.0", "-p", 7471)
    listener, = until(lambda: rdma(scene, "resource show cm_id"), "a listener")
    expect_fields(listener, state="LISTEN", ps="TCP", src_addr="0.0.0.0:7471",
                  pid=server.process.pid)


def case_listing_devices_leaves_nothing_behind(scene):
    lister = scene.start(NDV, "run", *SHAPE, "--", sys.executable, "-c", LISTER)
    lister.wait_for("\n")
    expect_equal(lister.output(), "[0, 1] 1 True\n")
    expect_equal(scene.status()["processes"], [])


run_cases(cases_in(globals(), "rdma"), sys.argv[1:])
