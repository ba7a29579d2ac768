"""A keyframe that had a pose, and the motion from it to a view that was not tracked from it."""

from functools import cached_property

import cv2
import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.bridging.recognition import Features, rough_motion
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.keyframe import Keyframe
from maci2_ros.frontend.matching.patch_matches import SURE_AMBIGUITY, PatchMatcher
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.pose.scene_motion import MIN_AGREEMENT, MIN_INLIERS
from maci2_ros.frontend.pose.two_frame import Motion
from maci2_ros.frontend.repetition import resolve
from maci2_ros.frontend.repetition.aliases import View
from maci2_ros.frontend.stereo import epipolar
from maci2_ros.frontend.stereo.points import Points, predict
from maci2_ros.frontend.tracking.alignment import HALF, Prediction
from maci2_ros.frontend.tracking.flow import LEVELS
from maci2_ros.frontend.tracking.patches import pyramid
from maci2_ros.frontend.tracking.view import in_view
from maci2_ros.geometry.rig import Stereo

_SURROUNDINGS = 20  # Pixels around a landmark that are taken for the scene too.
_FARTHEST = 0.1  # Pixels of disparity. The rough solver has no points at infinity.


class Sight:
    """A stereo pair. Nothing is worked out until it is asked for."""

    def __init__(self, stereo: Stereo, left: Array, right: Array) -> None:
        self._stereo, self._left, self._right = stereo, left, right

    @cached_property
    def left(self) -> View:
        return View.of(self._stereo.left, pyramid(self._left, LEVELS))

    @cached_property
    def right(self) -> View:
        return View.of(self._stereo.right, pyramid(self._right, 2))

    @cached_property
    def features(self) -> Features:
        return Features.of(self._left)


class Place:
    """Only what moved with the scene is matched, so neither the robot's body nor a passer-by is."""

    def __init__(self, patches: PatchMatcher, keyframe: Keyframe, right: Array) -> None:
        self._patches, self._stereo, self.keyframe = patches, patches.stereo, keyframe
        self._sight = Sight(patches.stereo, keyframe.image, right)

    def motion_to(self, sight: Sight, shared: SharedErrors) -> Motion | None:
        """None unless the sight is of this place, and of no other tile of it."""
        if not (motion := self._recognized(sight, shared)):
            return None
        T_end_start, views = motion.T_end_start, (self._sight.left, sight.left)
        tiles = resolve.in_time(self._stereo, *views, self._pixels, self._inverse_range, T_end_start, None)
        if tiles and (tiles.value is None or not np.array_equal(tiles.value, T_end_start)):
            return None
        # That search has the reach of one interval. Descriptors find the repeats that lie farther off.
        rival = self._recognized(sight, shared, besides=T_end_start)
        if not rival:
            return motion
        alike = np.abs(self._seen(rival) - self._seen(motion)).max(axis=1) < HALF
        return motion if np.count_nonzero(alike) >= np.count_nonzero(rival.inliers) / 2 else None

    def _recognized(self, sight: Sight, shared: SharedErrors, besides: Array | None = None) -> Motion | None:
        """A motion under which the landmarks that it puts in view are found there."""
        rough = rough_motion(self._stereo.left, *self._features, sight.features, besides)
        # The first round finds the patches near the descriptors' matches, and its motion the rest.
        first = None if rough is None else self._refined(rough, sight, shared)
        if not (motion := first and self._refined(first.T_end_start, sight, shared)):
            return None
        findable = in_view(self._stereo.left, self._seen(motion))
        return motion if np.count_nonzero(motion.inliers) >= MIN_AGREEMENT * findable else None

    def _predicted(self, T_end_start: Array) -> Prediction:
        return predict(self._stereo.left, self._stereo.left, T_end_start, self._pixels, self._inverse_range)

    def _seen(self, motion: Motion) -> Array:
        return self._predicted(motion.T_end_start).pixels

    @property
    def _inverse_range(self) -> Array:
        return self._anchors.coordinates[:, 2]

    @cached_property
    def _anchors(self) -> Points:
        points = self.keyframe.matches.end
        return points[self.keyframe.inliers & points.has_depth].anchored()

    @cached_property
    def _pixels(self) -> Array:
        return self._anchors.pixels(self._stereo.left)

    @cached_property
    def _features(self) -> tuple[Features, Array]:
        """Those with a range, and their (N, 3) positions."""
        stereo, sight, scene = self._stereo, self._sight, np.zeros_like(self.keyframe.image)
        for x, y in np.nan_to_num(self._pixels).astype(int).tolist():
            cv2.circle(scene, (x, y), _SURROUNDINGS, (255,), cv2.FILLED)
        features = Features.of(self.keyframe.image, scene)
        found = epipolar.search(stereo, sight.left.pyramid[1], sight.right.pyramid[1], features.pixels)
        sure = found.ambiguity < epipolar.MAX_AMBIGUITY
        inverse_range = np.maximum(found.inverse_range[sure], _FARTHEST / (stereo.left.fx * stereo.baseline))
        pixels = features.pixels[sure]
        return Features(pixels, features.descriptors[sure]), stereo.left.rays(pixels) / inverse_range[:, None]

    def _refined(self, T_end_start: Array, sight: Sight, shared: SharedErrors) -> Motion | None:
        anchors, left, predicted = self._anchors, sight.left.smoothed, self._predicted(T_end_start)
        ambiguity = np.full(len(anchors), SURE_AMBIGUITY / 2)
        matched, pixels, covariance = self._patches.in_time(
            self._sight.left.smoothed, left, self._pixels, predicted, ambiguity
        )
        if len(matched) < MIN_INLIERS:
            return None
        start = anchors[matched]
        guess = start.inverse_range_from(T_end_start)
        end = self._patches.in_stereo(
            left, sight.right.smoothed, pixels, covariance, guess, ambiguity[matched]
        )
        motion = two_frame.solve(start, end, two_frame.refit(T_end_start, start, end)[0], shared)
        return motion if np.count_nonzero(motion.inliers & end.has_depth) >= MIN_INLIERS else None
