"""The frontend: chooses keyframes, and turns their matches into relative poses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import NS_PER_S, Array, inverse_positive
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.bridging.bridges import Bridges
from maci2_ros.frontend.covariance.jitter import Jitter
from maci2_ros.frontend.covariance.match_covariance import MatchCovariance, analytic
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.faults.ego_body import EgoBody, Mask
from maci2_ros.frontend.faults.frozen import FrozenImages, frozen, lagging_side
from maci2_ros.frontend.faults.image_check import check_image
from maci2_ros.frontend.faults.lens_check import LensCheck
from maci2_ros.frontend.faults.stereo_check import StereoCheck
from maci2_ros.frontend.keyframe import Keyframe
from maci2_ros.frontend.matching.matcher import Lost, Matcher, Matches
from maci2_ros.frontend.matching.patch_matches import PatchMatcher
from maci2_ros.frontend.pose.reference import Reference
from maci2_ros.frontend.pose.scene_motion import MIN_INLIERS, SceneMotion, seconds
from maci2_ros.frontend.pose.shutter import ROLLING, Shutter
from maci2_ros.frontend.structure.window import Structure
from maci2_ros.frontend.tracking.patches import pyramid
from maci2_ros.geometry.clocks import frozen_stamps, too_fast
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, Interval, RelativePose
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

_MAX_WORKING_PIXELS = 640_000  # Larger images are halved.
_MAX_FRAME_GAP_S = 1.0  # Keypoints are not followed over a longer one.
_MAX_PAUSE_S = 10.0  # Up to here a gap is lost vision, and beyond it a jump in time.
_MAX_RATE, _MAX_HASTY = 1000.0, 10
EARLY_S, EARLY_PERIOD_S = 0.6, 0.1  # A track starts with close keyframes, for an early state.
_MIN_IN_VIEW = 0.6
EVIDENCE_VARIANCE = 0.3  # What the shared errors leave unmodelled blurs what the residuals say of them.


class Frontend:
    """Stereo visual odometry by MAC-VO's method.

    Keyframes are `keyframe_period` seconds apart, or closer when `adaptive` and the view changes
    fast or the track is new. `mask` is false where the left image is to be ignored.
    `bridge_covariance` is that of the matches across lost vision, which the frontend makes by itself.
    `T_imu_cam` serves only to explain a stereo calibration that does not fit.
    `structure` is for one camera, and is the one that the matchers take their ranges from.
    """

    def __init__(
        self,
        stereo: Stereo,
        make_matcher: Callable[[Stereo], Matcher],
        keyframe_period: float,
        *,
        adaptive: bool = True,
        mask: Array | None = None,
        first_track_id: int = 0,
        bridge_covariance: MatchCovariance = analytic,
        T_imu_cam: Array | None = None,
        structure: Structure | None = None,
    ) -> None:
        self._T_imu_cam, self._structure = T_imu_cam, structure
        self._calibrated, self._levels = stereo, 1
        while stereo.left.width * stereo.left.height > _MAX_WORKING_PIXELS:
            stereo, self._levels = stereo.halved(), self._levels + 1
        self._stereo, self._make_matcher = stereo, make_matcher
        self._bridge_patches = PatchMatcher(stereo, bridge_covariance)
        self._mask = None if mask is None else Mask(mask, stereo.left)
        self._shutter, self._jitter = Shutter(stereo.left), Jitter()
        self._frozen = FrozenImages()
        self._period, self._adaptive = keyframe_period, adaptive
        self._track_id = first_track_id - 1
        self._frame_ns: int | None = None
        self._matcher: Matcher
        self._reference: Reference
        self._pair: tuple[Array, Array]
        self._keyframe_ns = self._followed_ns = self._received_ns = self._hasty = 0
        self._stale_side = ""
        """The camera whose image at the last keyframe was not of that time, if any."""
        self.keyframe: Keyframe
        """That of the last pose."""
        self.announce: Callable[[Interval], None] = lambda _: None
        """Called with each interval before its pose is worked out."""

    def add(
        self, stamp_ns: int, left: Array, right: Array | Callable[[], Array] | None = None
    ) -> RelativePose | None:
        """Take a pair of 8-bit grey images. At a keyframe, returns the motion since the last.

        Only keyframes need the right image, so it may be given as a function that decodes it.
        """
        check_image(self._calibrated, "left", left)
        right = left if right is None or self._stereo.mono else right
        if self._mask and self._mask.shape != left.shape:
            sizes = (f"{width}x{height}" for height, width in (self._mask.shape, left.shape))
            raise InputError("the mask is {}, but the left image is {}".format(*sizes))
        if self._too_soon(stamp_ns):
            return None
        gap = -1.0 if self._frame_ns is None else (stamp_ns - self._frame_ns) / NS_PER_S
        self._frame_ns = stamp_ns
        received, left = left, self._shrink(left)
        if self._mask:
            self._mask.hide(left)
        stale = self._frozen.is_stale(left, received)
        if not 0 < gap <= _MAX_PAUSE_S:
            self._start_track(stamp_ns, left, self._right_image(right))
            self._stale_side = "left" if stale else ""
            return None
        if gap > _MAX_FRAME_GAP_S:
            return self._resume(stamp_ns, left, self._right_image(right), gap, stale)
        self._jitter.add(gap)
        if stale:
            return self._pass_over(stamp_ns, left, gap)
        step, self._followed_ns = (stamp_ns - self._followed_ns) / NS_PER_S, stamp_ns
        if not self._is_keyframe(stamp_ns, gap, self._matcher.follow(left)):
            return None
        right = self._right_image(right)
        return self._add_keyframe(self._end_interval(stamp_ns), left, right, step)

    def _add_keyframe(self, interval: Interval, left: Array, right: Array, step: float) -> RelativePose:
        travel, T = self._scene.expected_travel(interval), self._reference.T_reference_last
        travel = None if travel is None else T[:3, :3] @ travel + T[:3, 3]
        matches = self._matcher.match(right, travel, may_hold=True)
        lagging, self._pair = lagging_side(self._pair, (left, right)), (left, right)
        frozen_side, self._stale_side = self._stale_side or lagging, lagging
        try:
            if frozen_side:
                raise frozen(frozen_side)
            pose = self._measure(interval, left, right, matches, step)
        except Lost as lost:
            pose = self._lose(interval, left, matches, lost)
        if not (matches.held and pose.valid):
            self._reference = Reference(left)
            if matches.held:
                self._matcher.match(right, travel)
        # A bridge has no flows by which to correct a rolling shutter.
        bridge = None if lagging or self._shutter.readout else self._bridges.find(interval, left, right)
        return replace(pose, bridge=bridge) if bridge else pose

    def _resume(self, stamp_ns: int, left: Array, right: Array, gap: float, stale: bool) -> RelativePose:
        interval, self._followed_ns = self._end_interval(stamp_ns), stamp_ns
        self._stale_side = "left" if stale else ""
        self._start_from(left, right)
        lost = Lost(Reason.NO_IMAGES, f"no images came for {gap:.1f} s: check the driver and the bandwidth")
        return self._lose(interval, left, Matches.none(), lost)

    def _pass_over(self, stamp_ns: int, left: Array, gap: float) -> RelativePose | None:
        """A stale image is as good as a dropped one, until there is no other for a whole interval."""
        if self._followed_ns == self._track_ns:
            self._stale_side = "left"  # The track may have begun on a repeat.
        if not self._is_due(stamp_ns - max(self._followed_ns, self._keyframe_ns), self._period, gap):
            return None
        self._stale_side = "left"
        return self._lose(self._end_interval(stamp_ns), left, Matches.none(), frozen("left"))

    def _end_interval(self, stamp_ns: int) -> Interval:
        interval, self._keyframe_ns = Interval(self._track_id, self._keyframe_ns, stamp_ns), stamp_ns
        self.announce(interval)
        return interval

    def _lose(self, interval: Interval, left: Array, matches: Matches, lost: Lost) -> RelativePose:
        self.keyframe = Keyframe(self._stereo.left, left, matches, np.zeros(len(matches), bool))
        self._bridges.lose()
        if self._structure:
            self._structure.clear()
            self._scene.forget_lengths()
        return RelativePose(interval, lost=str(lost), reason=lost.reason)

    def _too_soon(self, stamp_ns: int) -> bool:
        """A stamp that is repeated now and then is passed over. A run of them is a fault."""
        step_ns, self._received_ns = stamp_ns - self._received_ns, stamp_ns
        self._hasty = (
            self._hasty + 1 if self._frame_ns is not None and 0 <= step_ns * _MAX_RATE < NS_PER_S else 0
        )
        if self._hasty >= _MAX_HASTY:
            whose = "images'"
            raise InputError(
                too_fast(whose, NS_PER_S / step_ns, _MAX_RATE) if step_ns else frozen_stamps(whose, stamp_ns)
            )
        return self._hasty > 0

    def _right_image(self, right: Array | Callable[[], Array]) -> Array:
        frame_ns, self._frame_ns = self._frame_ns, None  # If this fails, the next frame starts a track.
        image = right() if callable(right) else right
        check_image(self._calibrated, "right", image)
        self._frame_ns = frame_ns
        return self._shrink(image)

    def _shrink(self, image: Array) -> Array:
        """Always a new array, since the caller may reuse its buffer."""
        return pyramid(image, self._levels)[-1] if self._levels > 1 else image.copy()

    def _start_track(self, stamp_ns: int, left: Array, right: Array) -> None:
        self._restart_measurements()
        self._track_ns = self._keyframe_ns = self._followed_ns = stamp_ns
        self._matcher = self._make_matcher(self._stereo)
        self._stereo_check = StereoCheck(self._stereo, self._T_imu_cam)
        self._lens_check = LensCheck(self._stereo, self._shared.scale[4])
        self._ego_body = EgoBody(self._stereo.left, self._mask)
        self._start_from(left, right)

    def _start_from(self, left: Array, right: Array) -> None:
        self._pair, self._reference = (left, right), Reference(left)
        self._matcher.follow(left)
        self._matcher.match(right)

    def _restart_measurements(self) -> None:
        self._track_id += 1
        if self._structure:
            self._structure.clear()
        self._shared = SharedErrors(self._stereo)
        self._scene = SceneMotion(self._shared)
        self._bridges = Bridges(self._bridge_patches, self._shared)

    def _is_keyframe(self, stamp_ns: int, gap: float, in_view: float) -> bool:
        period = self._period
        early = self._keyframe_ns - self._track_ns < (EARLY_S - EARLY_PERIOD_S / 2) * NS_PER_S
        if self._adaptive and (early or in_view < _MIN_IN_VIEW):
            period = min(period, EARLY_PERIOD_S)
        return self._is_due(stamp_ns - self._keyframe_ns, period, gap)

    @staticmethod
    def _is_due(elapsed_ns: int, period: float, gap: float) -> bool:
        return elapsed_ns / NS_PER_S > period - 0.45 * gap

    def _measure(
        self, interval: Interval, left: Array, right: Array, matches: Matches, step: float
    ) -> RelativePose:
        """`step` is the seconds since the frame before."""
        if not self._structure:
            self._stereo_check.require_fit(interval.end_ns, left, right, len(matches))
        reference, T_reference_start = self._reference, self._reference.T_reference_last
        matches = self._shutter.correct(
            self._ego_body.without(matches, reference.image, left).certain(), step
        )
        if not self._structure:
            self._lens_check.require_fit(matches)
        elif len(matches) >= MIN_INLIERS:
            matches = self._structure.add(matches, interval, self._shared)
        motion = self._scene.solve(matches, interval, T_reference_start)
        self._ego_body.require_scene(matches[motion.inliers])
        self.keyframe = Keyframe(self._stereo.left, left, matches, motion.inliers)
        readout = self._shutter.readout
        jitter = self._jitter.covariance(invert(motion.T_end_start @ T_reference_start), seconds(interval))
        added = jitter + self._shutter.learn(matches, motion, self._shared)
        if self._shutter.readout and not readout:
            self._restart_measurements()  # What came before was skewed.
            return RelativePose(interval, lost=ROLLING, reason=Reason.ROLLING_SHUTTER)
        if self._structure:
            pose = self._structure.pose(interval, int(np.count_nonzero(motion.inliers)), added)
            pose = _with_evidence(pose, pose.shared_information, pose.shared_gradient)
        else:
            pose, information = reference.advance(motion, interval, added), motion.shared_information
            pose = _with_evidence(pose, information, motion.shared_gradient, reference.new_share(information))
            self._bridges.remember(pose, self.keyframe, right, jitter)
        if not (self._structure and self._structure.young):  # Its ranges would take up a wrong guess.
            self._shared.learn(pose.shared_information, pose.shared_gradient)
        return pose


def _with_evidence(
    pose: RelativePose, information: Array, gradient: Array, share: float = 1.0
) -> RelativePose:
    blur = inverse_positive(np.eye(SHARED_ERRORS) + EVIDENCE_VARIANCE * information) * share
    return replace(pose, shared_information=blur @ information, shared_gradient=blur @ gradient)
