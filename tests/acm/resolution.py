# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The distribution's ibacm and ib_acme with the provider. isolated.sh starts this."""

import ipaddress
import subprocess
import sys
import time
import unittest
from pathlib import Path

from pyverbs.addr import AHAttr
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

from tests.support.verbs_enums import enums

NDV, WORK = sys.argv[1], Path(sys.argv[2])
PATIENCE = 30
NO_DATA = "No data available"
NO_SOURCE = "Cannot assign requested address"
ADDRESSES = """\
alpha ndv0 1 default
127.0.0.1 ndv0 1 default
2001:db8::1 ndv0 1 default
beta ndv0 2 default
gamma ndv1 2 default
127.0.0.6 ndv1 2 default
2001:db8::6 ndv1 2 default
"""


def run(*command):
    return subprocess.run(command, timeout=PATIENCE, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def eventually(probe):
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.02)
    return result


def is_listening(port):
    rows = [line.split() for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


def has_cm_listener():
    return "LISTEN" in run("rdma", "resource", "show", "cm_id").stdout


class Service:
    """One ibacm. The first has the usual socket, and a second needs a /run of its own."""

    def __init__(self, name, addresses, private_run=False):
        folder = WORK / name
        (folder / "run").mkdir(parents=True)
        (folder / "addresses").write_text(addresses)
        (folder / "options").write_text(
            "log_file log\nlock_file lock\nserver_mode unix\nsupport_ips_in_addr_cfg 1\n"
            "provider_lib_path ../providers\nprovider ndverbs default\n")
        wrapper = ["unshare", "--mount", "sh", "-c", 'mount --bind run /run && exec "$@"', "sh"]
        self.process = subprocess.Popen(
            wrapper * private_run + ["ibacm", "-P", "-O", "options", "-A", "addresses"], cwd=folder)

    def stop(self):
        self.process.kill()
        self.process.wait()


def acme(*arguments):
    return run("ib_acme", "-S", "/run/ibacm-unix.sock", *arguments).stdout


def ask(kind, source, destination, *options):
    """The format is always given, because ib_acme would otherwise ask DNS."""
    return acme("-f", kind, "-d", destination, *(["-s", source] if source else []), *options)


def path(*question):
    """Empty if there is none."""
    return dict(line.strip().split(": ") for line in ask(*question).splitlines()
                if line.startswith("  "))


def counters(name):
    header, values = acme("-P", "s", "-s", name, "-f", "n").splitlines()[:2]
    return dict(zip(header.split(",")[1:], map(int, values.split(",")[1:])))


def fault(kind):
    result = run(NDV, "fault", kind, "--device", "ndv1", "--port", "2")
    assert result.returncode == 0, result.stdout


class End:
    """A QP on whichever port has the LID."""

    def __init__(self, lid):
        contexts = [Context(name=name) for name in ("ndv0", "ndv1")]
        (self.context, self.port), = [(context, port) for context in contexts for port in (1, 2)
                                      if context.query_port(port).lid == int(lid)]
        self.pd, self.cq = PD(self.context), CQ(self.context, 4)
        self.mr = MR(self.pd, 16384, enums.IBV_ACCESS_LOCAL_WRITE)
        self.qp = QP(self.pd, QPInitAttr(enums.IBV_QPT_RC, scq=self.cq, rcq=self.cq, cap=QPCap()))
        self.buffers = [SGE(self.mr.buf, 16384, self.mr.lkey)]

    def connect(self, peer, lid, record):
        attributes = QPAttr(port_num=self.port, path_mtu=int(record["mtu"]))
        attributes.ah_attr = AHAttr(dlid=int(lid), sl=int(record["sl"]),
                                    static_rate=int(record["rate"]), port_num=self.port)
        attributes.dest_qp_num = peer.qp.qp_num
        attributes.timeout = int(record["packet lifetime"]) + 1
        attributes.retry_cnt = attributes.rnr_retry = 7
        self.qp.to_rts(attributes)

    def status(self):
        return eventually(lambda: self.cq.poll()[1])[0].status


class Resolution(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(Service("first", ADDRESSES).stop)
        eventually(lambda: path("n", "alpha", "gamma"))

    def assert_carries_data(self, record):
        near, far = End(record["slid"]), End(record["dlid"])
        near.connect(far, record["dlid"], record)
        far.connect(near, record["slid"], record)
        message = bytes(range(256)) * 64
        near.mr.write(message, len(message))
        far.qp.post_recv(RecvWR(num_sge=1, sg=far.buffers))
        near.qp.post_send(SendWR(num_sge=1, sg=near.buffers))
        self.assertEqual([near.status(), far.status()], [enums.IBV_WC_SUCCESS] * 2)
        self.assertEqual(far.mr.read(len(message), 0), message)

    def test_a_path_describes_the_ports_and_carries_data(self):
        record = path("n", "alpha", "gamma")
        near, far = Context(name="ndv0"), Context(name="ndv1")
        self.assertEqual(int(record["slid"]), near.query_port(1).lid)
        self.assertEqual(int(record["dlid"]), far.query_port(2).lid)
        self.assertEqual(ipaddress.ip_address(record["dgid"]).exploded, far.query_gid(2, 0).gid)
        self.assertEqual(int(record["mtu"]), near.query_port(1).active_mtu)
        self.assertEqual((record["pkey"], record["reversible"]), ("0xffff", "1"))
        self.assert_carries_data(record)

    def test_every_kind_of_address_gives_the_same_path(self):
        record = path("n", "alpha", "gamma")
        for question in [("n", "alpha", "GAMMA"), ("i", "127.0.0.1", "127.0.0.6"),
                         ("i", None, "127.0.0.6"), ("i", "2001:db8::1", "2001:db8::6"),
                         ("l", record["slid"], record["dlid"]),
                         ("g", record["sgid"], record["dgid"])]:
            with self.subTest(question):
                self.assertEqual(path(*question), record)

    def test_a_query_confirms_a_path(self):
        self.assertIn("SA verification: success", ask("n", "beta", "gamma", "-v"))

    def test_an_unknown_destination_has_no_data(self):
        for question in [("n", "alpha", "nobody"), ("n", "alpha", "n" * 63),
                         ("i", "127.0.0.1", "127.0.0.99"), ("l", "1", "3"), ("l", "1", "4000"),
                         ("g", None, "fe80::99")]:
            with self.subTest(question):
                self.assertIn(NO_DATA, ask(*question))

    def test_the_counters_follow_the_requests(self):
        before = counters("beta")
        ask("n", "beta", "alpha", "-v")
        ask("n", "beta", "nobody")
        changes = {name: value - before[name] for name, value in counters("beta").items()}
        self.assertEqual(list(changes.values()), [0, 2, 1, 1, 1, 1, 0], changes)

    def test_resolution_recovers_after_a_port_goes_down_and_up(self):
        record = path("n", "alpha", "gamma")
        fault("port-down")
        try:
            self.assertIn(NO_DATA, ask("n", "alpha", "gamma"))
            self.assertIn(NO_DATA, ask("l", record["slid"], record["dlid"]))
            eventually(lambda: NO_SOURCE in ask("n", "gamma", "alpha"))
            self.assertTrue(path("n", "alpha", "beta"))
        finally:
            fault("port-up")
        self.assertEqual(eventually(lambda: path("n", "alpha", "gamma")), record)
        self.assert_carries_data(path("n", "gamma", "alpha"))

    def test_the_names_of_another_ibacm_last_as_long_as_it_does(self):
        other = Service("second", "delta ndv1 1 default\n", private_run=True)
        try:
            record = eventually(lambda: path("n", "alpha", "delta"))
        finally:
            other.stop()
        self.assertEqual(int(record["dlid"]), Context(name="ndv1").query_port(1).lid)
        self.assertIn(NO_DATA, ask("n", "alpha", "delta"))

    def assert_pair_works(self, server_command, is_ready, client_command, success):
        with subprocess.Popen(server_command, stdout=subprocess.DEVNULL) as server:
            try:
                eventually(is_ready)
                client = run(*client_command)
                self.assertEqual(client.returncode, 0, client.stdout)
                self.assertIn(success, client.stdout)
                self.assertEqual(server.wait(PATIENCE), 0)
            finally:
                server.kill()

    def test_pingpong_needs_no_gid(self):
        command = ["ibv_rc_pingpong", "-n", "20", "-c", "-e"]
        self.assert_pair_works([*command, "-d", "ndv1"], lambda: is_listening(18515),
                               [*command, "-d", "ndv0", "127.0.0.1"], "20 iters in")

    def test_rdma_cm_programs_reach_an_ip_listener_by_the_path_from_ibacm(self):
        for server, client, success in [("ucmatose", "ucmatose", "data transfers complete"),
                                        ("udaddy", "udaddy", "data transfers complete"),
                                        ("rdma_server", "rdma_client", "end 0")]:
            with self.subTest(client):
                before = counters("alpha")["Addr Cache Count"]
                self.assert_pair_works([server], has_cm_listener, [client, "-s", "127.0.0.1"],
                                       success)
                self.assertGreater(counters("alpha")["Addr Cache Count"], before)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
