"""Keeps a window's prior from drifting while the rig stands still.

What the data cannot show is moved by the smallest systematic error, and further with every keyframe.
"""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.layout import ACCEL_BIAS, KEYFRAME, ROTATION, VELOCITY, difference, retract, rotation
from maci2_ros.estimator.priors import Belief
from maci2_ros.estimator.solver import Prior

MEMORY = 150
"""Keyframes."""
_TURN = np.radians(1.5)


class Ageing:
    """Call it with each prior that marginalization leaves."""

    def __init__(self, cold_start: Belief, gravity: float) -> None:
        self._cold_mean, self._gravity, self._given = cold_start.mean, gravity, cold_start.given
        self._cold_stiffness = np.diag(1 / cold_start.covariance.diagonal()[self._given])
        self._R_world_turned, self._bias_when_turned = np.zeros((3, 3)), np.zeros(3)

    def __call__(self, prior: Prior) -> Prior:
        information, gradient = self._fade_rig(prior)
        return Prior(self._hold_bias(prior.origin), information, gradient)

    def _fade_rig(self, prior: Prior) -> tuple[Array, Array]:
        """Forget part of the correction to what was given of the rig.

        At rest its Jacobians are made of the measurements' own noise, which always pulls one way.
        """
        information, gradient = prior.information.copy(), prior.gradient.copy()
        given, rest = self._given, slice(self._given.start)
        gain = np.linalg.solve(information[rest, rest], information[rest, given]).T
        learned = information[given, given] - gain @ information[rest, given] - self._cold_stiffness
        cold_pull = self._cold_stiffness @ difference(prior.origin, self._cold_mean)[given]
        gradient[given] -= (gradient[given] - gain @ gradient[rest] - cold_pull) / MEMORY
        information[given, given] -= (learned + learned.T) / (2 * MEMORY)
        return information, gradient

    def _hold_bias(self, origin: Array) -> Array:
        """Until the rig turns, take a change of the accelerometer's bias for one of tilt.

        No residual tells the two apart. But a real bias stays near where it was, while odometry drifts.
        """
        R_world_imu, bias = rotation(origin), origin[ACCEL_BIAS:KEYFRAME]
        if np.vdot(R_world_imu, self._R_world_turned) < 1 + 2 * np.cos(_TURN):
            self._R_world_turned, self._bias_when_turned = R_world_imu, bias.copy()
            return origin
        x, y, _ = R_world_imu @ (bias - self._bias_when_turned) / MEMORY
        step = np.zeros(len(origin))
        step[ROTATION:VELOCITY] = y / self._gravity, -x / self._gravity, 0.0
        step[ACCEL_BIAS:KEYFRAME] = -R_world_imu.T @ (x, y, 0.0)
        return retract(origin, step)
