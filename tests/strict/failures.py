# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ndv run --fail, and the values that it and --limit refuse."""

import os
import re
import sys

from tests.apps.applications import ADDRESS, enter_own_network
from tests.support.scene import BUILD, NDV, cases_in, expect, expect_equal, run_cases
from tests.tools.agents import FLUSHED, Agent, connect, qp_in, transfer

EVERY_VERB = BUILD / "tests/every-verb"
REMOTE_OPERATION_ERROR = 11


def known_verbs(scene, prefix):
    listed = scene.ndv("run", "--fail", "ibv_fork", "--", "true", status=2)
    return re.findall(rf"\b{prefix}\w+", listed.partition("one of")[2])


def check_each(scene, verbs, *arguments):
    expect_equal(scene.ndv("run", "--", EVERY_VERB, *arguments), "")
    for verb in verbs:
        expect_equal(scene.ndv("run", "--fail", f"{verb}:1:EDOM", "--", EVERY_VERB, *arguments),
                     f"{verb} EDOM\n")


def case_each_verb_fails_once_and_harms_nothing(scene):
    verbs = known_verbs(scene, "ibv_")
    expect_equal(len(verbs), 34)
    check_each(scene, verbs)


def case_each_call_of_rdma_cm_does(scene):
    if OBSTACLE:
        raise OBSTACLE
    verbs = known_verbs(scene, "rdma_")
    expect_equal(len(verbs), 10)
    check_each(scene, verbs, ADDRESS)


def case_calls_are_counted_in_each_process(scene):
    script = """if True:
        import os
        from pyverbs.device import Context
        from pyverbs.pd import PD
        from pyverbs.pyverbs_error import PyverbsRDMAError
        def errors():
            context = Context(name="ndv0")
            for _ in range(4):
                try:
                    PD(context)
                    print(0, end=" ", flush=True)
                except PyverbsRDMAError as error:
                    print(error.error_code, end=" ", flush=True)
        errors()
        if os.fork() == 0:
            errors()
            os._exit(0)
        os.wait()"""
    inner = (NDV, "run", "--fail", "IBV_ALLOC_PD:3:5", "--")
    expect_equal(scene.ndv("run", "--fail", "ibv_alloc_pd", "--", *inner, sys.executable, "-W",
                           "ignore", "-c", script), "12 0 5 0 " * 2)


def case_a_request_fails_with_what_follows(scene):
    for options in ((), ("--strict",)):
        agent = Agent(scene, "--fail", "completion:3:IBV_WC_REM_OP_ERR", *options)
        sender, receiver = connect(agent.end(), Agent(scene).end())
        for _ in range(2):
            transfer(sender, receiver, "write", 8)
        expect_equal([sender.request("write", 8)["status"] for _ in range(2)],
                     [REMOTE_OPERATION_ERROR, FLUSHED])
        qp = qp_in(scene.status(), sender)
        expect_equal((qp["state"], qp["error"]), ("ERR", "ndv run --fail has chosen it"))
        agent.leave()


def case_a_bad_value_gets_one_line_with_the_valid_ones(scene):
    for option, value, words in (
            ("--limit", "max_wr=1", "max_inline_data, max_sge, max_qp_rd_atom"),
            ("--limit", "", "max_inline_data"),
            ("--limit", "max_sge", "max_sge: '' is not a whole number from 1 to 32"),
            ("--limit", "max_sge=33", "from 1 to 32"),
            ("--limit", "max_qp=-1", "from 1 to 65536"),
            ("--limit", "max_mr_size=99999999999T", "from 1 to"),
            ("--limit", "active_mtu=1500", "256, 512, 1024, 2048, 4096"),
            ("--limit", "atomic_cap=yes", "none, hca, glob"),
            ("--limit", "memlock=1.5M", "such as 65536, 64K or 8M"),
            ("--fail", "reg_mr", "ibv_reg_mr, ibv_rereg_mr"),
            ("--fail", "ibv_reg_mr:0", "a count from 1"),
            ("--fail", "ibv_reg_mr:ENOMEM", "as in ibv_reg_mr:3"),
            ("--fail", "ibv_reg_mr:1:ENOPE", "such as ENOMEM"),
            ("--fail", "ibv_reg_mr:1:0", "such as ENOMEM"),
            ("--fail", "completion:1:ENOMEM", "LOC_LEN_ERR, LOC_QP_OP_ERR")):
        line, = scene.ndv("run", option, value, "--", "true", status=2).splitlines()
        expect(option in line and words in line, repr(words), line)


def case_limits_can_be_typed_in_several_ways(scene):
    for text, line in (("max_mr_size=64KiB", "max_mr_size: 0x10000"),
                       ("MAX_MR_SIZE = 2 g", "max_mr_size: 0x80000000"),
                       ("max_qp=0x1b", "max_qp: 27"), ("max_qp=010", "max_qp: 10"),
                       ("active_mtu=IBV_MTU_512", "active_mtu: 512"),
                       ("atomic_cap=IBV_ATOMIC_HCA", "atomic_cap: ATOMIC_HCA")):
        shown = " ".join(scene.ndv("run", "--limit", text, "--", "ibv_devinfo", "-v").split())
        expect(f" {line} " in shown, line, shown)


def case_the_locked_memory_limit_is_named(scene):
    output = scene.ndv("run", "--limit", "memlock=32K", "--", BUILD / "examples/bugs/path_mtu",
                       status=1)
    expect("locked-memory limit (ndv run --limit memlock) is 32768 bytes" in output, "it", output)


OBSTACLE = None if "NDV_OWN_NETWORK" in os.environ else enter_own_network()
run_cases(cases_in(globals(), "failures"), sys.argv[1:])
