"""Checks that two images fit their stereo calibration, by matching them without it."""

import cv2
import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.matching.matcher import Lost
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

_PLENTY = 60  # Matches. With as many, a calibration that has passed once is not doubted.
_PERIOD_NS = NS_PER_S
_FEATURES, _MAX_RATIO, _MIN_FREE_MATCHES = 400, 0.75, 20
_TWIN_BITS = 48  # Of 256. A feature with so close a twin in its own image is part of a pattern.
_TOLERANCE = 2.5  # Pixels.
_FEW, _MOST = 0.3, 0.6  # Of the free matches.

_IDENTICAL = "the left and right images are identical: give left_topic and right_topic different cameras"


class StereoCheck:
    """Looks at a track's first keyframe, and again each second while there is cause to."""

    def __init__(self, stereo: Stereo) -> None:
        self._stereo, self._fault, self._sentence = stereo, Reason.NONE, ""
        self._checked_ns: int | None = None

    def require_fit(self, stamp_ns: int, left: Array, right: Array, matched: int) -> None:
        if np.array_equal(left[::8, ::8], right[::8, ::8]) and left[::8, ::8].std() > 2:
            raise Lost(Reason.IDENTICAL_IMAGES, _IDENTICAL)
        if self._checked_ns is None or (
            (self._fault or matched < _PLENTY) and stamp_ns - self._checked_ns >= _PERIOD_NS
        ):
            self._checked_ns, verdict = stamp_ns, _diagnose(self._stereo, *_free_matches(left, right))
            if verdict is not None:
                self._fault, self._sentence = verdict
        if self._fault:
            raise Lost(self._fault, self._sentence)


def _free_matches(left: Array, right: Array) -> tuple[Array, Array]:
    """(N, 2) pixels in each image, which agree with some two-view geometry."""
    orb = cv2.ORB.create(_FEATURES, nlevels=1, edgeThreshold=16, scoreType=cv2.ORB_FAST_SCORE)
    (in_left, left_codes), (in_right, right_codes) = (
        orb.detectAndCompute(cv2.equalizeHist(cv2.pyrDown(image)), None) for image in (left, right)
    )
    pairs = np.empty((0, 2, 2))
    if min(len(in_left), len(in_right)) >= _MIN_FREE_MATCHES:
        matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
        nearest, own = (matcher.knnMatch(left_codes, codes, 2) for codes in (right_codes, left_codes))
        distinct = [
            best
            for (best, second), (_, twin) in zip(nearest, own, strict=True)
            if best.distance < _MAX_RATIO * second.distance and twin.distance > _TWIN_BITS
        ]
        pairs = 2 * np.reshape(
            [(in_left[m.queryIdx].pt, in_right[m.trainIdx].pt) for m in distinct], (-1, 2, 2)
        )
    if len(pairs) >= _MIN_FREE_MATCHES:
        _, agree = cv2.findFundamentalMat(pairs[:, 0], pairs[:, 1], cv2.FM_RANSAC, _TOLERANCE, 0.99, 200)
        pairs = pairs[:0] if agree is None else pairs[agree.ravel() > 0]
    return pairs[:, 0], pairs[:, 1]


def _diagnose(stereo: Stereo, left: Array, right: Array) -> tuple[Reason, str] | None:
    """The fault and its cure; `Reason.NONE` if the calibration fits; None if the matches cannot tell."""
    if len(left) < _MIN_FREE_MATCHES:
        return None
    across, disparity = _misfit(stereo, left, right)
    given, swapped = _share(across, disparity), _share(*_misfit(stereo, right, left))
    mirrored = _share(across, -disparity)
    if max(swapped, mirrored) > max(_MOST, 1.5 * given):
        causes = {
            "the cameras are swapped: exchange left_topic and right_topic": swapped,
            "the baseline has the wrong sign: invert the transform between the cameras": mirrored,
        }
        return Reason.SWAPPED_CAMERAS, "; or ".join(cause for cause, share in causes.items() if share > _MOST)
    if given < _FEW:
        return Reason.STEREO_MISFIT, (
            "the images do not fit the stereo calibration: it is of another rig or resolution, or the "
            "driver has rectified them; give the calibration of these images, and check that each pair is "
            "taken at one instant"
        )
    return (Reason.NONE, "") if given > _MOST else None


def _misfit(stereo: Stereo, left: Array, right: Array) -> tuple[Array, Array]:
    """In pixels: each match's distance from its epipolar plane, and its disparity."""
    T_left_right = invert(stereo.T_right_left)
    own, other = stereo.left.rays(left), stereo.right.rays(right) @ T_left_right[:3, :3].T
    normal = np.cross(T_left_right[:3, 3], own)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True)
    across, disparity = ((axis * other).sum(axis=1) for axis in (normal, np.cross(normal, own)))
    return stereo.left.fx * across, stereo.left.fx * disparity


def _share(across: Array, disparity: Array) -> float:
    return float(np.mean((np.abs(across) < _TOLERANCE) & (disparity > -_TOLERANCE)))
