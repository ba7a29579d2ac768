"""What is known of the rig before any data: a mean, and for each part of it a few widths.

One width is what the source claims. The wider ones are the heavy tail: what the part is like when that
claim is false, with the probability of that. A model picks one width for each part.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.configuration.settings import Settings
from maci2_ros.estimator.smoother.layout import (
    ACCEL_GAIN,
    GAINS,
    GYRO_GAIN,
    RIG,
    ROTATION,
    SHARED,
    TIME_SHIFT,
    TURN_ON,
)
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
_PART_OF = np.repeat(np.arange(len(EDGES) - 1), np.diff(EDGES))
WIDTHS = 7
Model = tuple[int, ...]
"""Which width each part has."""
ANY = WIDTHS - 1
"""The last width of every part but the gyro's bias: nothing is known of it."""

_OFTEN, _SOMETIMES, _RARELY = 0.05, 0.01, 0.001
_ANY_IMU = Settings()
_GRAVITY_REMOVED = 6.0  # m/s² on each axis: the bias of a driver that has taken gravity out.


def _gains(sigmas: Array, elements: Array) -> Array:
    """A gain matrix's covariance, from the sigmas of all axes alike, of each, and between them."""
    common, own, crossed = sigmas
    diagonal = np.isin(np.unique(elements), elements.diagonal())
    return common**2 * np.outer(diagonal, diagonal) + np.diag(np.where(diagonal, own, crossed) ** 2)


# From the reel; with a wrong range or a bent board; with wrong units or axes.
_GAIN_TAIL = ((0.005, 0.015, 0.01), _SOMETIMES), ((0.1, 0.05, 0.03), _SOMETIMES), ((0.7, 0.7, 0.5), _RARELY)
_AGAINST_ACCEL = np.array([1.0, 1.0, np.sqrt(2)])  # The gyro's axes are off by both sensors' errors.
# The variance that each wider width adds, in the part's own unit, and its probability.
_TAILS: dict[Part, list[tuple[Array | float, float]]] = {
    Part.LEVER_ARM: [(0.03**2, _SOMETIMES), (0.2**2, _RARELY), (1.0, _RARELY)],
    Part.MOUNTING: [
        (np.radians(1.0) ** 2, _SOMETIMES),
        # A hinge that has slipped, or a calibration on a flat floor, is off about one axis alone.
        *((np.diag(np.radians(6.0) ** 2 * axis), _SOMETIMES) for axis in np.eye(3)),
        (np.radians(6.0) ** 2, _SOMETIMES),
        (1.0, _RARELY),
    ],
    Part.TIME_OFFSET: [(0.003**2, _SOMETIMES), (0.02**2, _SOMETIMES), (0.08**2, _SOMETIMES)],
    Part.BASELINE: [
        ((0.03 / BASELINE_SIGMA) ** 2, _SOMETIMES),
        ((0.1 / BASELINE_SIGMA) ** 2, _SOMETIMES),
        ((0.7 / BASELINE_SIGMA) ** 2, _RARELY),
    ],
    Part.LENSES: [],  # The matches measure these; `believed` doubts them if they ask for too much.
    Part.GYRO_GAIN: [(_gains(_AGAINST_ACCEL * sigmas, GAINS[:3]), chance) for sigmas, chance in _GAIN_TAIL],
    Part.ACCEL_GAIN: [(_gains(np.array(sigmas), GAINS[3:]), chance) for sigmas, chance in _GAIN_TAIL],
    Part.GYRO_BIAS: [(_ANY_IMU.gyro_bias_sigma**2, _SOMETIMES), (0.15**2, _RARELY)],
    Part.ACCEL_BIAS: [
        (_ANY_IMU.accel_bias_sigma**2, _SOMETIMES),
        (1.5**2, 2 * _SOMETIMES),
        (_GRAVITY_REMOVED**2, _RARELY),
    ],
}
_ROUGH, _WORSE = np.radians(2.0), 3.0  # A mounting that was only guessed is often so much worse than thought.
UNIT_SIGMA = 1.0
"""Of the logarithm of one camera's unit: scenes are from a desk's to a street's size."""
_GAIN_SIGMA = 0.0005  # Of a calibrated IMU.
_TURN_ON_SIGMA = 0.04  # m/s²: how far a stored accelerometer bias is off at the next start.
# Stated random walks are measured at rest, or inflated at will. A MEMS IMU in use lies in this range.
_LOWEST_WALK, _HIGHEST_WALK = np.repeat([1e-4, 0.01], 3), np.repeat([5e-4, 0.02], 3)

# An unknown IMU was calibrated at the factory, or is as it came from the reel. Its first widths are a
# calibrated one's, and its second the settings'. One part that turns out good speaks for the others.
_GRADES = np.array([0.3, 0.7])
_CALIBRATED_BIAS_SIGMAS = np.repeat([0.002, 0.05], 3)
_SECOND_WIDTHS = np.array(
    [[0.02, 0.02, 0.1, 0.25], [0.5, 0.5, 0.9, 0.96]]
)  # By grade; the gains and the biases.


