# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ndv run --strict: its status, its files, its seed, and how it gets on with other tools."""

import json
import os
import re
import sys
from pathlib import Path

from scripts.lib.pairs import free_port
from tests.apps.applications import ADDRESS, enter_own_network
from tests.support.scene import BUILD, NDV, cases_in, expect, expect_equal, run_cases
from tests.tools.rping import rping

STRICT = (NDV, "run", "--strict")
SOURCES = Path(__file__).parents[2] / "examples/bugs"
REUSED, MTU = (BUILD / "examples/bugs" / name for name in ("reused_buffer", "path_mtu"))
FOUND = 66


def kinds_in(output):
    return re.findall(r"^ndv: ([a-z-]+): ", output, re.M)


def build(scene, source, *flags):
    (scene.folder / "program.c").write_text(source)
    scene.run("cc", "-g", *flags, "-I", SOURCES, "-o", "a program", "program.c", SOURCES / "pair.c",
              "-libverbs")
    return "./a program"


def case_a_report_names_the_line_and_the_seed(scene):
    name = 'a "report" $(false).jsonl'
    output = scene.run(*STRICT, "--report", name, "--", REUSED, status=FOUND)
    report = json.loads((scene.folder / name).read_text())
    frames = report["stacks"][0]["frames"]
    expect_equal([frame["function"] for frame in frames], ["ibv_post_send", "post", "main"])
    line = (SOURCES / "reused_buffer.c").read_text().splitlines()[frames[-1]["line"] - 1]
    expect("post(IBV_WR_SEND" in line, "the line of the post", line)
    expect(f"process {report['pid']} (reused_buffer), QP {report['qp']:#x}, wr_id "
           f"{report['wr_id']:#x}, --seed {report['seed']}\n" in output, "who it was", output)
    expect_equal(list(scene.fabric.glob("reports-*")), [])


def case_inlined_calls_have_their_lines(scene):
    program = build(scene, (SOURCES / "reused_buffer.c").read_text(), "-O2")
    output = scene.run(*STRICT, "--", program, status=FOUND)
    frames = r"ibv_post_send \S+verbs.h:\d+\n +post \S+pair.c:\d+\n +main \S+program.c:11\n"
    expect(re.search(frames, output), "the three frames", output)


def case_each_place_is_reported_once_in_a_run(scene):
    output = scene.run(*STRICT, "--", "sh", "-c", '"$0"; "$1"; "$2" run -- "$0"', REUSED, MTU, NDV,
                       status=FOUND)
    expect_equal(kinds_in(output), ["buffer-changed", "ends-disagree"])


def case_a_failure_keeps_its_status(scene):
    expect_equal(kinds_in(scene.run(*STRICT, "--", "sh", "-c", '"$0"; exit 3', REUSED, status=3)),
                 ["buffer-changed"])
    expect_equal(scene.run(*STRICT, "--seed", 7, "--", "false", status=1),
                 "ndv: false has failed under --strict --seed 7\n")
    expect_equal(scene.run(*STRICT, "--expect-traffic", "--", REUSED, "--fixed"), "")


def case_a_fabric_may_have_a_long_path(scene):
    scene.run(*STRICT, "--fabric", "f" * 150, "--", REUSED, status=FOUND)


def case_suppressions(scene):
    file = scene.folder / "suppressions"
    for line, is_silenced in (("buffer-changed:post", True), (" * : open_* # why ", True),
                              ("Buffer-Changed:libibverbs", True), ("*:libibverbs.so.1", True),
                              ("buffer-changed:reused_buffer", True), ("queues:post", False),
                              ("*:bugs/reused_buffer.c", True), ("*:buffer.c", False),
                              ("buffer-changed:pos", False), ("buffer-changed:libib", False)):
        file.write_bytes(f"\ufeff# A comment\r\n\r\nmemory-gone:main\r\n{line}".encode())
        output = scene.run(*STRICT, "--suppress", file, "--", REUSED,
                           status=0 if is_silenced else FOUND)
        expect_equal(output == "", is_silenced)


def case_bad_options_are_refused(scene):
    file = scene.folder / "s"
    for content, words in ((b"\n# x\nrace:post\n", "s:3: expected KIND:PATTERN, where 'race'"),
                           (b"queues:\n", "s:1: expected a function"),
                           (b"queues:a\rqueues:b\r", "s:1: lines must end"),
                           ("queues:a".encode("utf-16"), "s:1: this is not text in UTF-8"),
                           (b"queues:a\n" + b"x" * 5000, "s:2: the line is too long")):
        file.write_bytes(content)
        line, = scene.run(*STRICT, "--suppress", "s", "--", "true", status=2).splitlines()
        expect(words in line, words, line)
    for options, status, words in ((("--strict", "--suppress", "absent"), 2, "cannot read absent"),
                                   (("--strict", "--suppress", "."), 2, "Is a directory"),
                                   (("--strict", "--report", "absent/r"), 125, "cannot write"),
                                   (("--strict", "--seed", "-1"), 2, "whole number"),
                                   (("--seed", 1), 2, "requires --strict"),
                                   (("--report", "r"), 2, "requires --strict")):
        line, = scene.ndv("run", *options, "--", "true", status=status).splitlines()
        expect(words in line, words, line)
    output = scene.run(*STRICT, "--report", "/dev/full", "--", REUSED, status=125)
    expect("cannot write /dev/full" in output, "the loss to be told", output)


