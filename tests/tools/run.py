# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""ndv run, with the programs and in the places where its users have it."""

import os
import shutil
import sys
from pathlib import Path

from scripts.lib.pairs import free_port
from tests.support.scene import (BUILD, NDV, Skip, cases_in, expect, expect_equal,
                                 namespace_command, run_cases)
from tests.tools.rping import rping

ARRIVED = "it has arrived\n"
RUN = [NDV, "run", "--"]


def build_self_write(scene, *flags):
    scene.run("cc", "-g", *flags, "-o", "self write", Path(__file__).with_name("self_write.c"),
              "-libverbs")
    return "./self write"


def pingpong(scene, server_launcher, client_launcher, gid_index=0, address="127.0.0.1"):
    port = free_port()
    command = ["ibv_rc_pingpong", "-e", "-c", "-n", 10, "-s", 70_000, "-g", gid_index, "-p", port]
    server = scene.start(*server_launcher, *command)
    server.wait_for_port(port)
    outputs = scene.run(*client_launcher, *command, address), server.finish()
    for output in outputs:
        expect("10 iters" in output and "invalid data" not in output, "intact data", output)
    return outputs


def case_shells(scene):
    script = """
        exec 3</sys/class/infiniband/ndv0/node_type 4>&1 5>&1 6>&1 7>&1 8>&1 9>&1
        read -r type <&3
        cd /sys/class/infiniband/ndv0 && [ -c /dev/infiniband/uverbs0 ] || exit 1
        echo "$type" /sys/class/infiniband/* ports/* "$(cd "$OLDPWD" && "$1" | cat)"
    """
    program = build_self_write(scene)
    for shell in ("sh", "bash"):
        expect_equal(scene.run(*RUN, shell, "-c", script, shell, program),
                     f"1: CA /sys/class/infiniband/ndv0 ports/1 {ARRIVED}")


def case_python(scene):
    script = """if True:
        import glob, multiprocessing, subprocess, sys
        from pyverbs.device import Context
        from pyverbs.pd import PD
        context = Context(name="ndv0")
        child = multiprocessing.get_context("fork").Process(target=lambda: PD(Context(name="ndv0")))
        child.start()
        child.join()
        subprocess.run(sys.argv[1], check=True)
        PD(context)
        print(child.exitcode, *glob.glob("/sys/class/infiniband/*/ports/*"))
    """
    python = (sys.executable, "-W", "ignore::DeprecationWarning")
    expect_equal(scene.run(*RUN, *python, "-c", script, build_self_write(scene)),
                 ARRIVED + "0 /sys/class/infiniband/ndv0/ports/1\n")


def case_dlopen(scene):
    script = """if True:
        import ctypes, _ctypes
        for _ in range(2):
            verbs = ctypes.CDLL("libibverbs.so.1", ctypes.RTLD_LOCAL)
            verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
            verbs.ibv_open_device.restype = ctypes.c_void_p
            device = ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])
            context = ctypes.c_void_p(verbs.ibv_open_device(device))
            print(bool(verbs.ibv_alloc_pd(context)), verbs.ibv_close_device(context))
            _ctypes.dlclose(verbs._handle)
    """
    expect_equal(scene.run(*RUN, sys.executable, "-c", script), "True 0\n" * 2)


def case_closing_all_descriptors(scene):
    expect_equal(scene.run(*RUN, build_self_write(scene), "sweep"), ARRIVED)


def case_address_sanitizer(scene):
    program = build_self_write(scene, "-fsanitize=address")
    expect_equal(scene.run(*RUN, program, "free"), ARRIVED)
    expect("heap-buffer-overflow" in scene.run(*RUN, program, "overflow", status=1), "a report")


