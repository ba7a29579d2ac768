"""Carries one fix through the samples as they come."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Vector, middle
from maci2_ros.compiled.kernels import exported
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.odometry.fix import Fix, Record, carry

_BLOCK_NS = NS_PER_S // 4  # A little over a keyframe interval, which is what the IMU models are made for.
_GAP_PERIODS = 2.5


class Reckoning:
    """An IMU model needs a stretch of samples, and is too slow to run for each.

    So the newest samples get its linear part, and the last stretch's correction and noise. Once they fill a
    block, or have a gap, they are integrated again through the whole model.
    """

    def __init__(self, fix: Fix, model: ImuModel, source: Preintegrator, gravity: float, now_ns: int) -> None:
        self._model, self._source, self._gravity, self._settled = model, source, gravity, fix
        self.stamp_ns = fix.stamp_ns
        self.record: np.void
        """The head, as a `fix.RECORD`."""
        self._settle(now_ns)

    @property
    def head(self) -> Fix:
        """At the newest sample."""
        return self._settled.at(self.stamp_ns, self.record)

    def advance(self, now_ns: int) -> None:
        if not (step_ns := now_ns - self.stamp_ns):
            return
        values = self._source.buffer.only_one_after(self.stamp_ns)
        if values is None or step_ns > self._gap_ns or now_ns - self._settled.stamp_ns >= _BLOCK_NS:
            self._settle(now_ns)
        else:
            _step(self.record, np.array(values, float), step_ns / NS_PER_S, self._gravity)
            self.stamp_ns = now_ns

    def _settle(self, now_ns: int) -> None:
        source = self._source
        while (fix := self._settled).stamp_ns < now_ns:
            end_ns = min(fix.stamp_ns + 2 * _BLOCK_NS, now_ns)
            samples = source.conventions.convert(
                source.buffer.spanning(min(fix.stamp_ns, end_ns - _BLOCK_NS), end_ns)
            )
            times = (samples.stamps_ns - fix.stamp_ns) / NS_PER_S
            whole = fix.imu.removed(self._model(times, samples.values))
            own = slice(max(int(np.searchsorted(times, 0.0, "right")) - 1, 0), None)
            signal = replace(whole, times=times[own], corrected=whole.corrected[own], noise=whole.noise[own])
            self._settled = fix.carried(signal, end_ns, self._gravity)
        period, linear = middle(np.diff(times)), fix.imu.inverse_gain @ self._model.intrinsics
        self.stamp_ns, self._gap_ns = now_ns, _GAP_PERIODS * period * NS_PER_S
        self.record = record = self._settled.record()
        record["linear"] = linear @ source.conventions.matrix
        record["offset"] = (whole.corrected - whole.raw @ linear.T).mean(axis=0)
        record["noise"] = np.sort(whole.noise, axis=0)[(len(times) - 1) // 2]  # Not a gap's.
        record["sample"], record["period"] = whole.corrected[-1], period


@exported
def _step(head: Record, raw: Vector, dt: float, gravity: float) -> None:
    samples, noise = np.empty((2, 6)), np.empty((2, 6))
    for i in range(6):
        true = head["offset"][i]
        for j in range(6):
            true += head["linear"][i, j] * raw[j]
        samples[0, i], samples[1, i], head["sample"][i] = head["sample"][i], true, true
        noise[0, i] = noise[1, i] = head["noise"][i]
    carry(head, np.array([0.0, dt]), samples, noise, np.zeros(9), dt, gravity)
