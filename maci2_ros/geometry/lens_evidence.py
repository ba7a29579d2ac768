"""What the matches' residuals say of the lenses' shared errors, and how far that can be trusted.

Residuals also hold what the modelled errors do not cover, and that is the same in every keyframe. Where
there is much of it, the matches measure the shared errors plus a lasting error of their own, which no
number of them removes. It shows as an estimate far outside the prior.
"""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.relative_pose import SHARED_ERRORS

_UNLIKELY_CHI2 = 18.0  # One of the shared errors is this far out in one rig of three thousand.
# Images cannot show the baseline, which is the first. What the matches say of it is rounding and bias.
_SHOWN = np.outer(*[np.arange(SHARED_ERRORS + 1) > 0] * 2)
_IDENTITY = np.eye(SHARED_ERRORS)


def believed(quadratic: Array) -> Array:
    """The matches' quadratic in the shared errors, with the lasting error fitted and marginalized.

    A quadratic is the information matrix, with the gradient as its last row: SHARED_ERRORS + 1 square.
    """
    quadratic = quadratic * _SHOWN
    information, bordered = quadratic[:-1, :-1], quadratic.T[:-1]
    alone = np.linalg.solve(_IDENTITY + information, bordered)
    worst = np.max(alone[:, -1] ** 2 / (alone.diagonal() + 1e-9))
    variance = max(worst - _UNLIKELY_CHI2, 0.0) / np.sqrt(SHARED_ERRORS)
    blurred = np.zeros_like(quadratic)
    blurred[:-1] = np.linalg.solve(_IDENTITY + variance * information, bordered)
    blurred[-1] = blurred[:, -1]
    return blurred
