"""What the frontend keeps of a keyframe."""

from dataclasses import dataclass

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.matching.matcher import Matches
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Keyframe:
    """What a keyframe's pose was made from, at the size at which the frontend works."""

    camera: Camera
    image: Array
    matches: Matches
    inliers: Array
    """(N,): which matches moved with the scene."""

    @property
    def landmarks(self) -> Points:
        return self.matches.end[self.inliers & (self.matches.end.coordinates[:, 2] > 0)]
