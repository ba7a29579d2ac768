"""IMU samples, and the buffer that cuts them to an interval."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array

ONE_TOPIC = (
    "imu_topic must carry the gyro and the accelerometer together; for a RealSense, start the driver "
    "with unite_imu_method:=2"
)
"""The cure where a driver publishes them apart."""
_HISTORY_NS = 30 * NS_PER_S
_MAX_SAMPLES = 200_000
CLOCK_JUMP_NS = NS_PER_S // 2  # Further than messages overtake each other.
_MAX_EXTRAPOLATION_NS = 30_000_000
_MAX_GAP_NS = 10 * NS_PER_S  # A longer silence is a jump in time: nothing is known of the pose after it.


@dataclass(frozen=True, eq=False)
class ImuSamples:
    """N samples in time order."""

    stamps_ns: Array
    """(N,) int64."""
    values: Array
    """(N, 6): angular rate in rad/s, then specific force in m/s²."""

    def __len__(self) -> int:
        return len(self.stamps_ns)

    def __getitem__(self, which: Array | slice) -> "ImuSamples":
        return ImuSamples(self.stamps_ns[which], self.values[which])


class ImuBuffer:
    """The latest samples, kept in time order whatever order they come in."""

    def __init__(self) -> None:
        self._stamps: list[int] = []
        self._values: list[tuple[float, ...]] = []
        self._unbroken_ns = 0

    @property
    def newest_ns(self) -> int | None:
        return self._stamps[-1] if self._stamps else None

    def add(self, stamp_ns: int, values: tuple[float, ...]) -> None:
        stamps = self._stamps
        if stamps and stamp_ns < stamps[-1] - CLOCK_JUMP_NS:
            stamps.clear()
            self._values.clear()
        if not stamps or stamp_ns > stamps[-1] + _MAX_GAP_NS:
            self._unbroken_ns = stamp_ns
        place = bisect_left(stamps, stamp_ns)
        if place < len(stamps) and stamps[place] == stamp_ns:
            return
        stamps.insert(place, stamp_ns)
        self._values.insert(place, values)
        if stamps[-1] - stamps[0] > 2 * _HISTORY_NS or len(stamps) > _MAX_SAMPLES:
            half = len(stamps) // 2
            del stamps[:half], self._values[:half]

    def only_one_after(self, stamp_ns: int) -> tuple[float, ...] | None:
        """The newest sample's values, if the sample before it has this stamp."""
        return self._values[-1] if self._stamps[-2:-1] == [stamp_ns] else None

    def unbroken_since(self, stamp_ns: int) -> bool:
        """Whether the samples reach from that time to the newest, with no jump of the clock."""
        return max(self._unbroken_ns, self._stamps[0]) <= stamp_ns <= self._stamps[-1]

    def around(self, start_ns: int, end_ns: int) -> ImuSamples | None:
        """The fewest samples that span the interval, or None if it began before they did."""
        return None if start_ns < self._stamps[0] - _MAX_EXTRAPOLATION_NS else self.spanning(start_ns, end_ns)

    def spanning(self, start_ns: int, end_ns: int) -> ImuSamples:
        """The fewest samples that span as much of the interval as they can."""
        first = max(bisect_right(self._stamps, start_ns) - 1, 0)
        span = slice(first, bisect_left(self._stamps, end_ns) + 1)
        return ImuSamples(np.array(self._stamps[span]), np.array(self._values[span]))
