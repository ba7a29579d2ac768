"""Checks that two images fit their stereo calibration, by matching them without it."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.base.reasons import Reason
from maci2_ros.configuration.settings import USE_ONE_CAMERA
from maci2_ros.frontend.faults.lens_check import WRONG_LENS
from maci2_ros.frontend.matching.matcher import Lost
from maci2_ros.frontend.tracking.patches import halve
from maci2_ros.geometry.camera import PINHOLE
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

_PLENTY = 60  # Matches. With as many, a calibration that has passed once is not doubted.
_PERIOD_NS = NS_PER_S
_FEATURES, _MAX_RATIO, _MIN_FREE_MATCHES = 400, 0.75, 20
_TWIN_BITS = 48  # Of 256. A feature with so close a twin in its own image is part of a pattern.
_TOLERANCE = 2.5  # Pixels.
_FEW, _MOST = 0.3, 0.6  # Of the free matches.
_CLEARLY_BETTER = 1.5  # Times the matches that the given calibration explains.
_AS_GOOD = 0.9  # Of the matches that the best explanation has.

_SWAPPED = "the cameras are swapped: set swap_cameras to true, or to false if it is set"
_WRONG_SIGN = "the baseline has the wrong sign: negate the translation between the cameras"
_INVERTED_STEREO = "the transform between the cameras is inverted: give its inverse"
_INVERTED_MOUNTING = (
    "{} transform to the IMU is inverted, as when Kalibr's T_cam_imu is pasted under T_imu_cam: rename the "
    "key, or give the inverse"
)
_IDENTICAL = (
    "the left and right images are identical, so they cannot be a stereo pair: give left_topic and "
    f"right_topic different cameras; or, {USE_ONE_CAMERA}"
)


class StereoCheck:
    """Looks at a track's first keyframe, and again each second while there is cause to.

    `T_imu_cam` is the given one, if any. Many files give the stereo transform only through it.
    """

    def __init__(self, stereo: Stereo, T_imu_cam: Array | None = None) -> None:
        self._T_imu_cam = T_imu_cam
        self._stereo, self._fault, self._sentence = stereo, Reason.NONE, ""
        self._checked_ns: int | None = None

    def require_fit(self, stamp_ns: int, left: Array, right: Array, matched: int) -> None:
        if np.array_equal(left[::8, ::8], right[::8, ::8]) and left[::8, ::8].std() > 2:
            raise Lost(Reason.IDENTICAL_IMAGES, _IDENTICAL)
        if self._checked_ns is None or (
            (self._fault or matched < _PLENTY) and stamp_ns - self._checked_ns >= _PERIOD_NS
        ):
            self._checked_ns = stamp_ns
            verdict = _diagnose(self._stereo, self._T_imu_cam, *_free_matches(left, right))
            if verdict is not None:
                self._fault, self._sentence = verdict
        if self._fault:
            raise Lost(self._fault, self._sentence)


def _free_matches(left: Array, right: Array) -> tuple[Array, Array]:
    """(N, 2) pixels in each image, which agree with some two-view geometry."""
    orb = cv2.ORB.create(_FEATURES, nlevels=1, edgeThreshold=16, scoreType=cv2.ORB_FAST_SCORE)
    (in_left, left_codes), (in_right, right_codes) = (
        orb.detectAndCompute(cv2.equalizeHist(halve(image)), None) for image in (left, right)
    )
    pairs = np.empty((0, 2, 2))
    if min(len(in_left), len(in_right)) >= _MIN_FREE_MATCHES:
        matcher = cv2.BFMatcher(cv2.NORM_HAMMING)
        nearest = matcher.knnMatch(left_codes, right_codes, 2)
        clear = [best for best, second in nearest if best.distance < _MAX_RATIO * second.distance]
        own = matcher.knnMatch(left_codes[[best.queryIdx for best in clear]], left_codes, 2)
        distinct = [best for best, (_, twin) in zip(clear, own, strict=True) if twin.distance > _TWIN_BITS]
        pairs = 2 * np.reshape(
            [(in_left[m.queryIdx].pt, in_right[m.trainIdx].pt) for m in distinct], (-1, 2, 2)
        )
    if len(pairs) >= _MIN_FREE_MATCHES:
        _, agree = cv2.findFundamentalMat(pairs[:, 0], pairs[:, 1], cv2.FM_RANSAC, _TOLERANCE, 0.99, 200)
        pairs = pairs[:0] if agree is None else pairs[agree.ravel() > 0]
    return pairs[:, 0], pairs[:, 1]


def _diagnose(
    stereo: Stereo, T_imu_cam: Array | None, left: Array, right: Array
) -> tuple[Reason, str] | None:
    """The fault and its cure; `Reason.NONE` if the calibration fits; None if the matches cannot tell."""
    if len(left) < _MIN_FREE_MATCHES:
        return None
    given = _share(stereo, left, right)
    if _CLEARLY_BETTER * given >= 1:
        return Reason.NONE, ""
    causes = [
        (Reason.SWAPPED_CAMERAS, _SWAPPED, _share(stereo, right, left)),
        # Without this rival, a slightly turned camera would be the best account of a lens that is far off.
        (Reason.LENS_MISFIT, WRONG_LENS.format("another"), _share(_as_fisheyes(stereo), left, right)),
    ]
    causes += [
        (reason, sentence, _share(replace(stereo, T_right_left=T), left, right))
        for reason, sentence, T in _other_readings(stereo, T_imu_cam)
    ]
    best = max(share for _, _, share in causes)
    if best > max(_MOST, _CLEARLY_BETTER * given):
        likely = [cause for cause in causes if cause[2] > max(_MOST, _AS_GOOD * best)]
        return likely[0][0], "; or ".join(dict.fromkeys(sentence for _, sentence, _ in likely))
    if given < _FEW:
        return Reason.STEREO_MISFIT, (
            "the images do not fit the stereo calibration: its lenses are of another rig, resolution or "
            "model, or the driver has rectified the images; give the calibration of these images, and check "
            "that each pair is taken at one instant. If the cameras cannot be a stereo pair, then "
            f"{USE_ONE_CAMERA}"
        )
    return (Reason.NONE, "") if given > _MOST else None


def _other_readings(stereo: Stereo, T_imu_cam: Array | None) -> Iterator[tuple[Reason, str, Array]]:
    """`T_right_left` as it would be if the file had one of the usual mistakes."""
    yield Reason.SWAPPED_CAMERAS, _WRONG_SIGN, stereo.scaled(-1.0).T_right_left
    yield Reason.SWAPPED_CAMERAS, _INVERTED_STEREO, invert(stereo.T_right_left)
    if T_imu_cam is not None:
        left, right = T_imu_cam, T_imu_cam @ invert(stereo.T_right_left)
        for whose, T in (
            ("each camera's", right @ invert(left)),
            ("the left camera's", invert(left @ right)),
            ("the right camera's", right @ left),
        ):
            yield Reason.INVERTED_TRANSFORM, _INVERTED_MOUNTING.format(whose), T


def _as_fisheyes(stereo: Stereo) -> Stereo:
    left, right = (
        replace(lens, model="equidistant", distortion=(), sphere=PINHOLE)
        for lens in (stereo.left, stereo.right)
    )
    return Stereo(left, right, stereo.T_right_left)


def _share(stereo: Stereo, left: Array, right: Array) -> float:
    """Of the matches, those that lie on their epipolar plane, and not beyond infinity."""
    T_left_right = invert(stereo.T_right_left)
    own, other = stereo.left.rays(left), stereo.right.rays(right) @ T_left_right[:3, :3].T
    normal = np.cross(T_left_right[:3, 3], own)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True) + 1e-12
    across, disparity = (
        stereo.left.fx * (axis * other).sum(axis=1) for axis in (normal, np.cross(normal, own))
    )
    return float(
        np.mean((np.abs(across) < _TOLERANCE) & (disparity > -_TOLERANCE) & (stereo.baseline > 1e-6))
    )