def case_other_allocators(scene):
    """The program frees its registered block before it deregisters it."""
    for library in ("libjemalloc.so.2", "libtcmalloc_minimal.so.4"):
        preloaded = ["env", f"LD_PRELOAD={library}", *RUN, build_self_write(scene)]
        expect_equal(scene.run(*preloaded, "free"), ARRIVED)
        linked = build_self_write(scene, "-Wl,--no-as-needed", f"-l:{library}")
        expect_equal(scene.run(*RUN, linked, "free"), ARRIVED)
    static = build_self_write(scene, "-Wl,--whole-archive", "-l:libtcmalloc_minimal.a",
                              "-Wl,--no-whole-archive,--no-as-needed", "-lstdc++", "-lm")
    expect_equal(scene.run(*RUN, static, "free"), ARRIVED)


def case_an_mmap_of_its_own(scene):
    """As older releases of tcmalloc have."""
    source = scene.folder / "mmap.c"
    source.write_text("""
        #include <sys/syscall.h>
        #include <unistd.h>
        void *mmap64(void *address, size_t length, int protection, int flags, int fd, long offset) {
            return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
        }
        extern __typeof__(mmap64) mmap __attribute__((alias("mmap64")));""")
    program = build_self_write(scene, source)
    expect("T mmap64" in scene.run("nm", "-D", program), "a program with an mmap of its own")
    expect_equal(scene.run(*RUN, program, "free"), ARRIVED)


def case_valgrind(scene):
    valgrind = [*RUN, "valgrind", "-q", "--error-exitcode=9"]
    expect_equal(scene.run(*valgrind, "--leak-check=full", "--show-leak-kinds=definite",
                           "--errors-for-leak-kinds=definite", build_self_write(scene), "free"),
                 ARRIVED)
    pingpong(scene, valgrind, RUN)


def case_gdb(scene):
    steps = ["break copy_first_half", "run", "print mr->length", "continue"]
    output = scene.run(*RUN, "gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps),
                       build_self_write(scene))
    for text in ("$1 = 64", ARRIVED, "exited normally"):
        expect(text in output, repr(text), output)


