"""How much two views have in common."""

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.frontend.tracking.alignment import HALF
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rotations import log


def in_view(camera: Camera, pixels: Array) -> int:
    """How many of these (N, 2) pixels have their whole patch in the image."""
    inside = (pixels > HALF) & (pixels < (camera.width - HALF, camera.height - HALF))
    return int(np.count_nonzero(inside[:, 0] & inside[:, 1]))


def change_of_view(T: Array, inverse_range: Array) -> float:
    """In radians: a motion's turn, plus its parallax on the typical one of these points."""
    return float(np.linalg.norm(log(T[:3, :3])) + np.linalg.norm(T[:3, 3]) * middle(inverse_range))
