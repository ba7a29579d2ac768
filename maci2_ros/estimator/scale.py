"""How wrong one camera's scale may be, where a Gaussian in its logarithm does not say.

The motion is linear in the scale, so the data's likelihood is Gaussian in the scale itself. The prior is
Gaussian in its logarithm. While the data is weak, their product has a long tail towards larger scenes.
"""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.priors import UNIT_SIGMA
from maci2_ros.estimator.smoother.layout import SCALE
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA

_UNSURE_NOISE = 8.0  # Residuals. With so few, the noise that they show leaves the variance twice as large.
_LASTING = 2.0  # Real images' errors of length outlast an interval, so the residuals show only part of them.
_CHANCE_CHI2 = 8.0  # Of the IMU's signal, that vision may explain by chance.
_GRID = np.linspace(-10.0, 10.0, 201)  # Sigmas.
_LARGEST_PULL = 3.0  # Sigmas of the data. More is a solve that has not quite settled.


def expected_square(mode: float, variance: float) -> float:
    """Of the true scale over the estimate, less one; from the logarithm's mode and its variance there."""
    information = max(1 / variance - UNIT_SIGMA**-2, 0.0)
    most = _LARGEST_PULL * np.sqrt(information)
    gradient = np.clip(mode / UNIT_SIGMA**2, -most, most)  # At the mode, the data's balances the prior's.
    logs = _GRID * np.sqrt(variance)
    errors = np.expm1(logs)
    density = gradient * errors - information * errors**2 / 2 - (mode + logs) ** 2 / (2 * UNIT_SIGMA**2)
    weights = np.exp(density - density.max())
    return float(weights @ errors**2 / weights.sum())


def with_true_scale_error(covariance: Array, scale: float, residuals: float) -> Array:
    """`covariance` is of a keyframe and the rig. `residuals` have checked the rig's unknown `scale`."""
    variance = covariance[SCALE, SCALE] * BASELINE_SIGMA**2
    # Noise that is put down to the wrong sensor biases a regression, by up to its share of the signal.
    bias = min(_LASTING * residuals * variance, 1.0)
    square = (
        expected_square(scale * BASELINE_SIGMA, variance) * (1 + _UNSURE_NOISE / (1 + residuals)) + bias**2
    )
    # Vision's own errors look like accelerations too. An IMU that feels none then seems to show a tiny scene.
    unconfirmed = np.exp(-max(1 / variance - UNIT_SIGMA**-2, 0.0) / _CHANCE_CHI2)
    square += unconfirmed * max(expected_square(scale * BASELINE_SIGMA, UNIT_SIGMA**2) - square, 0.0)
    excess = max(square / variance - 1, 0.0)
    return covariance + excess * np.outer(covariance[SCALE], covariance[SCALE]) / covariance[SCALE, SCALE]
