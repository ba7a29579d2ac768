"""Tells the user why a first start is slow."""

from collections.abc import Callable
from typing import Any

from numba.core import event


class _Listener(event.Listener):
    def __init__(self, tell: Callable[[str], Any]) -> None:
        self._tell, self._told = tell, False

    def on_start(self, event: Any) -> None:
        if not self._told:
            self._told = True
            self._tell("compiling for this machine, which takes a few minutes and is needed only once")

    def on_end(self, event: Any) -> None:
        pass


def mention_compiling(tell: Callable[[str], Any]) -> None:
    """Call `tell` once, if anything turns out not to be in the cache."""
    event.register("numba:compile", _Listener(tell))
