# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""One rank of four. Checks the results of point-to-point, collective and one-sided calls."""

import random
from array import array

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.Get_rank(), WORLD.Get_size()
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
# UCX sends these inline, from a bounce buffer, in fragments, and by RDMA read.
LENGTHS = (8, 2000, 20_000, 1 << 20)
WINDOW_BYTES = 1 << 16


def data(length, *owners):
    return random.Random(repr(owners)).randbytes(length)


def check(what, actual, wanted):
    if actual != wanted:
        print(f"rank {RANK}: wrong result of {what}", flush=True)
        WORLD.Abort(1)


def point_to_point():
    for length in LENGTHS:
        received = bytearray(length)
        WORLD.Sendrecv(data(length, RANK), dest=RIGHT, recvbuf=received, source=LEFT)
        check(f"a send of {length} B", received, data(length, LEFT))


def collective():
    length = 5000
    message = bytearray(data(length, RANK))
    WORLD.Bcast(message, root=1)
    check("a broadcast", message, data(length, 1))

    sums = array("q", [0] * length)
    WORLD.Allreduce(array("q", [index << RANK for index in range(length)]), sums)
    check("a reduction", list(sums), [index * (2**SIZE - 1) for index in range(length)])

    received = bytearray(length * SIZE)
    WORLD.Alltoall(b"".join(data(length, RANK, peer) for peer in range(SIZE)), received)
    check("an exchange", received, b"".join(data(length, peer, RANK) for peer in range(SIZE)))


def put_and_get():
    memory, fetched = bytearray(WINDOW_BYTES), bytearray(WINDOW_BYTES)
    own = data(WINDOW_BYTES, RANK)
    window = MPI.Win.Create(memory, comm=WORLD)
    window.Fence()
    window.Put(own, RIGHT)
    window.Fence()
    check("a put", memory, data(WINDOW_BYTES, LEFT))
    window.Get(fetched, LEFT)
    window.Fence()
    check("a get", fetched, data(WINDOW_BYTES, (LEFT - 1) % SIZE))
    window.Free()


def fetch_and_add():
    counter, ticket = array("q", [0]), array("q", [-1])
    window = MPI.Win.Create(counter, comm=WORLD)
    window.Fence()
    window.Fetch_and_op(array("q", [1]), ticket, 0)
    window.Fence()
    check("fetch-and-add", sorted(WORLD.allgather(ticket[0])), list(range(SIZE)))
    check("the counter", counter[0], SIZE if RANK == 0 else 0)
    window.Free()


point_to_point()
collective()
put_and_get()
fetch_and_add()
WORLD.Barrier()
if RANK == 0:
    print(f"{SIZE} ranks agree")
