"""Worker processes that leave signals to their parent."""

import os
import signal
from collections.abc import Callable
from multiprocessing.context import ForkContext, ForkProcess
from multiprocessing.pool import Pool


class _Worker(ForkProcess):
    def terminate(self) -> None:
        self.kill()


class _Context(ForkContext):
    Process = _Worker


def cores() -> int:
    return len(os.sched_getaffinity(0))


def worker_pool(jobs: int, prepare: Callable[[], None] = lambda: None) -> Pool:
    """The workers are forked, so they inherit loaded code and data. Each calls `prepare`."""
    # They inherit this mask too. One that died of a signal to the whole process group could be holding the
    # pool's lock, and the pool would wait for it forever.
    handled = [number for number in (signal.SIGINT, signal.SIGTERM) if callable(signal.getsignal(number))]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    try:
        return _Context().Pool(max(min(cores(), jobs), 1), prepare)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
