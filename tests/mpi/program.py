"""An ordinary mpi4py program, which checks its results and prints its time for an allreduce."""

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD
assert comm.allgather({"rank": comm.rank}) == [{"rank": r} for r in range(comm.size)]
assert comm.bcast("text" if comm.rank == 1 else None, root=1) == "text"

for count in (1, 8192, 131072):
    send, recv = np.empty(count), np.empty(count)
    start = MPI.Wtime()
    for call in range(200):
        send.fill(comm.rank + call)
        comm.Allreduce(send, recv)
        assert recv[-1] == sum(range(comm.size)) + comm.size * call
    if comm.rank == 0:
        print(f"fill and Allreduce, {send.nbytes} B: {(MPI.Wtime() - start) / 200 * 1e6:.1f} us")
