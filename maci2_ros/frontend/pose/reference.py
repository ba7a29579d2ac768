"""The keyframe that later ones are measured against.

While it is held, each interval's pose is the difference of two measurements. Their errors then cancel in
the sum, and a rig that stands or hovers does not drift.
"""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.pose.chain import remainder
from maci2_ros.frontend.pose.two_frame import Motion
from maci2_ros.geometry.relative_pose import Interval, RelativePose

_NEW_SHARE = 0.5  # Of a measurement's variance. The rest is the reference's, which a difference lacks.


class Reference:
    def __init__(self, image: Array) -> None:
        self.image = image
        self._reached: RelativePose | None = None
        """The motion from here to the last keyframe, unless this is that one."""
        self._evidence = 0.0

    @property
    def T_reference_last(self) -> Array:
        return self._reached.T_start_end if self._reached else np.eye(4)

    def advance(self, motion: Motion, interval: Interval, added_covariance: Array) -> RelativePose:
        """Take the motion from here to the interval's end, and return that over the interval."""
        part, whole = self._reached, motion.pose(interval, added_covariance)
        self._reached = whole
        if not part:
            return whole
        pose = remainder(part, whole)
        return replace(pose, match_covariance=_NEW_SHARE * pose.match_covariance)

    def new_share(self, information: Array) -> float:
        """Of what matches say of the shared errors. All have the reference's errors, so it counts once."""
        before, self._evidence = self._evidence, max(self._evidence, information.trace())
        return 1 - before / self._evidence if before else 1.0
