"""Whether the data breaks a narrow prior on the IMU's biases."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.estimator.layout import ACCEL_BIAS, BIASES, KEYFRAME
from maci2_ros.estimator.priors import Belief

_DOUBTED_CHI2, _CLEARED_CHI2 = 10.0, 6.0
_SEEN_SIGMA = _HARMLESS = 0.1  # m/s².

DOUBTED = "the accelerometer's bias may be larger than expected: tilt the rig by 30 deg or so, to check"


class BiasCheck:
    """Judges by solves from the `wide` cold start. `limit` is the sigmas that refute the narrow prior.

    It takes far less evidence to doubt that prior, and to withhold the states that rest on it.
    """

    def __init__(self, wide: Belief, limit: float) -> None:
        self._wide_sigma, self._limit = np.sqrt(wide.covariance[ACCEL_BIAS, ACCEL_BIAS]), limit
        self.seen = self.doubted = False

    def objection(self, free: Belief, expected: Array, variances: Array) -> str:
        """How `free` refutes the prior with these six means and variances, or nothing."""
        found = free.covariance.diagonal()[BIASES]
        self.seen |= bool(found.max() < _SEEN_SIGMA**2)
        shown, covariance = free.without_prior(slice(ACCEL_BIAS, KEYFRAME), self._wide_sigma)
        miss, spread = shown - expected[3:], covariance + np.diag(variances[3:] + _HARMLESS**2)
        chi2 = float(miss @ np.linalg.solve(spread, miss))
        self.doubted = chi2 > (_CLEARED_CHI2 if self.doubted else _DOUBTED_CHI2)

        offsets = np.abs(free.mean[BIASES] - expected)
        sigmas = offsets / np.sqrt(variances + found)
        worst = int(sigmas.argmax())
        if not (sigmas[worst] > self._limit or (self.doubted and self.seen)):
            return ""
        sensor, unit = ("gyro", "rad/s") if worst < 3 else ("accelerometer", "m/s²")
        return (
            f"the {sensor}'s bias is {offsets[worst]:.3f} {unit} ({sigmas[worst]:.0f} sigmas) "
            "from what was expected"
        )
