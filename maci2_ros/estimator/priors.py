"""What is known of the rig before any data: a mean, and for each part of it a few widths.

The first width is what the source claims. The wider ones are the heavy tail: what the part is like when
that claim is false, with the probability of that. A model picks one width for each part.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.smoother.layout import (
    ACCEL_GAIN,
    GYRO_GAIN,
    KEYFRAME,
    NEWEST,
    RIG,
    ROTATION,
    SHARED,
    TIME_SHIFT,
    TURN_ON,
)
from maci2_ros.estimator.smoother.solver import Prior
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import log


class Part(IntEnum):
    """In the order of the rig's unknowns."""

    LEVER_ARM = 0
    MOUNTING = auto()
    TIME_OFFSET = auto()
    BASELINE = auto()
    LENSES = auto()
    GYRO_GAIN = auto()
    ACCEL_GAIN = auto()
    GYRO_BIAS = auto()
    ACCEL_BIAS = auto()


EDGES = np.array([0, ROTATION, TIME_SHIFT, SHARED, SHARED + 1, GYRO_GAIN, ACCEL_GAIN, TURN_ON, RIG - 3, RIG])
WIDTHS = 4
Model = tuple[int, ...]
"""Which width each part has."""
AS_GIVEN: Model = (0,) * len(Part)
ANY = WIDTHS - 1
"""The last width of the calibration and of a gain: nothing is known of it."""

_OFTEN, _SOMETIMES, _RARELY = 0.3, 0.01, 0.001
_ANY_IMU = Settings()

# The sigma that each wider width adds, in the part's own unit, and its probability.
_TAILS = {
    Part.LEVER_ARM: ((0.03, _SOMETIMES), (0.2, _RARELY), (1.0, _RARELY)),
    Part.MOUNTING: ((np.radians(1.0), 2 * _SOMETIMES), (np.radians(6.0), _SOMETIMES), (1.0, _RARELY)),
    Part.TIME_OFFSET: ((0.003, _SOMETIMES), (0.02, _SOMETIMES), (0.08, _SOMETIMES)),
    Part.BASELINE: ((0.03 / BASELINE_SIGMA, _SOMETIMES), (0.15 / BASELINE_SIGMA, _SOMETIMES)),
    Part.LENSES: ((4.0, _RARELY),),
    Part.GYRO_GAIN: ((0.015, _OFTEN), (0.1, 3 * _RARELY), (0.7, _RARELY)),
    Part.ACCEL_GAIN: ((0.015, _OFTEN), (0.1, 3 * _RARELY), (0.7, _RARELY)),
    Part.GYRO_BIAS: ((_ANY_IMU.gyro_bias_sigma, _SOMETIMES), (0.15, _RARELY)),
    Part.ACCEL_BIAS: ((_ANY_IMU.accel_bias_sigma, _SOMETIMES), (1.5, _SOMETIMES)),
}
_GAIN_SIGMA = 0.002  # Of a calibrated IMU. The first of the tail is a consumer one's, from the reel.
_TURN_ON_SIGMA = 0.04  # m/s²: how far a stored accelerometer bias is off at the next start.
# Stated random walks are measured at rest, or inflated at will. A MEMS IMU in use lies in this range.
_LOWEST_WALK, _HIGHEST_WALK = np.repeat([1e-4, 0.01], 3), np.repeat([5e-4, 0.02], 3)


@dataclass(frozen=True, eq=False)
class RigPrior:
    mean: Array
    """(RIG,)."""
    covariance: Array
    """RIGxRIG, of the first widths. Only the parts' own blocks count."""
    tails: Array
    """(parts, WIDTHS): the variance that each width adds."""
    log_probabilities: Array
    """(parts, WIDTHS)."""
    random_walk: Array
    """(6,): the biases' drift per √s."""

    @property
    def mounted(self) -> bool:
        """Whether the mean says anything of the mounting."""
        return bool(np.isfinite(self.log_probabilities[Part.MOUNTING, 0]))

    @cached_property
    def informations(self) -> Array:
        """(WIDTHS, RIG, RIG): block-diagonal, with every part at one width."""
        part = np.repeat(np.arange(len(Part)), np.diff(EDGES))
        blocks = self.covariance * (part[:, None] == part)
        return np.linalg.inv([blocks + np.diag(added[part]) for added in self.tails.T])

    @cached_property
    def log_weights(self) -> Array:
        """(parts, WIDTHS): each width's probability, times its Gaussian's normalization."""
        pivots = np.linalg.cholesky(self.informations).diagonal(axis1=1, axis2=2)
        return self.log_probabilities + np.add.reduceat(np.log(pivots), EDGES[:-1], axis=1).T

    def of(self, model: Model) -> Prior:
        quadratic = np.zeros((NEWEST + 1, NEWEST + 1))
        quadratic[KEYFRAME:-1, KEYFRAME:-1] = self.informations[np.repeat(model, np.diff(EDGES)), range(RIG)]
        return Prior(np.concatenate([np.zeros(KEYFRAME), self.mean]), quadratic)


def rig_prior(rig: Rig, settings: Settings, learned_bias_sigmas: Array | None = None) -> RigPrior:
    """For the raw IMU, or with `learned_bias_sigmas` for what a learned model leaves of it."""
    mean, sigmas = np.zeros(RIG), np.ones(RIG)
    mean[:TIME_SHIFT] = *rig.T_imu_cam[:3, 3], *log(rig.T_imu_cam[:3, :3].copy())
    sigmas[GYRO_GAIN:TURN_ON] = _GAIN_SIGMA
    sigmas[TURN_ON:] = settings.bias_sigmas if learned_bias_sigmas is None else learned_bias_sigmas
    if rig.accel_bias is not None and learned_bias_sigmas is None:
        mean[-3:] = rig.imu_intrinsics[3:, 3:] @ rig.accel_bias[0]
        sigmas[-3:] = np.hypot(rig.accel_bias[1], _TURN_ON_SIGMA)
    covariance = np.diag(sigmas**2)
    covariance[:SHARED, :SHARED] = rig.calibration_covariance

    table = np.zeros((len(Part), WIDTHS, 2))
    for part, tail in _TAILS.items():
        table[part, 1 : 1 + len(tail)] = tail
    added, probabilities = table[..., 0] ** 2, table[..., 1]
    if sigmas[-3:].max() < _ANY_IMU.accel_bias_sigma / 2:  # Who knows the bias has calibrated the IMU.
        probabilities[[Part.GYRO_GAIN, Part.ACCEL_GAIN], 1] = _SOMETIMES
    # A tail that is no wider than the claim adds nothing to it.
    probabilities[added <= np.minimum.reduceat(covariance.diagonal(), EDGES[:-1])[:, None]] = 0.0
    probabilities[:, 0] = 1 - probabilities.sum(axis=1)
    if settings.calibrate:
        probabilities[: Part.BASELINE] = np.arange(WIDTHS) == ANY
    stated = np.repeat([rig.imu_noise.gyroscope_random_walk, rig.imu_noise.accelerometer_random_walk], 3)
    with np.errstate(divide="ignore"):
        return RigPrior(
            mean, covariance, added, np.log(probabilities), np.clip(stated, _LOWEST_WALK, _HIGHEST_WALK)
        )
