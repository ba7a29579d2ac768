"""A rough motion between two views with nothing known of it, from ORB descriptors."""

from dataclasses import dataclass

import cv2
import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rotations import exp, transform

_FEATURES, _SCALE_STEP, _SCALES = 800, 1.25, 4
_MIN_CONTRAST, _BORDER = 6, 16  # Grey levels, low for dark images; pixels.
_LOWE_RATIO = 0.85
_MIN_AGREEING = 8  # Any three fit some motion, and a few more do by chance.
_TOLERANCE, _SAME_FEATURE = 4.0, 12.0  # Pixels.
_MIN_FORWARD = 0.3  # Of a unit ray. OpenCV's solver needs a pinhole's view.
_HYPOTHESES = 300


@dataclass(frozen=True, eq=False)
class Features:
    pixels: Array
    """(N, 2)."""
    descriptors: Array
    """(N, 32) uint8."""

    @staticmethod
    def of(image: Array, mask: Array | None = None) -> "Features":
        detector = cv2.ORB.create(_FEATURES, _SCALE_STEP, _SCALES, _BORDER, fastThreshold=_MIN_CONTRAST)
        keypoints, descriptors = detector.detectAndCompute(image, mask)
        if not keypoints:
            return Features(np.empty((0, 2)), np.empty((0, 32), np.uint8))
        return Features(np.array([keypoint.pt for keypoint in keypoints]), descriptors)


def rough_motion(
    camera: Camera, old: Features, positions: Array, new: Features, besides: Array | None = None
) -> Array | None:
    """`T_new_old`, if enough matches agree on one. `positions` (N, 3) are those of the old features.

    With `besides`, it is sought among the matches which that motion does not explain.
    """
    if min(len(old.pixels), len(new.pixels)) < _MIN_AGREEING:
        return None
    allowed = None
    if besides is not None:
        expected = camera.project(positions @ besides[:3, :3].T + besides[:3, 3])
        explained = np.abs(expected[:, None] - new.pixels).max(axis=2) < _SAME_FEATURE
        allowed = (~explained).astype(np.uint8)
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(old.descriptors, new.descriptors, 2, allowed)
    distinct = [
        pair[0] for pair in pairs if len(pair) > 1 and pair[0].distance < _LOWE_RATIO * pair[1].distance
    ]
    rays = camera.rays(new.pixels[[match.trainIdx for match in distinct]])
    ahead = rays[:, 2] > _MIN_FORWARD
    if np.count_nonzero(ahead) < _MIN_AGREEING:
        return None
    search = cv2.UsacParams()
    search.maxIterations, search.threshold = _HYPOTHESES, _TOLERANCE
    found, _, turn, shift, agreeing = cv2.solvePnPRansac(
        positions[[match.queryIdx for match in distinct]][ahead],
        camera.fx * rays[ahead, :2] / rays[ahead, 2:],
        np.diag([camera.fx, camera.fx, 1.0]),
        np.zeros(4),
        params=search,
    )
    return transform(exp(turn.ravel()), shift.ravel()) if found and len(agreeing) >= _MIN_AGREEING else None
