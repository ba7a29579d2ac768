"""A picture of a keyframe's matches and their covariances."""

import cv2
import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.keyframe import Keyframe
from maci2_ros.frontend.stereo.points import Points

_SIGMAS = 30  # One sigma is mostly a fraction of a pixel.
_MAX_RADIUS, _STEP = 40, 1e-5
_INLIER, _OUTLIER, _TRACK = (80, 255, 80), (60, 60, 255), (255, 200, 60)


def draw_matches(keyframe: Keyframe) -> Array:
    """BGR: each match's path since the reference keyframe, and its covariance as an ellipse."""
    picture = cv2.cvtColor(
        cv2.convertScaleAbs(cv2.equalizeHist(keyframe.image), alpha=0.7), cv2.COLOR_GRAY2BGR
    )
    points, camera = keyframe.matches.end, keyframe.camera
    start, end = keyframe.matches.start.pixels(camera), points.pixels(camera)
    beside = (Points(points.coordinates + _STEP * axis, points.covariance) for axis in np.eye(3)[:2])
    jacobians = np.stack([(moved.pixels(camera) - end) / _STEP for moved in beside], axis=2)
    covariances = jacobians @ points.covariance[:, :2, :2] @ jacobians.transpose(0, 2, 1)
    for before, pixel, covariance, inlier in zip(start, end, covariances, keyframe.inliers, strict=True):
        if not np.isfinite([*before, *covariance.ravel()]).all():
            continue
        variances, axes = np.linalg.eigh(covariance)
        diameters = 2 * np.minimum(_SIGMAS * np.sqrt(np.abs(variances)), _MAX_RADIUS)
        box = pixel.tolist(), diameters.tolist(), float(np.degrees(np.arctan2(axes[1, 0], axes[0, 0])))
        cv2.line(
            picture,
            np.rint(before).astype(int).tolist(),
            np.rint(pixel).astype(int).tolist(),
            _TRACK,
            1,
            cv2.LINE_AA,
        )
        cv2.ellipse(picture, box, _INLIER if inlier else _OUTLIER, 1, cv2.LINE_AA)
    caption = f"{np.count_nonzero(keyframe.inliers)} of {len(end)} matches fit; ellipses at {_SIGMAS} sigmas"
    picture[:20, :400] = 0
    cv2.putText(picture, caption, (6, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return picture
