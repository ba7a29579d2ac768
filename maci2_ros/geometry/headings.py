"""Turns about the world's z axis, which gravity does not show."""

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import exp


def heading(R: Array) -> Array:
    """The angle of the turn about z that is nearest to a rotation. Leading axes are kept."""
    return np.arctan2(R[..., 1, 0] - R[..., 0, 1], R[..., 0, 0] + R[..., 1, 1])


def about_vertical(angle: Array | float) -> Array:
    return exp(np.array([0.0, 0.0, angle]))
