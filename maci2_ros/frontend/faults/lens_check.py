"""Checks the lenses' distortion, which a stereo pair hardly shows: its two views are bent alike.

Motion does show it. A wrong distortion makes a rigid scene seem to stretch as it crosses the image, and
what fits of it gives a rotation and a travel of the wrong size, which pass for the IMU's fault.
"""

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.pose.scene_motion import MIN_INLIERS
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.camera import chart_places, chart_rays, inverse_ranges_along
from maci2_ros.geometry.rig import Stereo

# The rival lenses, by how much further from the axis they put the rim. The nearer one wins from 3 % on,
# which is where states begin to be wrong; the shared errors cover less.
_BENDS = 0.06, 0.18
_DECISIVE = 3.0  # In chi² a point, summed over keyframes. A correct lens gains about as much at each.
_LEAST_FLOW = 1.0  # Pixels.
_LEAST_GAIN = 0.5  # In chi² a point. With less, the motion does not tell the lenses apart.
_MORE_FLOW = 2**0.5  # After such a motion, wait for this much more flow, which doubles the gain.

WRONG_LENS = (
    "the lens calibration does not fit: the images have {} distortion than it says. Give the "
    "distortion coefficients and the model of these images, or calibrate the cameras again"
)


class LensCheck:
    """Weighs the given lenses against ones that bend more, and less, until they have clearly won.

    `rim` is the chart coordinate of the image's side.
    """

    def __init__(self, stereo: Stereo, rim: float) -> None:
        self._stereo, self._rim = stereo, rim
        self._evidence = {1: 0.0, -1: 0.0}
        self._least_flow = _LEAST_FLOW

    def require_fit(self, matches: Matches) -> None:
        open_question = max(self._evidence.values()) > -2 * _DECISIVE and len(matches) >= MIN_INLIERS
        if open_question and (flow := self._flow(matches)) > self._least_flow and not self._weigh(matches):
            self._least_flow = _MORE_FLOW * flow
        for sign, word in ((1, "more barrel"), (-1, "less barrel")):
            if self._evidence[sign] > _DECISIVE:
                raise Lost(Reason.LENS_MISFIT, WRONG_LENS.format(word))

    def _flow(self, matches: Matches) -> float:
        flows = np.linalg.norm((matches.end.coordinates - matches.start.coordinates)[:, :2], axis=1)
        return self._stereo.left.fx * middle(flows)

    def _weigh(self, matches: Matches) -> bool:
        """Returns whether the motion told anything."""
        ends, told = (matches.start, matches.end), False
        T_given, given = two_frame.refit(two_frame.dominant_motion(*ends, np.ones(len(matches))), *ends)
        for sign, evidence in self._evidence.items():
            T, costs = T_given, []
            for bend in _BENDS:
                T, cost = two_frame.refit(T, *(self._bent(points, sign * bend) for points in ends))
                costs.append(cost)
                if cost > given:
                    break
            if abs(gain := (given - min(costs)) / len(matches)) > _LEAST_GAIN:
                self._evidence[sign] = float(np.clip(evidence + gain, -2 * _DECISIVE, 2 * _DECISIVE))
                told |= gain > 0 or evidence > -2 * _DECISIVE
        return told

    def _bent(self, points: Points, bend: float) -> Points:
        """As the same pixels give them, if both lenses have this much more distortion."""

        def stretch(chart: Array) -> Array:
            return bend * np.square(chart / self._rim).sum(axis=1, keepdims=True)

        R, t = self._stereo.T_right_left[:3, :3], self._stereo.T_right_left[:3, 3]
        left, inverse_range = points.coordinates[:, :2], points.coordinates[:, 2:]
        right = chart_places(chart_rays(left) @ R.T + inverse_range * t)
        bent, seen = left * (1 + stretch(left)), chart_rays(right * (1 + stretch(right)))
        inverse_range = inverse_ranges_along(chart_rays(bent) @ R.T, t, seen)
        # The errors stretch too: by once the share across the radius, and by three times along it.
        covariance = points.covariance * np.square(1 + 2 * stretch(left))[:, :, None]
        return Points(np.column_stack([bent, inverse_range]), covariance)
