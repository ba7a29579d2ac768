"""Gives the odometry at the newest sample, from the estimator's fixes."""

from collections import deque

import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.reasons import IMU_FAULTS, Reason
from maci2_ros.configuration.settings import Settings
from maci2_ros.inertial.imu_model import ImuModel
from maci2_ros.inertial.preintegrator import Preintegrator
from maci2_ros.odometry.easing import lag_after, show
from maci2_ros.odometry.fix import Fix
from maci2_ros.odometry.motion import NUMBERS, Odometry
from maci2_ros.odometry.reckoning import Reckoning
from maci2_ros.odometry.seam import Seam


class Odometer:
    """It works only when it is read, on the `source`'s samples. `raw` replaces an IMU model that has lost."""

    def __init__(self, source: Preintegrator, raw: ImuModel, settings: Settings) -> None:
        self._source, self._models, self._settings = source, (raw, source.model), settings
        self._fixes: deque[Fix] = deque(maxlen=2)  # The last may be too new to use.
        self._reckoning: Reckoning | None = None
        self._seam: Seam | None = None
        self._last: Odometry | None = None
        self._lag: Array = np.zeros(6)
        self._useful = False

    def add_fix(self, fix: Fix) -> None:
        self._fixes.append(fix)

    def withdraw(self, reason: Reason) -> None:
        """There is no state, for this reason. Dead reckoning goes on, unless it is the IMU's fault."""
        if reason is Reason.RESTARTED:
            self._restart()
        if reason is Reason.RESTARTED or reason in IMU_FAULTS:
            self._fixes.clear()
            self._useful = False

    def read(self) -> Odometry | None:
        """None before the first state, and from when dead reckoning is too uncertain until the next."""
        if (now_ns := self._source.buffer.newest_ns) is None:
            return None
        if self._reckoning and not self._source.buffer.unbroken_since(self._reckoning.stamp_ns):
            self._restart()
        if self._reckoning:
            self._reckoning.advance(now_ns)
        if self._fixes and (fix := self._take_fix(now_ns)):
            self._correct(fix, now_ns)
        if not (self._useful and (reckoning := self._reckoning)):
            return None
        numbers, since_ns = np.empty(NUMBERS), now_ns - self._last.stamp_ns if self._last else 0
        speed, sigma = show(reckoning.record, self._lag, since_ns / NS_PER_S, numbers)
        self._useful = sigma <= self._settings.velocity_limit(speed)  # As for a state. NaN is not.
        if not self._useful:
            return None
        self._last = Odometry(now_ns, numbers)
        return self._last

    def read_new(self) -> Odometry | None:
        """As `read`, but None for a sample that has been read, as after one that is late or repeated."""
        last, odometry = self._last, self.read()
        return None if last and odometry and odometry.stamp_ns == last.stamp_ns else odometry

    def _restart(self) -> None:
        self._reckoning = self._seam = self._last = None
        self._lag, self._useful = np.zeros(6), False

    def _take_fix(self, now_ns: int) -> Fix | None:
        """The newest from before the sample. One from the other side of a jump in time is dropped."""
        fixes = [fix for fix in self._fixes if self._source.buffer.unbroken_since(fix.stamp_ns)]
        self._fixes.clear()
        self._fixes.extend(fix for fix in fixes if fix.stamp_ns == now_ns)
        return next((fix for fix in reversed(fixes) if fix.stamp_ns < now_ns), None)

    def _correct(self, fix: Fix, now_ns: int) -> None:
        def reckon(start: Fix) -> Reckoning:
            model, gravity = self._models[start.imu.learned], self._settings.gravity_magnitude
            return Reckoning(start, model, self._source, gravity, now_ns)

        old, last = self._reckoning and self._reckoning.head, self._last
        if old and last and old.epoch != fix.epoch:
            # Once it has stopped, dead reckoning runs away unseen. Only its heading is still of use.
            position = old.position if self._useful else last.position
            finite = np.isfinite(old.covariance).all()  # Absurd samples must not spoil every later epoch.
            self._seam = Seam.between(old, reckon(fix).head, position) if finite else None
        self._reckoning = reckon(self._seam.crossed(fix) if self._seam else fix)
        self._lag = lag_after(self._lag, old, self._reckoning.head) if old and self._useful else np.zeros(6)
        self._useful = True
