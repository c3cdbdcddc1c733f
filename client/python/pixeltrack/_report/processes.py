"""Shares the drawing out among processes. Threads would not help, since Matplotlib holds the GIL."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

Job = Callable[[], Any]

_inherited: Sequence[Job] = ()  # in a child process


def run_jobs(jobs: Sequence[Job], processes: int) -> Iterator[Any]:
    """Yields each job's result, in order. The children inherit the jobs, so only the results are pickled.

    Inheriting needs `fork`, which is safe only on Linux. Elsewhere the jobs run in this process.
    """
    if processes == 1 or sys.platform != "linux":
        yield from (job() for job in jobs)
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _inherit, (jobs,)) as pool:
        yield from pool.map(_run, range(len(jobs)))


def _inherit(jobs: Sequence[Job]) -> None:
    global _inherited
    _inherited = jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports an interruption, and starts no further job


def _run(index: int) -> Any:
    return _inherited[index]()
