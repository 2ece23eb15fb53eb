# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage: conda.py OPEN_MPI_PREFIX MPICH_PREFIX [TEXT...]

Runs conda-forge's UCX, Open MPI, MPICH and libfabric, which bring a libibverbs of their own, under
`ndv run --expect-traffic`. So a silent fall-back to TCP or shared memory fails.
"""

import os
import sys
from pathlib import Path

from tests.apps import applications
from tests.apps.applications import UCX, UCX_TRANSPORTS, Host, enter_own_network
from tests.support.scene import NDV, cases_in, expect, run_cases

OPEN_MPI, MPICH = (Path(name) for name in sys.argv[1:3])
VERBS = ["FI_PROVIDER=verbs;ofi_rxm", "FI_VERBS_IFACE=eth0"]


def host_with(scene, prefix, *variables):
    return Host(scene, [NDV, "run", "--expect-traffic", "--", "env",
                        f"PATH={prefix}/bin:{os.environ['PATH']}", *variables])


def mpich(scene, *variables):
    return host_with(scene, MPICH).start(*variables, "MPIR_CVAR_NOLOCAL=1", "mpiexec", "-n", 4,
                                         MPICH / "bin/python", "-B", applications.MPI_RANK)


def case_ucx(scene):
    applications.ucx_perftest(host_with(scene, OPEN_MPI), "rc_verbs", "tag_bw", 1 << 20)


def case_open_mpi(scene):
    applications.open_mpi(host_with(scene, OPEN_MPI), OPEN_MPI / "bin/python")


def case_mpich_over_ucx(scene):
    output = mpich(scene, *UCX, UCX_TRANSPORTS, "MPIR_CVAR_CH4_NETMOD=ucx").finish()
    expect("4 ranks agree" in output, "the result", output)


def case_mpich_over_libfabric(scene):
    output = mpich(scene, "env", *VERBS, "MPIR_CVAR_CH4_NETMOD=ofi").finish()
    expect("4 ranks agree" in output, "the result", output)


def case_libfabric(scene):
    """conda-forge has the library, and not its programs."""
    host = host_with(scene, OPEN_MPI, f"LD_LIBRARY_PATH={OPEN_MPI}/lib")
    listed = host.start("LD_TRACE_LOADED_OBJECTS=1", "fi_pingpong").finish(66)
    expect(f"{OPEN_MPI}/lib/libfabric.so" in listed, "conda-forge's library", listed)
    for endpoint in ("msg", "rdm"):
        applications.fi_pingpong(host, endpoint, 1 << 20)


def case_tcp_is_noticed(scene):
    output = mpich(scene, "env", "FI_PROVIDER=tcp", "MPIR_CVAR_CH4_NETMOD=ofi").finish(66)
    expect("4 ranks agree" in output and "carried no traffic" in output, "both lines", output)


if "NDV_OWN_NETWORK" not in os.environ:
    sys.exit(f"conda.py: {enter_own_network()}")
run_cases(cases_in(globals(), "conda"), sys.argv[3:])
