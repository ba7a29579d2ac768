"""Preintegrates each keyframe interval as soon as the IMU has passed its end."""

import math
from collections import deque

import numpy as np

from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import Preintegration, integrate
from maci2_ros.inertial.samples import ImuBuffer, ImuSamples
from maci2_ros.numerics import NS_PER_S, Array

MAX_WAITING = 200
"""Intervals by which one stream may run ahead of the other."""


class Preintegrator:
    """Samples and intervals may arrive in either order; the results are the same.

    `conversion` is from `conventions.imu_conversion`.
    """

    def __init__(self, model: ImuModel, time_offset: float, conversion: Array | None = None) -> None:
        self._conversion = conversion
        self._model, self._offset_ns = model, round(time_offset * NS_PER_S)
        self._buffer = ImuBuffer()
        self._waiting: deque[Interval] = deque(maxlen=MAX_WAITING)

    def add_sample(self, stamp_ns: int, values: tuple[float, ...]) -> list[Preintegration]:
        """Take angular rate and specific force, six numbers. One that isn't finite drops the sample."""
        if math.isfinite(sum(values)):
            converted = values if self._conversion is None else tuple(self._conversion @ values)
            self._buffer.add(stamp_ns, converted)
        return self._drain()

    def add_interval(self, interval: Interval) -> list[Preintegration]:
        if self._waiting and interval.start_ns < self._waiting[-1].end_ns:
            self._waiting.clear()  # The clock went back; the samples for these will never come.
        self._waiting.append(interval)
        return self._drain()

    def _drain(self) -> list[Preintegration]:
        done: list[Preintegration] = []
        newest_ns = self._buffer.newest_ns
        while (
            self._waiting and newest_ns is not None and self._waiting[0].end_ns + self._offset_ns <= newest_ns
        ):
            interval = self._waiting.popleft()
            samples = self._buffer.around(
                interval.start_ns + self._offset_ns, interval.end_ns + self._offset_ns
            )
            if samples is not None:
                done.append(preintegrate(self._model, samples, interval, self._offset_ns))
        return done


def preintegrate(model: ImuModel, samples: ImuSamples, interval: Interval, offset_ns: int) -> Preintegration:
    """From the samples that span the interval at this time offset."""
    signal = model((samples.stamps_ns - (interval.start_ns + offset_ns)) / NS_PER_S, samples.values)
    deltas = integrate(signal, (interval.end_ns - interval.start_ns) / NS_PER_S, np.zeros(6))
    return Preintegration(interval, signal, deltas)