def decisions(scene, seed, client_is_first):
    """The first to open the device gets the lower QP numbers."""
    port = free_port()
    command = ["env", "NDV_DEBUG=1", *STRICT, "--seed", seed, "--", "ibv_rc_pingpong", "-g", 0,
               "-n", 50, "-p", port]
    holder = scene.start(*command[:-1], free_port()) if client_is_first else None
    if holder:
        holder.wait_for_port(int(holder.command[-1]))
    server = scene.start(*command)
    server.wait_for_port(port)
    if holder:
        holder.end()
    outputs = scene.start(*command, "127.0.0.1").finish(), server.finish()
    numbers = [re.search(r"local address: .*QPN (\w+)", output)[1] for output in outputs]
    return [re.findall("strict: .*", output) for output in outputs], numbers


def case_a_seed_repeats_its_decisions(scene):
    first, numbers = decisions(scene, 5, client_is_first=False)
    again, other_numbers = decisions(scene, 5, client_is_first=True)
    expect(numbers != other_numbers, "the processes to have other QP numbers")
    expect_equal([len(lines) for lines in first], [50, 50])
    expect_equal(again, first)
    expect(decisions(scene, 6, client_is_first=False)[0] != first, "another seed to differ")


STOPPED_RESPONDER = """
    #include <signal.h>
    #include <unistd.h>
    #include "pair.h"
    int main(int argc, char **argv) {
        const bool is_client = start(argc, argv);
        settings.timeout = 13;
        settings.max_rd_atomic = settings.max_dest_rd_atomic = 1;
        open_end();
        *(pid_t *)buffer = getpid();
        connect_end();
        meet();
        for (int round = 0; is_client && round < 12; round++) {
            post(IBV_WR_RDMA_READ, buffer, 4, 0, IBV_SEND_SIGNALED);
            complete();
            post(IBV_WR_RDMA_READ, buffer + 8, 4, 0, 0);
            post(IBV_WR_RDMA_READ, buffer + 16, 4, 0, IBV_SEND_SIGNALED);
            usleep(300 + 30 * round);
            kill(*(pid_t *)buffer, SIGSTOP);
            usleep(70000);
            kill(*(pid_t *)buffer, SIGCONT);
            complete();
        }
        return finish();
    }"""


def case_a_read_that_is_sent_again_counts_once(scene):
    expect_equal(scene.run(*STRICT, "--", build(scene, STOPPED_RESPONDER)), "")


ALONE = """
    #include "pair.h"
    int main(int argc, char **argv) {
        const size_t size = 2000 * 1024;
        char *block = calloc(2, size);
        start(argc, argv);
        open_end();
        mr = ibv_reg_mr(pd, block, 2 * size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
        %s
        return finish();
    }"""


def case_a_queue_fills_in_the_middle_of_a_list(scene):
    program = build(scene, ALONE % """
        struct ibv_send_wr list[17], *refused;
        connect_end();
        for (int i = 0; i < 17; i++)
            list[i] = (struct ibv_send_wr){ .next = i < 16 ? &list[i + 1] : NULL };
        MUST(ibv_post_send(qp, list, &refused) && refused == &list[16]);""")
    expect_equal(kinds_in(scene.run(*STRICT, "--", program, status=FOUND)), ["queues"])


def case_a_large_request_starts_after_its_post(scene):
    program = build(scene, ALONE % """
        peer = (struct address){ peer.gid, qp->qp_num, mr->rkey, (uintptr_t)block + size };
        connect_end();
        post(IBV_WR_RDMA_WRITE, block, size, 0, IBV_SEND_SIGNALED);
        block[size - 1] = 1;
        complete();""")
    expect_equal(kinds_in(scene.run(*STRICT, "--", program, status=FOUND)), ["buffer-changed"])


ACCESSES = """
    #include "pair.h"
    int main(int argc, char **argv) {
        const bool is_client = start_connected(1, argv);
        char *block = malloc(8);
        mr = ibv_reg_mr(pd, block, argc > 1 && !is_client ? 16 : 8, IBV_ACCESS_LOCAL_WRITE);
        if (is_client)
            post(IBV_WR_SEND, block, 8, 0, IBV_SEND_SIGNALED);
        else
            post_receive(block + (argc > 1 ? 4 : 0), 8);
        complete();
        if (!is_client && argc == 1 && block[0] == 1 && block[7] == 1)
            meet();
        return finish();
    }"""


def case_address_sanitizer_sees_a_small_landing(scene):
    program = build(scene, ACCESSES, "-fsanitize=address")
    output = scene.run(*STRICT, "--", program, "past", status=1)
    expect("heap-buffer-overflow" in output, "a report", output)


def case_valgrind_takes_what_has_come_as_initialised(scene):
    """The client sends bytes that it has never set."""
    valgrind = [*STRICT, "--", "valgrind", "-q", "--error-exitcode=9", build(scene, ACCESSES)]
    expect_equal(scene.run(*valgrind), "")
    expect("Invalid" in scene.run(*valgrind, "past", status=1), "a report")


def case_rping(scene):
    if OBSTACLE:
        raise OBSTACLE
    rping(scene, [*STRICT, "--"], [*STRICT, "--"], ADDRESS)


OBSTACLE = None if "NDV_OWN_NETWORK" in os.environ else enter_own_network()
run_cases(cases_in(globals(), "strict"), sys.argv[1:])
