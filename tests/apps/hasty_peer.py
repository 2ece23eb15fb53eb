# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage: hasty_peer.py ADDRESS [SERVER_PID]

A server, or its client, that counts on the timing of a network. The server listens a little late,
and disconnects on its last receive. Each stops itself where it waits for timing.py.
"""

import os
import signal
import sys
import time

from pyverbs.cmid import CMID, AddrInfo, CMEvent, CMEventChannel, ConnParam
from pyverbs.qp import QPCap, QPInitAttr

from tests.support.verbs_enums import cm_enums, enums

MESSAGES = 64
ADDRESS, PORT = sys.argv[1], "7471"
channel = CMEventChannel()
own = CMID(creator=channel)


def take_event(kind, acknowledge=True):
    event = CMEvent(channel)
    if event.event_type != kind:
        sys.exit(event.event_str())
    return event.ack_cm_event() if acknowledge else event


def prepare(connection):
    connection.create_qp(QPInitAttr(enums.IBV_QPT_RC, cap=QPCap(MESSAGES, MESSAGES), sq_sig_all=1))
    return connection.reg_msgs(8)


def serve():
    own.bind_addr(AddrInfo(src=ADDRESS, src_service=PORT, port_space=cm_enums.RDMA_PS_TCP,
                           flags=cm_enums.RAI_PASSIVE))
    signal.raise_signal(signal.SIGSTOP)
    time.sleep(0.01)
    own.listen()
    request = take_event(cm_enums.RDMA_CM_EVENT_CONNECT_REQUEST, acknowledge=False)
    connection = CMID(creator=request, listen_id=own)
    request.ack_cm_event()
    region = prepare(connection)
    for _ in range(MESSAGES):
        connection.post_recv(region)
    connection.accept(ConnParam())
    take_event(cm_enums.RDMA_CM_EVENT_ESTABLISHED)
    connection.get_recv_comp()
    connection.post_recv(region)
    signal.raise_signal(signal.SIGSTOP)
    for _ in range(MESSAGES):
        connection.get_recv_comp()
    connection.disconnect()
    print("disconnected", flush=True)
    take_event(cm_enums.RDMA_CM_EVENT_DISCONNECTED)


def call(server):
    own.resolve_addr(AddrInfo(dst=ADDRESS, dst_service=PORT, port_space=cm_enums.RDMA_PS_TCP))
    take_event(cm_enums.RDMA_CM_EVENT_ADDR_RESOLVED)
    own.resolve_route()
    take_event(cm_enums.RDMA_CM_EVENT_ROUTE_RESOLVED)
    region = prepare(own)
    os.kill(server, signal.SIGCONT)
    own.connect(ConnParam())
    take_event(cm_enums.RDMA_CM_EVENT_ESTABLISHED)
    own.post_send(region)
    own.get_send_comp()
    signal.raise_signal(signal.SIGSTOP)
    for _ in range(MESSAGES):
        own.post_send(region)
    signal.raise_signal(signal.SIGSTOP)
    take_event(cm_enums.RDMA_CM_EVENT_DISCONNECTED)
    own.disconnect()
    print(sum(own.get_send_comp().status == 0 for _ in range(MESSAGES)), "sent")


if len(sys.argv) > 2:
    call(int(sys.argv[2]))
else:
    serve()
