"""Carries one fix through the samples as they come."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array, middle
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegration import Signal
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.odometry.fix import Fix

_BLOCK_NS = NS_PER_S // 4  # A little over a keyframe interval, which is what the IMU models are made for.
_GAP_PERIODS = 2.5
_NO_VARIANCE = np.zeros(9)


class Reckoning:
    """An IMU model needs a stretch of samples, and is too slow to run for each.

    So the newest samples get its linear part, and the last stretch's correction and noise. Once they fill a
    block, or have a gap, they are integrated again through the whole model.
    """

    def __init__(self, fix: Fix, model: ImuModel, source: Preintegrator, gravity: float, now_ns: int) -> None:
        self._model, self._source, self._gravity = model, source, gravity
        self._linear = (fix.imu.inverse_gain @ model.intrinsics).T
        self._settled = self.head = fix
        self.sample: Array
        """(6,): the newest, without its known errors."""
        self.rate_variance: Array
        """(3,): of one sample of the gyro."""
        self._settle(now_ns)

    def advance(self, now_ns: int) -> None:
        head = self.head
        if now_ns - head.stamp_ns > self._gap_ns or now_ns - self._settled.stamp_ns >= _BLOCK_NS:
            self._settle(now_ns)
        elif now_ns > head.stamp_ns:
            times, raw = self._samples(head, head.stamp_ns, now_ns)
            true = raw @ self._linear + self._offset
            signal = Signal(times, raw, true, self._noise.repeat(len(times), 0), _NO_VARIANCE)
            self.head, self.sample = head.carried(signal, now_ns, self._gravity), true[-1]

    def _settle(self, now_ns: int) -> None:
        while (fix := self._settled).stamp_ns < now_ns:
            end_ns = min(fix.stamp_ns + 2 * _BLOCK_NS, now_ns)
            start_ns = min(fix.stamp_ns, end_ns - _BLOCK_NS)
            whole = fix.imu.removed(self._model(*self._samples(fix, start_ns, end_ns)))
            own = slice(max(int(np.searchsorted(whole.times, 0.0, "right")) - 1, 0), None)
            signal = replace(
                whole, times=whole.times[own], corrected=whole.corrected[own], noise=whole.noise[own]
            )
            self._settled = self.head = fix.carried(signal, end_ns, self._gravity)
            period = middle(np.diff(whole.times))
            self._offset = (whole.corrected - whole.raw @ self._linear).mean(axis=0)
            self._noise = np.sort(whole.noise, axis=0)[None, (len(whole.times) - 1) // 2]  # Not a gap's.
            self._gap_ns = _GAP_PERIODS * period * NS_PER_S
            self.sample, self.rate_variance = whole.corrected[-1], self._noise[0, :3] / period

    def _samples(self, fix: Fix, start_ns: int, end_ns: int) -> tuple[Array, Array]:
        """Their times in seconds from the fix, and their values."""
        samples = self._source.conventions.convert(self._source.buffer.spanning(start_ns, end_ns))
        return (samples.stamps_ns - fix.stamp_ns) / NS_PER_S, samples.values
