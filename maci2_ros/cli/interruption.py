"""Ctrl-C and SIGTERM. Each raises KeyboardInterrupt, so that a command can keep what it has finished."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

_received: list[int] = []
_saving = Event()


def catch_signals() -> None:
    def interrupt(number: int, _frame: Any) -> None:
        _received.append(number)
        if not _saving.is_set():
            raise KeyboardInterrupt
        _saving.clear()  # A write may be stuck, so the next one does stop it.

    _received.clear()
    _saving.clear()
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # A shell shields its background jobs from Ctrl-C.
            signal.signal(number, interrupt)


def exit_code() -> int:
    """As a shell reports the signal that came; zero if none did."""
    return 128 + _received[0] if _received else 0


def completes(work: Callable[[], object]) -> bool:
    """Whether the work ends before an interruption. The next signal lets its results be saved."""
    try:
        work()
    except BaseException:  # Compiled code and imports turn an interruption into errors of their own.
        if not _received:
            raise
        return False
    finally:
        _saving.set()
    return True


def collect[Item](items: Iterable[Item]) -> tuple[list[Item], bool]:
    """The items up to an interruption, and whether they are all."""
    collected: list[Item] = []
    return collected, completes(lambda: collected.extend(items))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A first signal waits for the end of the block, so that no line is printed by half."""
    _saving.set()
    try:
        yield
    finally:
        _saving.clear()
    if _received:
        raise KeyboardInterrupt


def say_kept(what: str) -> None:
    print(f"maci2: interrupted: {what}", file=sys.stderr)
