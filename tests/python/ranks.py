"""Runs a test's body on several ranks, each a forked process."""

import multiprocessing
import tempfile
import time

import flocc

DEADLINE = 120


def run_processes(size, body, exit_codes=None):
    """Calls body(rank, folder) in each. A failed rank prints its traceback."""
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        processes = [context.Process(target=body, args=(rank, folder)) for rank in range(size)]
        for process in processes:
            process.start()
        deadline = time.monotonic() + DEADLINE
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
        codes = [process.exitcode for process in processes]
        for process in processes:
            process.kill()
            process.join()
    assert codes == (exit_codes or [0] * size)


def on_ranks(size, exit_codes=None, **settings):
    """Makes a test of a function that takes a communicator."""
    settings = {"runtime.timeout": "30s"} | {k.replace("__", "."): v for k, v in settings.items()}

    def decorate(function):
        def body(rank, folder):
            url = f"file://{folder}"
            with flocc.init(rank=rank, size=size, rendezvous=url, settings=settings) as comm:
                function(comm)

        return lambda: run_processes(size, body, exit_codes)

    return decorate
