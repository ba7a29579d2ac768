"""A matcher for networks that give dense flow with variances, as MAC-VO's does."""

from collections.abc import Callable

import cv2
import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.frontend.matching.matcher import Matches
from maci2_ros.frontend.stereo.points import Points, triangulate
from maci2_ros.frontend.tracking.patches import resample
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

DenseFlow = Callable[[Array, Array], tuple[Array, Array]]
"""From two grey images: the first's flow to the second, and its variance in px², both (H, W, 2)."""

_CELLS = 300
_MAX_HALF_VIEW = 1.3  # As a tangent. A pinhole image cannot hold much more.
_MIN_VARIANCE = 0.05**2


class Rectifier:
    """Two pinhole views with rows aligned, of the size of the left camera."""

    def __init__(self, stereo: Stereo) -> None:
        left, self._stereo = stereo.left, stereo
        x = invert(stereo.T_right_left)[:3, 3] / stereo.baseline
        y = np.cross((0.0, 0.0, 1.0), x)
        y /= np.linalg.norm(y)
        R_left_view = np.column_stack([x, y, np.cross(x, y)])
        self.R_camera_view = {"left": R_left_view, "right": stereo.T_right_left[:3, :3] @ R_left_view}
        focal = max(left.fx, left.width / 2 / _MAX_HALF_VIEW)
        self.view = Camera(left.width, left.height, focal, focal, (left.width - 1) / 2, (left.height - 1) / 2)
        grid, shape = self.view.pixel_grid(), (left.height, left.width, 2)
        self._maps = {
            side: np.nan_to_num(self.to_camera(side, grid), nan=-1.0).reshape(shape).astype(np.float32)
            for side in ("left", "right")
        }

    def rectify(self, side: str, image: Array) -> Array:
        return resample(image, self._maps[side])

    def to_camera(self, side: str, pixels: Array) -> Array:
        rays = np.column_stack([(pixels - (self.view.cx, self.view.cy)) / self.view.fx, np.ones(len(pixels))])
        return getattr(self._stereo, side).project(rays @ self.R_camera_view[side].T)

    def measurement(self, side: str, pixels: Array, variances: Array) -> tuple[Array, Array]:
        """Rectified pixels with (N, 2) variances, as the camera's pixels with covariances."""
        found = self.to_camera(side, pixels)
        jacobian = np.stack([self.to_camera(side, pixels + step) - found for step in np.eye(2)], axis=2)
        return found, (jacobian * variances[:, None, :]) @ jacobian.transpose(0, 2, 1)


class DenseMatcher:
    """Implements `Matcher`. The network sees keyframes only."""

    def __init__(self, stereo: Stereo, network: DenseFlow) -> None:
        self._stereo, self._network, self._rectifier = stereo, network, Rectifier(stereo)
        self._keyframe: tuple[Array, Array] | None = None
        self._next_id = 0

    def follow(self, left: Array) -> float:
        self._left = left
        return 1.0

    def match(self, right: Array, expected_travel: Array | None = None, may_hold: bool = False) -> Matches:
        left = self._rectifier.rectify("left", self._left)
        flow, variance = self._network(left, self._rectifier.rectify("right", right))
        disparity = -flow[..., 0].astype(np.float32)
        # On a depth edge, a slightly wrong pixel has a very wrong depth.
        ramp = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) / 4
        depth = np.dstack([disparity, variance[..., 0] + ramp**2 + _MIN_VARIANCE]).astype(np.float32)
        previous, self._keyframe = self._keyframe, (left, depth)
        if previous is None:
            return Matches.none()

        flow, variance = self._network(previous[0], left)
        rows, columns = _most_certain(previous[1][..., 1] * (variance.sum(axis=2) + _MIN_VARIANCE))
        pixels = np.column_stack([columns, rows]).astype(float)
        moved = pixels + flow[rows, columns]
        start = self._points(pixels, np.zeros_like(pixels), previous[1])
        end = self._points(moved, variance[rows, columns] + _MIN_VARIANCE, depth)
        usable = start.has_depth & end.has_depth
        self._next_id += len(pixels)
        return Matches(self._next_id + np.flatnonzero(usable), start[usable], end[usable])

    def _points(self, pixels: Array, variances: Array, depth: Array) -> Points:
        lookup = pixels[None].astype(np.float32)
        disparity, variance = resample(depth, lookup, outside=np.nan)[0].T
        left = self._rectifier.measurement("left", pixels, variances)
        spread = np.column_stack([variance, np.full(len(pixels), _MIN_VARIANCE)])
        right = self._rectifier.measurement("right", pixels - np.outer(disparity, (1, 0)), spread)
        for camera, (found, _) in ((self._stereo.left, left), (self._stereo.right, right)):
            right[0][~((found >= 0) & (found < (camera.width, camera.height))).all(axis=1)] = np.nan
        return triangulate(self._stereo, *left, *right)


def _most_certain(uncertainty: Array) -> tuple[Array, Array]:
    """The row and column of each cell's least uncertain pixel."""
    cell = round(np.sqrt(uncertainty.size / _CELLS))
    down, across = (size // cell for size in uncertainty.shape)
    cells = (
        uncertainty[: down * cell, : across * cell].reshape(down, cell, across, cell).transpose(0, 2, 1, 3)
    )
    rows, columns = np.divmod(np.nan_to_num(cells, nan=np.inf).reshape(down, across, -1).argmin(axis=2), cell)
    return (rows + cell * np.arange(down)[:, None]).ravel(), (columns + cell * np.arange(across)).ravel()
