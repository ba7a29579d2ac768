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

    def start() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        prepare()

    return get_context("fork").Pool(max(min(cores(), jobs), 1), start)