def case_another_preloaded_library(scene):
    """It wraps a call that ndv run wraps too, and may come first or last."""
    (scene.folder / "spy.c").write_text("""
        #include <dlfcn.h>
        #include <unistd.h>
        int close(int fd) {
            static int told;
            if (!told++) write(1, "spy\\n", 4);
            return ((int (*)(int))dlsym(RTLD_NEXT, "close"))(fd);
        }""")
    scene.run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", "spy.so", "spy.c")
    program = build_self_write(scene)
    for command in (["env", "LD_PRELOAD=./spy.so", *RUN, program],
                    [*RUN, "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD ./spy.so" exec "$0"', program]):
        expect(scene.run(*command).endswith("spy\n" + ARRIVED), "both libraries at work")


def case_read_only_home(scene):
    (scene.folder / "home").mkdir()
    script = """
        mount -t tmpfs -o ro tmpfs home
        cd home
        exec env -u XDG_RUNTIME_DIR HOME="$PWD" TMPDIR="$PWD" "$@"
    """
    launcher = [*namespace_command("--mount"), "sh", "-ec", script, "sh", *RUN]
    pingpong(scene, launcher, launcher)


def copy_of_ndv(prefix):
    shutil.copytree(BUILD / "lib/ndverbs", prefix / "lib/ndverbs")
    (prefix / "bin").mkdir()
    return shutil.copy(NDV, prefix / "bin")


def case_paths_with_spaces(scene):
    launcher = [copy_of_ndv(scene.folder / "a prefix"), "run", "--fabric", "a fabric", "--"]
    pingpong(scene, launcher, launcher)


def case_several_users(scene):
    if os.geteuid() != 0:
        raise Skip("becoming other users needs root")
    team, members = 60000, (60001, 60002)
    scene.folder.chmod(0o755)
    ndv = copy_of_ndv(scene.folder / "prefix")
    scene.run("install", "-d", "-m", 770, "-g", team, scene.fabric)
    users = [["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={team}", ndv, "run"]
             for user in members]
    defaults = (f"/tmp/ndverbs-{user}" for user in members)
    new_defaults = [folder for folder in defaults if not os.path.exists(folder)]
    expect("another user" in scene.run(*users[0], "--", "true", status=125), "a refusal")
    one, other, root = ([*words, "--shared", "--"] for words in (*users, [ndv, "run"]))

    victim = scene.start(*other, "stdbuf", "-oL", "ibv_asyncwatch")
    victim.wait_for("async event FD")
    victim.end()
    for server, client in ((one, other), (root, one), (other, root)):
        pingpong(scene, server, client)
        rping(scene, server, client, "127.0.0.1")
    scene.run(*users[0][:-2], "find", scene.fabric, "-mindepth", 1, "-delete")
    for folder in new_defaults:
        shutil.rmtree(folder)


def case_giving_up_root(scene):
    if os.geteuid() != 0:
        raise Skip("becoming other users needs root")
    user = 60003
    scene.folder.chmod(0o755)
    ndv = copy_of_ndv(scene.folder / "prefix")
    scene.run("cc", "-o", "daemon", Path(__file__).with_name("give_up_root.c"), "-lrdmacm")
    scene.run("install", "-d", "-m", 770, "-g", user, "shared")
    private, shared = [ndv, "run", "--"], [ndv, "run", "--fabric", "shared", "--shared", "--"]
    try:
        for first in ("", "devices"):
            expect_equal(scene.run(*shared, "./daemon", user, first), "listening\n")
            output = scene.run(*private, "./daemon", user, first, status=1)
            expect(output.count("ndv run --shared") == 1, "one line that says why", output)
        expect_equal(scene.run(*shared, "./daemon", user, "channel", status=1),
                     "Permission denied\n")
        becoming = [*shared, "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        rping(scene, becoming, shared, "127.0.0.1")
    finally:
        shutil.rmtree(f"/tmp/ndverbs-{user}", ignore_errors=True)


def case_file_size_limit(scene):
    limited = [*RUN, "prlimit", "--fsize=524288"]
    pingpong(scene, limited, limited)
    rping(scene, limited, limited, "127.0.0.1")
    output = scene.run(*RUN, "prlimit", "--fsize=524287", "ibv_rc_pingpong", status=1)
    expect("512 KiB" in output and "ulimit -f" in output, "the limit's name", output)


def container(scene, unshare, number):
    """Returns the process that made it, and the words that run a command in it."""
    script = 'mkdir "$0"; mount --bind shared "$0"; ip link set lo up; echo up; exec sleep 1000'
    first = scene.start(*unshare, "sh", "-ec", script, f"mount-{number}")
    first.wait_for("up")
    pid = first.process.pid
    return pid, ["nsenter", f"--target={pid}", "--net", "--mount", "--wd",
                 f"--pid=/proc/{pid}/ns/pid_for_children"]


def case_containers(scene):
    """Each has the shared folder at another path. The veth pair carries only TCP."""
    unshare = namespace_command("--pid", "--fork", "--mount-proc", "--net")
    if "--map-root-user" in unshare:
        raise Skip("linking two network namespaces needs root")
    (scene.folder / "shared").mkdir()
    (first, first_entry), (second, second_entry) = (container(scene, unshare, n) for n in (1, 2))
    scene.run("nsenter", f"--target={first}", "--net", "ip", "link", "add", "eth0", "type", "veth",
              "peer", "name", "eth0", "netns", second)
    launchers = []
    for number, entry in enumerate((first_entry, second_entry), 1):
        scene.run(*entry, "ip", "address", "add", f"192.0.2.{number}/24", "dev", "eth0")
        scene.run(*entry, "ip", "link", "set", "eth0", "up")
        launchers.append([*entry, NDV, "run", "--fabric", f"mount-{number}/fabric", "--"])

    pingpong(scene, *launchers, 0, "192.0.2.1")
    output, _ = pingpong(scene, *launchers, 1, "192.0.2.1")
    expect("::ffff:192.0.2.1" in output and "::ffff:192.0.2.2" in output, "both GIDs", output)
    rping(scene, *launchers, "192.0.2.1")


run_cases(cases_in(globals(), "run"), sys.argv[1:])
