"""Preintegrates each keyframe interval as soon as the IMU has passed its end."""

from collections import deque

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S
from maci2_ros.geometry.clocks import different_clocks, frozen_stamps, too_fast
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.glitches import GlitchFilter
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import Preintegration, integrate
from maci2_ros.inertial.samples import ImuBuffer, ImuSamples

MAX_WAITING = 200
"""Intervals by which one stream may run ahead of the other."""
_MAX_RATE = 20_000.0
_FROZEN_SAMPLES, _STALLED_INTERVALS = 100, 3


class Preintegrator:
    """Samples and intervals may arrive in either order; the results are the same."""

    def __init__(self, model: ImuModel, time_offset: float, conventions: Conventions) -> None:
        self.model, self.conventions, self.buffer = model, conventions, ImuBuffer()
        self._glitches = GlitchFilter(conventions)
        self._offset_ns = round(time_offset * NS_PER_S)
        self._waiting: deque[Interval] = deque(maxlen=MAX_WAITING)
        self._taken: deque[Interval] = deque(maxlen=MAX_WAITING)
        self._last_ns = self._repeats = self._image_ns = self._stalled = 0

    def add_sample(self, stamp_ns: int, values: tuple[float, ...]) -> list[Preintegration]:
        """Take angular rate and specific force, six numbers. A glitch is passed over."""
        self._repeats, self._last_ns = self._repeats + 1 if stamp_ns == self._last_ns else 0, stamp_ns
        for sample in self._glitches.sift(stamp_ns, values):
            self.buffer.add(*sample)
        return self._drain()

    def add_interval(self, interval: Interval) -> list[Preintegration]:
        """A bridge's interval is passed over: those that it spans have the same samples."""
        if self._taken and interval.start_ns < self._taken[-1].end_ns:
            if any(map(interval.spans, self._taken)):
                return []
            self._taken.clear()
            self._waiting.clear()  # The clock went back; the samples for these will never come.
        self._taken.append(interval)
        self._waiting.append(interval)
        self._image_ns, self._stalled = interval.end_ns, self._stalled + 1
        return self._drain()

    @property
    def waiting(self) -> bool:
        """Whether an interval waits for its samples."""
        return bool(self._waiting)

    def complaint(self, tolerance_s: float) -> str:
        """Why intervals go unanswered, if that is more than one stream's running ahead by `tolerance_s`."""
        if self._repeats >= _FROZEN_SAMPLES:
            return frozen_stamps("IMU's", self._last_ns)
        if self._stalled < _STALLED_INTERVALS or not self._last_ns:
            return ""
        if self._last_ns - (self.buffer.newest_ns or 0) > NS_PER_S:
            return "the IMU's samples are NaN, infinite or all zero: check the driver"
        apart = abs(self._image_ns + self._offset_ns - self._last_ns) > tolerance_s * NS_PER_S
        return different_clocks(self._image_ns, self._last_ns) if apart else ""

    def _drain(self) -> list[Preintegration]:
        done: list[Preintegration] = []
        newest_ns = self.buffer.newest_ns
        while (
            self._waiting and newest_ns is not None and self._waiting[0].end_ns + self._offset_ns <= newest_ns
        ):
            interval = self._waiting.popleft()
            samples = self.buffer.around(
                interval.start_ns + self._offset_ns, interval.end_ns + self._offset_ns
            )
            if samples is not None:
                rate = (len(samples) - 2) / (interval.end_ns - interval.start_ns) * NS_PER_S
                if rate > _MAX_RATE:
                    raise InputError(too_fast("IMU's", rate, _MAX_RATE))
                self._stalled, samples = 0, self.conventions.convert(samples)
                done.append(preintegrate(self.model, samples, interval, self._offset_ns))
        return done


def preintegrate(model: ImuModel, samples: ImuSamples, interval: Interval, offset_ns: int) -> Preintegration:
    """From the samples that span the interval at this time offset."""
    signal = model((samples.stamps_ns - (interval.start_ns + offset_ns)) / NS_PER_S, samples.values)
    deltas = integrate(signal, (interval.end_ns - interval.start_ns) / NS_PER_S, np.zeros(6))
    return Preintegration(interval, signal, deltas)
