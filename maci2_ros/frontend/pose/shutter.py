"""Finds out from the matches whether the shutter rolls, and moves each point to the middle row's time."""

from dataclasses import replace

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector
from maci2_ros.compiled.kernels import exported
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.matching.matcher import Matches
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.pose.two_frame import FAR_OFF_CHI2, Motion
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.camera import Camera, unproject
from maci2_ros.geometry.rotations import invert, log

_STEP_S = 0.01
_LEAST_S, _MOST_S = 0.005, 0.1  # A shorter readout is taken for a global shutter.
_SIGNIFICANT, _RULED_OUT = 5.0, 3.0  # Sigmas.
_SETTLED_SIGMA_S = 0.0007
_MOST_PER_INTERVAL = 1 / 0.002**2  # One interval's errors are mostly common to its points.
_LEAST_SKEW = 10.0  # Pixels per second of readout: in slower motion it cannot be seen.
_FLOW_ERROR = 0.5  # Of the correction to a pose. The flow is only that between whole frames.

ROLLING = (
    "the cameras have a rolling shutter, which is corrected from now on: the higher the driver's frame "
    "rate, the better that works"
)


class Shutter:
    """`readout` is the seconds from the top row to the bottom one: zero until the images show otherwise."""

    def __init__(self, camera: Camera) -> None:
        self._camera, self.readout = camera, 0.0
        self._information = self._weighted = 0.0
        self._skews: list[Array] | None = None
        self._ids = np.empty(0, int)
        """Of the matches that the skews are for."""

    @property
    def _settled(self) -> bool:
        if self._information > _SETTLED_SIGMA_S**-2:
            return True
        # A readout that is surely too short to correct need not be known any better.
        longest = abs(self._weighted) + _RULED_OUT * np.sqrt(self._information)
        return bool(not self.readout and longest < _LEAST_S * self._information)

    def correct(self, matches: Matches, frame_s: float) -> Matches:
        """`frame_s` is the time that the matches' flows span."""
        self._skews, self._ids = None, matches.ids
        if matches.flows is None or not len(matches) or (self._settled and not self.readout):
            return matches
        sides = zip((matches.start, matches.end), matches.flows.swapaxes(0, 1) / frame_s, strict=True)
        self._skews = [
            _skew(self._camera.lens, self._camera.height, p.pixels(self._camera), f) for p, f in sides
        ]
        start, end = self._shifted(matches.start, matches.end, self.readout)
        return replace(matches, start=start, end=end)

    def learn(self, corrected: Matches, motion: Motion, shared: SharedErrors) -> Array:
        """Take the motion of any of what `correct` gave. Returns the 6x6 covariance that correcting adds."""
        added = np.zeros((6, 6))
        if self._skews is None:
            return added
        self._skews = [skew[np.searchsorted(self._ids, corrected.ids)] for skew in self._skews]
        start, end = (shared.remove(points, shared.mean) for points in (corrected.start, corrected.end))
        scene = motion.chi2 < FAR_OFF_CHI2  # What moves by itself is no evidence.

        def refit(change: float) -> tuple[Array, float]:
            return two_frame.refit(
                motion.T_end_start, *(points[scene] for points in self._shifted(start, end, change))
            )

        if self.readout:
            change = refit(-self.readout)[0] @ invert(refit(0.0)[0])
            error = _FLOW_ERROR * np.concatenate([change[:3, 3], log(change[:3, :3])])
            added = np.outer(error, error) + np.diag(np.square(error).reshape(2, 3).mean(axis=1).repeat(3))
        seen = self._camera.fx * np.abs(self._skews[1] - self._skews[0]).mean() > _LEAST_SKEW
        if seen and not self._settled:
            self._weigh(*(refit(change)[1] for change in (-_STEP_S, 0.0, _STEP_S)))
        return added

    def _weigh(self, shorter: float, present: float, longer: float) -> None:
        """Add the parabola through the costs of three readouts."""
        curvature = (shorter + longer - 2 * present) / (2 * _STEP_S**2)
        slope = (longer - shorter) / (2 * _STEP_S)
        # Far from its minimum a robust cost is flat or concave, and only its slope says anything.
        curvature = max(curvature, abs(slope) / (4 * _STEP_S), 1e-9)
        information = 1 / (10 / curvature + 1 / _MOST_PER_INTERVAL)
        self._information += information
        self._weighted += information * (self.readout - slope / (2 * curvature))
        estimate = self._weighted / self._information
        if self.readout or abs(estimate) > max(_LEAST_S, _SIGNIFICANT / np.sqrt(self._information)):
            if not self.readout:  # That evidence came from afar, and falls short.
                self._information, self._weighted = self._information / 10, self._weighted / 10
            self.readout = float(np.clip(estimate, -_MOST_S, _MOST_S))

    def _shifted(self, start: Points, end: Points, readout: float) -> list[Points]:
        assert self._skews is not None
        return [
            Points(points.coordinates - readout * skew, points.covariance)
            for points, skew in zip((start, end), self._skews, strict=True)
        ]


@exported
def _skew(lens: Vector, height: int, pixels: Matrix, rates: Matrix) -> Array:
    """(N, 3): what a second of readout adds to each point, whose pixel moves at `rates`."""
    skew = np.zeros((len(pixels), 3))
    for i in range(len(pixels)):
        _, _, ux, uy, vx, vy = unproject(lens, pixels[i, 0], pixels[i, 1])
        delay = pixels[i, 1] / height - 0.5
        skew[i, 0] = delay * (ux * rates[i, 0] + uy * rates[i, 1])
        skew[i, 1] = delay * (vx * rates[i, 0] + vy * rates[i, 1])
    return skew
