# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A verbs process that a test steers: one JSON call on each line of stdin, answered on stdout."""

import hashlib
import json
import os
import random
import sys
import time

from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

from tests.support.verbs_enums import enums

REGION_BYTES = 1 << 16
RIGHTS = (enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE |
          enums.IBV_ACCESS_REMOTE_READ | enums.IBV_ACCESS_REMOTE_ATOMIC)
OPCODES = {"send": enums.IBV_WR_SEND, "write": enums.IBV_WR_RDMA_WRITE,
           "read": enums.IBV_WR_RDMA_READ, "add": enums.IBV_WR_ATOMIC_FETCH_AND_ADD}
QKEY = 0x1234
ends = []


class End:
    """A QP with a context, a CQ and a region of its own."""

    def __init__(self, device, port, gid_index, datagrams, depth=8):
        self.port, self.gid_index, self.datagrams = port, gid_index, datagrams
        self.context = Context(name=device)
        self.pd = PD(self.context)
        self.cq = CQ(self.context, 2 * depth)
        self.region = MR(self.pd, REGION_BYTES, RIGHTS)
        self.qp = QP(self.pd, QPInitAttr(enums.IBV_QPT_UD if datagrams else enums.IBV_QPT_RC,
                                         scq=self.cq, rcq=self.cq, cap=QPCap(depth, depth)))

    def describe(self):
        return {"qp": self.qp.qp_num, "key": self.region.rkey, "address": self.region.buf,
                "gid": self.context.query_gid(self.port, self.gid_index).gid,
                "lid": self.context.query_port(self.port).lid}

    def connect(self, peer, timeout, mtu=1024):
        self.peer, self.handle = peer, None
        self.path = AHAttr(is_global=1, port_num=self.port, dlid=peer["lid"], gr=GlobalRoute(
            dgid=GID(peer["gid"]), sgid_index=self.gid_index, hop_limit=64))
        attr = QPAttr(port_num=self.port, path_mtu=getattr(enums, f"IBV_MTU_{mtu}"))
        attr.ah_attr, attr.dest_qp_num, attr.qkey = self.path, peer["qp"], QKEY
        attr.qp_access_flags = RIGHTS
        attr.timeout, attr.retry_cnt, attr.rnr_retry, attr.min_rnr_timer = timeout, 7, 7, 1
        attr.max_rd_atomic = attr.max_dest_rd_atomic = 1
        self.qp.to_rts(attr)

    def fill(self, seed):
        self.region.write(random.Random(seed).randbytes(REGION_BYTES), REGION_BYTES)

    def digest(self, length):
        return hashlib.sha256(self.region.read(length, 0)).hexdigest()

    def receive(self, count=1):
        sge = SGE(self.region.buf, REGION_BYTES, self.region.lkey)
        for _ in range(count):
            self.qp.post_recv(RecvWR(num_sge=1, sg=[sge]))

    def post(self, verb, length, offset=0):
        request = SendWR(opcode=OPCODES[verb], num_sge=1,
                         sg=[SGE(self.region.buf, length, self.region.lkey)])
        if self.datagrams:
            self.handle = self.handle or AH(self.pd, attr=self.path)
            request.set_wr_ud(self.handle, self.peer["qp"], QKEY)
        elif verb == "add":
            request.set_wr_atomic(self.peer["key"], self.peer["address"] + offset, 1)
        else:
            request.set_wr_rdma(self.peer["key"], self.peer["address"] + offset)
        self.qp.post_send(request)

    def request(self, verb, length, offset=0):
        started = time.monotonic()
        self.post(verb, length, offset)
        return {"status": self.completion(), "seconds": time.monotonic() - started}

    def send_each(self, lengths):
        """All at once. Returns their statuses."""
        for length in lengths:
            self.post("send", length)
        return [self.completion() for _ in lengths]

    def lengths_until(self, last):
        lengths = []
        while last not in lengths:
            lengths += [completion.byte_len for completion in self.cq.poll(1)[1]]
        return lengths

    def completion(self):
        while not (completions := self.cq.poll(1)[1]):
            time.sleep(0.0005)
        return completions[0].status

    def add_idle_qps(self, count):
        self.idle = [QP(self.pd, QPInitAttr(enums.IBV_QPT_RC, scq=self.cq, rcq=self.cq,
                                            cap=QPCap(1, 1))) for _ in range(count)]

    def vanish(self):
        print("null", flush=True)
        os._exit(0)

    def has_completion(self):
        return self.cq.poll(1)[0] == 1

    def event(self):
        event = self.context.get_async_event()
        event.ack()
        return event.event_type


def serve():
    for line in sys.stdin:
        index, method, arguments = json.loads(line)
        if method == "create":
            ends.append(End(*arguments))
            answer = len(ends) - 1
        else:
            answer = getattr(ends[index], method)(*arguments)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve()
