"""How wrong each match may be, in pixels."""

from typing import Protocol

import numpy as np

from maci2_ros.frontend.alignment import HALF, Alignment
from maci2_ros.numerics import Array


class MatchCovariance(Protocol):
    def __call__(self, alignment: Alignment) -> Array:
        """(N, 2, 2) covariances in px²."""


def analytic(alignment: Alignment) -> Array:
    """The fit's own covariance, plus what its residual cannot show.

    A patch on a depth edge holds two motions. The warp bends to follow both, and the centre is off
    by a part of that bend.
    """
    bend = 0.1 * HALF * alignment.deformation
    interpolation = 0.03**2 * np.eye(2)
    return alignment.fit_covariance + bend @ bend.transpose(0, 2, 1) + interpolation
