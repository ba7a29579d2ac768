"""Errors of the stereo calibration. Every match shares them, so no number of matches hides them.

Each is a smooth field over the image, and its sigma is in pixels at the image's rim: what a careful
target calibration leaves once the rig has been mounted and has warmed up.
"""

import numpy as np

from maci2_ros.base.numerics import Array, Matrix, Vector, blend, inverse_positive
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.camera import chart_to_ray, ray_to_chart, unproject
from maci2_ros.geometry.lens_evidence import believed
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, SHARED_ERRORS
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

_FOCAL, _ASPECT, _RADIAL, _DECENTRING, _TANGENTIAL = 1.0, 0.2, 1.0, 1.0, 0.3  # Of both lenses.
_VERGENCE, _MISMATCH = 0.3, 0.3  # Between the two: a constant disparity error, and its other terms.
# Part of each error is a fixed angle, from the mount, and part a fixed share of a pixel, from the
# calibration. So a "pixel" here lies between the camera's own and that of this focal length.
_USUAL_FOCAL = 458.0
LENS_ERRORS = 7
"""Those that follow the baseline's are of both lenses, and are all that one camera has."""
_STEP = 1e-5
_MEMORY = 0.95  # Per keyframe.


def _rig_scale(stereo: Stereo) -> Array:
    """What `fill_point_errors` needs: the right camera's position, a pixel's angle, and the rim."""
    camera = stereo.left
    rim = np.nan_to_num(unproject(camera.lens, 0.0, camera.cy)[0], nan=2.0)
    return np.array([*invert(stereo.T_right_left)[:3, 3], 1 / np.sqrt(camera.fx * _USUAL_FOCAL), abs(rim)])


class SharedErrors:
    """The frontend's running estimate of them, from the matches alone.

    It serves to tell a wrong calibration from an outlier or a second motion. The estimator keeps
    its own estimate, which the IMU also informs.
    """

    def __init__(self, stereo: Stereo) -> None:
        self.scale, self._mono = _rig_scale(stereo), stereo.mono
        self.mean: Array = np.zeros(SHARED_ERRORS)
        self.information = np.eye(SHARED_ERRORS)
        self._quadratic = np.zeros((SHARED_ERRORS + 1, SHARED_ERRORS + 1))

    def learn(self, information: Array, gradient: Array) -> None:
        quadratic = self._quadratic = _MEMORY * self._quadratic
        quadratic[:-1, :-1] += information
        quadratic[-1, :-1] = quadratic[:-1, -1] = quadratic[-1, :-1] + gradient
        if self._mono:  # It has no disparity to hold the ranges, so a slight bias of the matches goes far.
            quadratic = believed(quadratic)
        self.information = np.eye(SHARED_ERRORS) + quadratic[:-1, :-1]
        self.mean = -inverse_positive(self.information) @ quadratic[-1, :-1]

    def remove(self, points: Points, errors: Array) -> Points:
        return Points(_remove(self.scale, points.coordinates, errors), points.covariance)


@exported
def _remove(scale: Vector, points: Matrix, amounts: Vector) -> Array:
    corrected, errors = points.copy(), np.empty((3, SHARED_ERRORS))
    for i in range(len(points)):
        fill_point_errors(scale, points[i, 0], points[i, 1], points[i, 2], errors)
        for j in range(3):
            for k in range(SHARED_ERRORS):
                corrected[i, j] -= errors[j, k] * amounts[k]
    return corrected


@kernel
def _seen_from_right(scale: Array, u: float, v: float, r: float) -> tuple[float, float]:
    return ray_to_chart(blend(1.0, chart_to_ray(u, v), -r, (scale[0], scale[1], scale[2])))


@kernel
def _lens_fields(x: float, y: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each lens error's shift along u, and along v, at a place given in rims."""
    square = x * x + y * y
    along, across = _TANGENTIAL / 3, 2 * _TANGENTIAL / 3 * x * y
    return (
        (
            _FOCAL * x,
            _ASPECT * x,
            _RADIAL * square * x,
            _DECENTRING,
            0.0,
            along * (square + 2 * x * x),
            across,
        ),
        (
            _FOCAL * y,
            -_ASPECT * y,
            _RADIAL * square * y,
            0.0,
            _DECENTRING,
            across,
            along * (square + 2 * y * y),
        ),
    )


@kernel
def fill_point_errors(scale: Array, u: float, v: float, r: float, errors: Array) -> None:
    """Set `errors` (3 x SHARED_ERRORS) to what one sigma of each adds to a point's u, v and r."""
    pixel, rim = scale[3], scale[4]
    right_u, right_v = _seen_from_right(scale, u, v, r)
    nearer = _seen_from_right(scale, u, v, r + _STEP)
    gu, gv = (nearer[0] - right_u) / _STEP, (nearer[1] - right_v) / _STEP
    square = gu * gu + gv * gv + 1e-6
    gu, gv = gu / square, gv / square  # From a shift in the right image to one of r.
    by_u, by_v = _seen_from_right(scale, u + _STEP, v, r), _seen_from_right(scale, u, v + _STEP, r)
    follows_u = (gu * (by_u[0] - right_u) + gv * (by_u[1] - right_v)) / _STEP
    follows_v = (gu * (by_v[0] - right_u) + gv * (by_v[1] - right_v)) / _STEP

    errors[0, 0], errors[1, 0], errors[2, 0] = 0.0, 0.0, BASELINE_SIGMA * r
    x, y = right_u / rim, right_v / rim
    left, right = _lens_fields(u / rim, v / rim), _lens_fields(x, y)
    for k in range(7):
        du, dv = pixel * left[0][k], pixel * left[1][k]
        errors[0, 1 + k], errors[1, 1 + k] = du, dv
        errors[2, 1 + k] = pixel * (gu * right[0][k] + gv * right[1][k]) - follows_u * du - follows_v * dv
    if not scale[:3].any():  # One camera has no disparity to be wrong.
        errors[:, 8:] = errors[2] = 0.0
        return
    shapes = _VERGENCE / _MISMATCH, x, y, x * x, x * y, y * y, x * (x * x + y * y)
    for k in range(7):
        errors[0, 8 + k] = errors[1, 8 + k] = 0.0
        errors[2, 8 + k] = _MISMATCH * pixel * shapes[k] / np.sqrt(square)


@exported
def lens_errors(scale: Vector, points: Matrix) -> Array:
    """(N, 2, LENS_ERRORS): what one sigma of each adds to the points' u and v."""
    fields, pixel, rim = np.empty((len(points), 2, LENS_ERRORS)), scale[3], scale[4]
    for i in range(len(points)):
        along_u, along_v = _lens_fields(points[i, 0] / rim, points[i, 1] / rim)
        for k in range(LENS_ERRORS):
            fields[i, 0, k], fields[i, 1, k] = pixel * along_u[k], pixel * along_v[k]
    return fields
