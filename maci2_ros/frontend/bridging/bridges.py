"""Relocalization: keeps a few of the last good keyframes, and looks for them once vision was lost."""

from collections import deque
from dataclasses import dataclass, replace
from functools import reduce

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.bridging.place import Place, Sight
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.keyframe import Keyframe
from maci2_ros.frontend.matching.patch_matches import PatchMatcher
from maci2_ros.frontend.pose.chain import joined, remainder
from maci2_ros.frontend.pose.scene_motion import seconds
from maci2_ros.frontend.tracking.view import change_of_view
from maci2_ros.geometry.relative_pose import Interval, RelativePose

_PLACES = 8  # Of each stretch of unbroken poses.
_PLACES_A_LOOK = 4  # Each costs about as much as a keyframe, so they take turns.
_APART = 0.3  # Radians by which the view changes from one place to the next.
_STRETCHES = 2  # So that a few poses between two losses do not hide the earlier one.
_SEARCH_S = 10.0  # Of images with something to see.


@dataclass(frozen=True, eq=False)
class _Visit:
    place: Place
    arrival: RelativePose
    """From the visit before."""

    @property
    def change_of_view(self) -> float:
        return change_of_view(self.arrival.T_start_end, self.place.keyframe.matches.end.coordinates[:, 2])


@dataclass(eq=False)
class _Stretch:
    """Good keyframes with no loss between them, which a loss has ended."""

    visits: list[_Visit]
    stamp_covariance: Array
    searched_s: float = 0.0
    tries: int = 0

    @property
    def end_ns(self) -> int:
        return self.visits[-1].arrival.interval.end_ns


class Bridges:
    """Sees one track's keyframes in order. It costs next to nothing until a pose is lost."""

    def __init__(self, patches: PatchMatcher, shared: SharedErrors) -> None:
        self._patches, self._shared = patches, shared
        self._visits: deque[_Visit] = deque(maxlen=_PLACES)
        self._sought: deque[_Stretch] = deque(maxlen=_STRETCHES)
        self._stamp_covariance: Array

    def remember(self, pose: RelativePose, keyframe: Keyframe, right: Array, stamp_covariance: Array) -> None:
        """Take a valid pose, and the part of its covariance that is due to the stamps."""
        visits, self._stamp_covariance = self._visits, stamp_covariance
        if len(visits) > 1 and visits[-1].change_of_view < _APART:
            pose = joined(visits.pop().arrival, pose)
        visits.append(_Visit(Place(self._patches, keyframe, right), pose))

    def lose(self) -> None:
        if self._visits:
            self._sought.append(_Stretch(list(self._visits), self._stamp_covariance))
            self._visits.clear()

    def find(self, interval: Interval, left: Array, right: Array) -> RelativePose | None:
        """The motion from the last keyframe before a loss to these images, at the interval's end."""
        sight = Sight(self._patches.stereo, left, right)
        for number, stretch in enumerate(self._sought):
            # Over the one lost interval, tracking has had the same images and more, and its verdict stands.
            if stretch.end_ns == interval.start_ns or not len(sight.features.pixels):
                continue
            stretch.searched_s += seconds(interval)
            if bridge := self._from(stretch, sight, interval):
                while len(self._sought) > number:  # It spans the later losses too.
                    self._sought.pop()
                return bridge
        while self._sought and self._sought[0].searched_s > _SEARCH_S:
            self._sought.popleft()
        return None

    def _from(self, stretch: _Stretch, sight: Sight, interval: Interval) -> RelativePose | None:
        for _ in stretch.visits[:_PLACES_A_LOOK]:
            k, stretch.tries = (-1 - stretch.tries) % len(stretch.visits), stretch.tries + 1
            visit = stretch.visits[k]
            if motion := visit.place.motion_to(sight, self._shared):
                span = replace(interval, start_ns=visit.arrival.interval.end_ns)
                bridge, since = motion.pose(span, stretch.stamp_covariance), stretch.visits[k + 1 :]
                return remainder(reduce(joined, (v.arrival for v in since)), bridge) if since else bridge
        return None