@dataclass(frozen=True, eq=False)
class RigPrior:
    mean: Array
    """(RIG,)."""
    covariances: Array
    """(WIDTHS, RIG, RIG): block-diagonal, with every part at one width."""
    probabilities: Array
    """(grades, parts, WIDTHS): of each width, given the IMU's grade."""
    random_walk: Array
    """(6,): the biases' drift per √s."""
    mono: bool = False
    """With one camera, the baseline's scale stands for the poses' unit of length."""

    @cached_property
    def chances(self) -> Array:
        """(parts, WIDTHS): of each width, whatever the grade."""
        return np.tensordot(_GRADES, self.probabilities, 1)

    @property
    def claimed(self) -> Model:
        """The model that is most probable before any data."""
        return tuple(self.chances.argmax(axis=1).tolist())

    @property
    def mounted(self) -> bool:
        """Whether the mean says anything of the mounting."""
        return bool(self.chances[Part.MOUNTING, 0])

    @cached_property
    def informations(self) -> Array:
        return np.linalg.inv(self.covariances)

    @cached_property
    def _normalizations(self) -> Array:
        pivots = np.linalg.cholesky(self.informations).diagonal(axis1=1, axis2=2)
        return np.add.reduceat(np.log(pivots), EDGES[:-1], axis=1).T

    def log_weights(self, models: Array) -> Array:
        """For (N, parts) widths: each model's probability, times its Gaussian's normalization."""
        chosen = np.arange(len(Part)), models
        return np.log(_GRADES @ self.probabilities[:, *chosen].prod(axis=2)) + self._normalizations[
            chosen
        ].sum(axis=1)

    def information(self, model: Model) -> Array:
        return self.informations[np.take(model, _PART_OF), np.arange(RIG)]


def rig_prior(rig: Rig, settings: Settings, learned_bias_sigmas: Array | None = None) -> RigPrior:
    """For the raw IMU, or with `learned_bias_sigmas` for what a learned model leaves of it."""
    mean, sigmas = np.zeros(RIG), np.ones(RIG)
    mean[:TIME_SHIFT] = *rig.T_imu_cam[:3, 3], *log(rig.T_imu_cam[:3, :3])
    sigmas[GYRO_GAIN:TURN_ON] = _GAIN_SIGMA
    if rig.stereo.mono:
        sigmas[SHARED] = UNIT_SIGMA / BASELINE_SIGMA
    sigmas[TURN_ON:] = settings.bias_sigmas if learned_bias_sigmas is None else learned_bias_sigmas
    if rig.accel_bias is not None and learned_bias_sigmas is None:
        mean[-3:] = rig.imu_intrinsics[3:, 3:] @ rig.accel_bias[0]
        sigmas[-3:] = np.hypot(rig.accel_bias[1], _TURN_ON_SIGMA)
    claimed = np.diag(sigmas**2)
    claimed[:SHARED, :SHARED] = rig.calibration_covariance
    # Who knows the accelerometer's bias has calibrated the IMU.
    unknown = sigmas[-3:].min() > _ANY_IMU.accel_bias_sigma / 2

    covariances, probabilities = np.zeros((WIDTHS, RIG, RIG)), np.zeros((len(_GRADES), len(Part), WIDTHS))
    for part, tail in _TAILS.items():
        own = slice(EDGES[part], EDGES[part + 1])
        first = claimed[own, own]
        added = [(size if np.ndim(size) else size * np.eye(len(first)), chance) for size, chance in tail]
        # What is no wider than the claim adds nothing to it.
        widths = [(first + size, chance * (np.max(size) > first.diagonal().min())) for size, chance in added]
        if part is Part.MOUNTING and first.diagonal().min() > _ROUGH**2:
            widths[1:4] = [
                (first + np.diag(_WORSE**2 * first.diagonal() * axis), _OFTEN) for axis in np.eye(3)
            ]
        if unknown and part >= Part.GYRO_BIAS:
            good = np.minimum(
                first, np.diag(_CALIBRATED_BIAS_SIGMAS**2)[own.start - RIG :, own.start - RIG :][:3, :3]
            )
            first, widths = good, [(first, 0.0), *widths]
        covariances[:, own, own] = first
        places = [*range(1, len(widths)), ANY] if part is not Part.GYRO_BIAS else range(1, len(widths) + 1)
        for width, (covariance, chance) in zip(places, widths, strict=False):
            covariances[width, own, own], probabilities[:, part, width] = covariance, chance
    if unknown:
        probabilities[:, Part.GYRO_GAIN :, 1] = _SECOND_WIDTHS
    if learned_bias_sigmas is not None:
        # The model has this sensor's gains. An accelerometer with others shows in its bias, by gravity.
        probabilities[:, Part.ACCEL_GAIN, 2:] = 0.0
    probabilities[..., 0] = 1 - probabilities.sum(axis=2)
    if settings.calibrate:
        probabilities[:, : Part.BASELINE] = np.arange(WIDTHS) == ANY
    stated = np.repeat([rig.imu_noise.gyroscope_random_walk, rig.imu_noise.accelerometer_random_walk], 3)
    return RigPrior(
        mean, covariances, probabilities, np.clip(stated, _LOWEST_WALK, _HIGHEST_WALK), rig.stereo.mono
    )
