"""Ctrl-C and SIGTERM. Each raises KeyboardInterrupt, so that a command can keep what it has finished."""

import signal
import sys
from collections.abc import Iterable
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


def collect[Item](items: Iterable[Item]) -> tuple[list[Item], bool]:
    """The items up to an interruption, and whether they are all. The next signal lets them be saved."""
    collected: list[Item] = []
    try:
        for item in items:
            collected.append(item)
    except BaseException:  # Compiled code and imports turn an interruption into errors of their own.
        if not _received:
            raise
        return collected, False
    finally:
        _saving.set()
    return collected, True


def say_kept(what: str) -> None:
    print(f"maci2: interrupted: {what}", file=sys.stderr)
