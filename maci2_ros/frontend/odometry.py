"""The frontend: chooses keyframes, and turns their matches into relative poses."""

from collections.abc import Callable

import numpy as np

from maci2_ros.errors import InputError
from maci2_ros.frontend.matcher import Matcher, Matches
from maci2_ros.frontend.patches import pyramid
from maci2_ros.frontend.points import Points
from maci2_ros.frontend.scene_motion import Lost, SceneMotion
from maci2_ros.frontend.shared_errors import SharedErrors
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, Interval, RelativePose
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert
from maci2_ros.numerics import NS_PER_S, Array

_MAX_WORKING_PIXELS = 640_000  # Larger images are halved.
_MAX_FRAME_GAP_S = 1.0
_EARLY_S, _EARLY_PERIOD_S = 0.6, 0.1  # A track starts with close keyframes, for an early state.
_MIN_IN_VIEW = 0.6
_UNMODELLED_SHARE = 0.2
_EVIDENCE_VARIANCE = 0.3


def check_image(stereo: Stereo, side: str, image: Array) -> None:
    camera = getattr(stereo, side)
    if image.ndim != 2 or image.dtype != np.uint8:
        raise InputError(f"the {side} image must be 8-bit grey, not {image.dtype} of shape {image.shape}")
    if image.shape != (camera.height, camera.width):
        raise InputError(
            f"the {side} image is {image.shape[1]}x{image.shape[0]}, but the calibration is for "
            f"{camera.width}x{camera.height}: give the calibration of this rig at this resolution"
        )


class Frontend:
    """Stereo visual odometry by MAC-VO's method.

    Keyframes are `keyframe_period` seconds apart, or closer when `adaptive` and the view changes
    fast or the track is new.
    """

    def __init__(
        self,
        stereo: Stereo,
        make_matcher: Callable[[Stereo], Matcher],
        keyframe_period: float,
        *,
        adaptive: bool = True,
        first_track_id: int = 0,
    ) -> None:
        self._calibrated, self._levels = stereo, 1
        while stereo.left.width * stereo.left.height > _MAX_WORKING_PIXELS:
            stereo, self._levels = stereo.halved(), self._levels + 1
        self._stereo, self._make_matcher = stereo, make_matcher
        self._period, self._adaptive = keyframe_period, adaptive
        self._track_id = first_track_id - 1
        self._frame_ns: int | None = None
        self._matcher: Matcher
        self._keyframe_ns = 0
        self.landmarks = Points.none()
        """The last keyframe's points that moved with the scene."""

    def add(self, stamp_ns: int, left: Array, right: Array) -> RelativePose | None:
        """Take a pair of 8-bit grey images. At a keyframe, returns the motion since the last."""
        check_image(self._calibrated, "left", left)
        check_image(self._calibrated, "right", right)
        if stamp_ns == self._frame_ns:
            return None
        gap = -1.0 if self._frame_ns is None else (stamp_ns - self._frame_ns) / NS_PER_S
        self._frame_ns = stamp_ns
        if not 0 < gap <= _MAX_FRAME_GAP_S:
            self._start_track(stamp_ns, left, right)
            return None
        in_view = self._matcher.follow(self._shrink(left))
        if not self._is_keyframe(stamp_ns, gap, in_view):
            return None
        interval = Interval(self._track_id, self._keyframe_ns, stamp_ns)
        self._keyframe_ns = stamp_ns
        return self._measure(interval, self._matcher.match(self._shrink(right)).certain())

    def _shrink(self, image: Array) -> Array:
        # Always a copy: the caller may reuse its buffer, and compiled code wants one layout.
        return np.array(pyramid(image, self._levels)[-1], order="C")

    def _start_track(self, stamp_ns: int, left: Array, right: Array) -> None:
        self._track_id += 1
        self._track_ns = self._keyframe_ns = stamp_ns
        self._shared = SharedErrors(self._stereo)
        self._scene = SceneMotion(self._shared)
        self._matcher = self._make_matcher(self._stereo)
        self._matcher.follow(self._shrink(left))
        self._matcher.match(self._shrink(right))

    def _is_keyframe(self, stamp_ns: int, gap: float, in_view: float) -> bool:
        period = self._period
        early = self._keyframe_ns - self._track_ns < (_EARLY_S - _EARLY_PERIOD_S / 2) * NS_PER_S
        if self._adaptive and (early or in_view < _MIN_IN_VIEW):
            period = min(period, _EARLY_PERIOD_S)
        return (stamp_ns - self._keyframe_ns) / NS_PER_S > period - 0.45 * gap

    def _measure(self, interval: Interval, matches: Matches) -> RelativePose:
        try:
            motion = self._scene.solve(matches)
        except Lost as lost:
            self.landmarks = Points.none()
            return RelativePose(interval, lost=str(lost))
        self.landmarks = matches.end[motion.inliers & (matches.end.coordinates[:, 2] > 0)]
        # The shared errors are only the smoothest part of what is wrong with a calibration. The
        # rest moves the pose anew in each interval, and blurs what the residuals say of them.
        shared = motion.shared_jacobian
        covariance = motion.covariance + _UNMODELLED_SHARE**2 * shared @ shared.T
        blur = np.linalg.inv(np.eye(SHARED_ERRORS) + _EVIDENCE_VARIANCE * motion.shared_information)
        evidence = blur @ motion.shared_information, blur @ motion.shared_gradient
        self._shared.learn(*evidence)
        return RelativePose(
            interval,
            invert(motion.T_end_start),
            covariance,
            shared,
            *evidence,
            inliers=int(motion.inliers.sum()),
        )
