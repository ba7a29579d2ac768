"""What the matches' residuals say of the lenses' shared errors, and how far that can be trusted.

The residuals also hold what the modelled errors do not cover, and that is the same in every keyframe. So
the matches measure the shared errors plus a lasting error of their own, and no number of them removes it.
"""

import numpy as np

from maci2_ros.base.numerics import Array

_LEAST_VARIANCE = 0.1  # Of that error, in units of the shared errors' own.


def believed(quadratic: Array) -> Array:
    """The matches' quadratic in the shared errors, with the lasting error marginalized.

    That error's variance is fitted: it is as far as the matches ask for more than the prior allows.
    """
    informations, axes = np.linalg.eigh(quadratic[:-1, :-1])
    informations, gradient = np.maximum(informations, 0.0), quadratic[-1, :-1] @ axes
    seen = informations / (1 + informations)
    excess = np.sum((gradient / (1 + informations)) ** 2 - seen) / max(seen @ seen, 1.0)
    kept = 1 / (1 + max(excess, _LEAST_VARIANCE) * informations)
    blurred = np.zeros_like(quadratic)
    blurred[:-1, :-1] = (axes * informations * kept) @ axes.T
    blurred[-1, :-1] = blurred[:-1, -1] = axes @ (gradient * kept)
    return blurred
