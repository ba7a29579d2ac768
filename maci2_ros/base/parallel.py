"""Worker processes that leave signals to their parent."""

import os
import signal
from collections.abc import Callable
from multiprocessing import get_context
from multiprocessing.pool import Pool


def cores() -> int:
    return len(os.sched_getaffinity(0))


def worker_pool(jobs: int, prepare: Callable[[], None] = lambda: None) -> Pool:
    """The workers are forked, so they inherit compiled code and loaded data. Each calls `prepare`."""

    # Workers inherit these from birth. A Python handler would lose a SIGTERM that comes during the
    # fork, and the pool would then wait for that worker forever.
    inherited = {signal.SIGINT: signal.SIG_IGN, signal.SIGTERM: signal.SIG_DFL}
    own = {number: signal.signal(number, handler) for number, handler in inherited.items()}
    try:
        return get_context("fork").Pool(max(min(cores(), jobs), 1), prepare)
    finally:
        for number, handler in own.items():
            signal.signal(number, handler)
