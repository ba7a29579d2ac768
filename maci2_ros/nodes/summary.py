"""What came of a recording, as the player tells it."""

from typing import Any

from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.nodes import wording


class Summary:
    """`start_ns` is the stamp at which playing starts."""

    def __init__(self, start_ns: int) -> None:
        self.start_ns = start_ns
        self.states = self._epochs = self._first_ns = 0
        self._last: Any = None

    def add(self, state: Any) -> None:
        """Take a valid InitState."""
        self.states += 1
        self._first_ns = self._first_ns or state.stamp_ns
        self._epochs += self._last is None or state.epoch != self._last.epoch
        self._last = state

    def lines(self, end_ns: int, obstacle: str) -> list[str]:
        """`obstacle` is why the last keyframe had no state, if so."""
        played = f"{self._seconds(end_ns):.1f} s of images gave"
        if self._last is None:
            return [f"{played} no state: {obstacle or 'the log above says why'}"]
        count = "1 state" if self.states == 1 else f"{self.states} states"
        epochs = f" in {self._epochs} epochs" if self._epochs > 1 else ""
        return [
            f"{played} {count}{epochs}, the first after {self._seconds(self._first_ns):.2f} s",
            f"the last, after {self._seconds(self._last.stamp_ns):.2f} s: {wording.motion(self._last)}",
            f"its biases: {wording.biases(self._last)}",
            *([f"it was withdrawn: {obstacle}"] if obstacle else []),
        ]

    def _seconds(self, stamp_ns: int) -> float:
        return (stamp_ns - self.start_ns) / NS_PER_S
