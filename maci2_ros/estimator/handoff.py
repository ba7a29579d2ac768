"""The smoother's newest keyframe, as dead reckoning needs it."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.smoother.fixed_lag import Smoother
from maci2_ros.estimator.smoother.layout import (
    BIASES,
    GAINS,
    GYRO_BIAS,
    KEYFRAME,
    ROTATION,
    VELOCITY,
    inverse_gain,
    rotation,
)
from maci2_ros.estimator.smoother.solver import ACCEL, GYRO
from maci2_ros.odometry.fix import Fix, ImuErrors

_ERRORS = np.ix_(*[np.concatenate([np.arange(KEYFRAME), KEYFRAME + GAINS.ravel()])] * 2)


def fix_of(smoother: Smoother, covariance: Array, stamp_ns: int, epoch: int, learned: bool) -> Fix:
    """`covariance` is of that keyframe and the rig."""
    newest, scales = smoother.keyframes[-1].copy(), smoother.noise.scales
    imu = ImuErrors(
        learned,
        bias=newest[BIASES],
        inverse_gain=inverse_gain(smoother.rig),
        noise_scales=scales[[GYRO, ACCEL]].repeat(3),
        walk=smoother.prior.random_walk**2,
    )
    motion = newest[:ROTATION], rotation(newest), newest[VELOCITY:GYRO_BIAS]
    return Fix(stamp_ns, epoch, *motion, covariance[_ERRORS], imu)
