# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Makes mistakes, and checks the lines that they leave on stderr. For ndv run with NDV_DEBUG=1."""

import contextlib
import ctypes
import os
import socket
import struct
import sys
import tempfile

from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.mr import MR
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

from tests.tools.agent import REGION_BYTES, End
from tests.support.verbs_enums import enums

results = []


@contextlib.contextmanager
def reports(*lines):
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 2)
        with contextlib.suppress(PyverbsError):
            yield
        os.dup2(1, 2)
        log.seek(0)
        found = log.read().splitlines()
    results.append(found == [f"ndverbs[{os.getpid()}]: {line}" for line in lines])
    if not results[-1]:
        print("expected", *lines, "but found", *found, sep="\n  ")


def new_end(datagrams=False):
    return End("ndv0", 1, 0, datagrams)


def pair(datagrams=False):
    one, other = new_end(datagrams), new_end(datagrams)
    one.connect(other.describe(), 14)
    other.connect(one.describe(), 14)
    return one, other


def elements(end, length, count=1, key=None):
    return {"num_sge": count, "sg": [SGE(end.region.buf, length, key or end.region.lkey)] * count}


def refused_by_the_provider():
    end = new_end()
    with reports("ibv_create_qp: max_send_wr 99999 is over the limit of 16384"):
        QP(end.pd, QPInitAttr(enums.IBV_QPT_RC, scq=end.cq, rcq=end.cq, cap=QPCap(99999, 1)))
    with reports("ibv_create_qp: qp_type 8 is not supported"):
        QP(end.pd, QPInitAttr(enums.IBV_QPT_RAW_PACKET, scq=end.cq, rcq=end.cq, cap=QPCap(1, 1)))
    with reports("ibv_create_cq: cqe 0 is under the minimum of 1"):
        CQ(end.context, 0)
    with reports("ibv_create_srq: max_sge 33 is over the limit of 32"):
        SRQ(end.pd, SrqInitAttr(SrqAttr(max_wr=1, max_sge=33)))


def refused_commands():
    end = new_end()
    with reports("ibv_query_port: port_num 9 is not from 1 to 1"):
        end.context.query_port(9)
    with reports("ibv_reg_mr: access 0x2 allows remote writes or atomics without "
                 "IBV_ACCESS_LOCAL_WRITE"):
        MR(end.pd, 64, enums.IBV_ACCESS_REMOTE_WRITE)
    with reports("ibv_create_ah: nobody in the fabric has dgid fe80::7, and there is no netdev"):
        AH(end.pd, attr=AHAttr(is_global=1, port_num=1, gr=GlobalRoute(
            dgid=GID("fe80:0000:0000:0000:0000:0000:0000:0007"))))
    to_init = enums.IBV_QP_STATE | enums.IBV_QP_PKEY_INDEX | enums.IBV_QP_PORT
    with reports("ibv_modify_qp: a QP cannot go from RESET to RTS"):
        end.qp.modify(QPAttr(qp_state=enums.IBV_QPS_RTS), enums.IBV_QP_STATE)
    with reports("ibv_modify_qp: RESET to INIT needs IBV_QP_ACCESS_FLAGS"):
        end.qp.modify(QPAttr(qp_state=enums.IBV_QPS_INIT), to_init)
    to_init |= enums.IBV_QP_ACCESS_FLAGS
    with reports("ibv_modify_qp: RESET to INIT does not take IBV_QP_DEST_QPN"):
        end.qp.modify(QPAttr(qp_state=enums.IBV_QPS_INIT), to_init | enums.IBV_QP_DEST_QPN)
    with reports("ibv_modify_qp: port_num 3 is over the limit of 1"):
        end.qp.modify(QPAttr(qp_state=enums.IBV_QPS_INIT, port_num=3), to_init)


def refused_by_rdma_cm():
    library = ctypes.CDLL("librdmacm.so.1")
    cm_id, port_space_tcp = ctypes.c_void_p(), 0x106
    with reports():
        library.rdma_create_id(None, ctypes.byref(cm_id), None, port_space_tcp)
    with reports("rdma_bind_addr(203.0.113.9 port 7): the address is not local"):
        library.rdma_bind_addr(cm_id, struct.pack("=H", socket.AF_INET) +
                               struct.pack("!H4s8x", 7, socket.inet_aton("203.0.113.9")))
    with reports("rdma_set_option(level 0, optname 77, optlen 1): no such option"):
        library.rdma_set_option(cm_id, 0, 77, b"x", ctypes.c_size_t(1))


def refused_posts():
    idle, (end, _) = new_end(), pair()
    with reports(f"ibv_post_send: QP {idle.qp.qp_num:#x} is still in RESET"):
        idle.qp.post_send(SendWR(**elements(idle, 8)))
    with reports("ibv_post_recv: num_sge 5 is not from 0 to the queue's limit of 1"):
        end.qp.post_recv(RecvWR(**elements(end, 8, 5)))
    with reports("ibv_post_send: inline data of at least 600 B is over max_inline_data, 28"):
        end.qp.post_send(SendWR(send_flags=enums.IBV_SEND_INLINE, **elements(end, 600)))
    with reports(f"ibv_post_recv: QP {end.qp.qp_num:#x} is full: its max_recv_wr is 8"):
        for _ in range(9):
            end.receive()


def failed_requests():
    one, other = pair()
    first, second = f"QP {one.qp.qp_num:#x}", f"QP {other.qp.qp_num:#x}"
    key, offset = other.region.rkey, REGION_BYTES - 15
    with reports(f"{second}: a request from {first} fails: remote write of 16 B ends 1 B past "
                 f"region {key:#x}",
                 f"{first}: IBV_WR_RDMA_WRITE of 16 B at {other.region.buf + offset:#x} with rkey "
                 f"{key:#x} fails: the peer refuses the access"):
        one.request("write", 16, offset)

    one, other = pair()
    first, second = f"QP {one.qp.qp_num:#x}", f"QP {other.qp.qp_num:#x}"
    other.qp.post_recv(RecvWR(**elements(other, 50)))
    with reports(f"{second}: a receive of 50 B for 100 B fails: the message exceeds the receive",
                 f"{first}: IBV_WR_SEND of 100 B to {second} fails: the peer finds the request "
                 "invalid"):
        one.request("send", 100)

    one, other = pair()
    with reports(f"QP {one.qp.qp_num:#x}: IBV_WR_SEND of 8 B to QP {other.qp.qp_num:#x} fails: "
                 "local read of 8 B names no region or window with its key 0x1234"):
        one.qp.post_send(SendWR(**elements(one, 8, key=0x1234)))
        one.completion()

    one, other = pair(datagrams=True)
    other.qp.post_recv(RecvWR(**elements(other, 64)))
    with reports(f"QP {other.qp.qp_num:#x}: a receive of 64 B for a GRH and 64 B fails: the "
                 "message exceeds the receive"):
        one.request("send", 64)


def no_mistake():
    with reports():
        one, other = pair()
        other.receive()
        for verb in ("send", "write", "read", "add"):
            one.request(verb, 8)


for kind in (refused_by_the_provider, refused_commands, refused_by_rdma_cm, refused_posts,
             failed_requests, no_mistake):
    kind()
print(f"{results.count(True)} passed, {results.count(False)} failed")
sys.exit(not all(results))
