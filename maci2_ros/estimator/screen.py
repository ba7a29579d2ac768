"""Keeps faulty data from the estimator, and gives no state while a fault stands."""

from collections import deque
from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator import motion_faults
from maci2_ros.estimator.calibrator import Calibrator
from maci2_ros.estimator.history import Pair
from maci2_ros.estimator.imu_faults import Saturation, accelerometer_units, missing_sensor, sparse_samples
from maci2_ros.estimator.initializer import Update
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.preintegration import Preintegration

_RECENT = 10  # Intervals.


class Screen:
    """A fault that only motion shows is still there at rest, so it stands until motion clears it."""

    def __init__(self, estimator: Calibrator, conventions: Conventions, gravity: float) -> None:
        self._estimator, self._conventions, self._gravity = estimator, conventions, gravity
        self._recent: deque[Pair] = deque(maxlen=_RECENT)
        self.reset(0)

    def reset(self, epoch: int) -> None:
        self._estimator.reset(epoch)
        self._recent.clear()
        self._saturation, self._saturated = Saturation(), False
        self._standing = dict.fromkeys(("gyro", "view", "acceleration"), "")

    def step(self, pose: RelativePose, preintegration: Preintegration) -> Update | None:
        """None while a pose waits for its samples."""
        stamp_ns, samples = pose.interval.end_ns + self._estimator.offset_ns, preintegration.signal.raw
        if fault := missing_sensor(samples):
            return Update(stamp_ns, None, fault)
        if fault := self._saturation.check(
            samples, preintegration.deltas.duration / max(len(samples) - 1, 1)
        ):
            notice, self._saturated = "" if self._saturated else fault, True
            return Update(stamp_ns, None, fault, notice)

        if self._recent and not pose.interval.follows(self._recent[-1][0].interval):
            self._recent.clear()
        self._recent.append((pose, preintegration))
        update = self._estimator.step(pose, preintegration)
        if update is None or (update.state and not any(self._standing.values())):
            return update
        fault = self._diagnose(update)
        return replace(update, state=None, waiting_for=fault) if fault else update

    def _diagnose(self, update: Update) -> str:
        pairs, mounting, conventions = list(self._recent), self._estimator.given_mounting, self._conventions
        samples = np.concatenate([imu.signal.raw for _, imu in pairs])
        if fault := accelerometer_units(samples, self._gravity, conventions.accel_scale):
            return fault
        if fault := sparse_samples([imu.signal.times for _, imu in pairs]):
            return fault
        rates = motion_faults.angular_rates(pairs)
        fault = self._standing_fault(pairs, rates)
        if fault or update.state:
            return fault
        # These only say better why the estimator refuses.
        if rates and mounting is not None:
            fault = motion_faults.gyro_gain_error(*rates, mounting, conventions)
        if not fault and update.wrong_scale:
            return motion_faults.scale_fault(update.wrong_scale, pairs, conventions, self._gravity)
        return fault

    def _standing_fault(self, pairs: list[Pair], rates: tuple[Array, Array] | None) -> str:
        mounting, conventions = self._estimator.given_mounting, self._conventions
        found: dict[str, str | None] = {}
        if rates:
            found["view"] = motion_faults.view_fault(*rates)
            found["gyro"] = motion_faults.gyro_fault(*rates, mounting, conventions)
        if any(found.values()) or mounting is None:  # The accelerations rest on these.
            found["acceleration"] = ""
        else:
            found["acceleration"] = motion_faults.acceleration_fault(
                pairs, mounting, conventions, self._gravity
            )
        self._standing |= {name: fault for name, fault in found.items() if fault is not None}
        return next(filter(None, self._standing.values()), "")
