"""Stereo search. Only the strip along each keypoint's epipolar curve is rectified.

That costs less than rectifying whole images, and keeps a fisheye's full field of view.
"""

from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import (
    Array,
    Grey,
    Matrix,
    Vector,
    Vector3,
    blend,
    cross,
    dot,
    rotate,
    single,
    translation,
    unit,
)
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.frontend.stereo.points import predict
from maci2_ros.frontend.tracking.patches import centre, inside, sample_points
from maci2_ros.geometry.camera import pixel_to_ray, project
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

MIN_RANGE = 0.3
"""Metres. Nothing nearer is matched."""
MAX_AMBIGUITY = 0.6
"""A match with more is not used."""
_ROWS, _COLUMNS = 7, 9
_BEYOND_INFINITY = 2  # Steps searched at negative disparity, so that far points are true peaks.
_MAX_STEPS, _STRIDE = 128, 4
_MIN_CORRELATION = 0.7
_ROUND_TRIP, _PARALLAX = 3.0, 0.1  # Pixels; and the share by which the two cameras' ranges may differ.


@dataclass(frozen=True, eq=False)
class StereoSearch:
    """The best place for each of N keypoints along its epipolar curve."""

    inverse_range: Array
    """(N,), in 1/m; NaN where nothing matched."""
    ambiguity: Array
    """(N,): the best peak's mismatch over that of the next one. Near 1 on a repeated pattern."""
    runner_up: Array
    """(N,): the inverse range of that next peak, or NaN."""


def search(stereo: Stereo, left: Array, right: Array, pixels: Array) -> StereoSearch:
    """Search half-size images for the full-size `pixels`."""
    lenses, T, T_back = (
        (stereo.left.lens, stereo.right.lens),
        stereo.T_right_left,
        invert(stereo.T_right_left),
    )
    (inverse_range, runner_up, limit), ambiguity = _search(
        *lenses, T, translation(T_back), left, right, pixels
    )
    cut = _cut_short(inverse_range, limit)
    if len(cut):
        own = inverse_range[cut]
        seen = predict(stereo.left, stereo.right, T, pixels[cut], own).pixels
        ranges, back_ambiguity = _search(*lenses[::-1], T_back, translation(T), right, left, seen)
        tolerance = _ROUND_TRIP / (stereo.left.fx * stereo.baseline) + _PARALLAX * np.abs(own)
        returns = np.abs(ranges[0] - own) < tolerance
        ambiguity[cut] = np.where(returns & (back_ambiguity < MAX_AMBIGUITY), ambiguity[cut], 1.0)
    return StereoSearch(inverse_range, ambiguity, runner_up)


def _cut_short(inverse_range: Array, limit: Array) -> Array:
    """The matches whose search met the border before it reached the scene's nearer part.

    The true match may be out of view, and a look-alike then has no rival. Seen from the right it has one.
    """
    matched = np.flatnonzero(~np.isnan(inverse_range))
    if not len(matched):
        return matched
    return matched[limit[matched] < np.sort(inverse_range[matched])[len(matched) * 3 // 4]]


@kernel
def _rectify_strip(
    image: Array,
    lens: Array,
    ray: Vector3,
    along: Vector3,
    step: float,
    first: int,
    strip: Array,
    places: Array,
    scratch: Array,
) -> int:
    """Sample columns `step` radians apart, turning from `ray` towards `along`.

    Returns how many columns lie in the image. `places` and `scratch` are working space.
    """
    across, seen = cross(ray, along), strip.shape[1]
    cosine, sine = np.cos(first * step), np.sin(first * step)
    turn_cosine, turn_sine = np.cos(_STRIDE * step), np.sin(_STRIDE * step)
    for column in range(0, strip.shape[1] + _STRIDE - 1, _STRIDE):
        direction = blend(cosine, ray, sine, along)
        (x, y), below = project(lens, direction), project(lens, blend(1.0, direction, step, across))
        if not inside(image, x / 2, y / 2, -float(_COLUMNS)):
            seen = max(column - _STRIDE + 1, 0)
            break
        for k, value in enumerate((x / 2, y / 2, (below[0] - x) / 2, (below[1] - y) / 2)):
            places[k, column] = value
            if column:  # The curve is smooth, so the columns in between lie on its chord.
                slope = (value - places[k, column - _STRIDE]) / _STRIDE
                for back in range(1, _STRIDE):
                    places[k, column - back] = value - back * slope
        cosine, sine = cosine * turn_cosine - sine * turn_sine, sine * turn_cosine + cosine * turn_sine
    for row in range(_ROWS):
        offset = single(row - _ROWS // 2)
        for axis in range(2):
            last, centres, downs, out = (
                single(image.shape[1 - axis] - 1.01),
                places[axis],
                places[2 + axis],
                places[4 + axis],
            )
            for column in range(seen):
                place = centres[column] + offset * downs[column]
                out[column] = min(place, last) if place > 0 else single(0)
        sample_points(image, places[4], places[5], strip[row, :seen], scratch)
    return int(seen)


@kernel
def _correlate(template: Array, strip: Array, count: int, scores: Array, work: Array) -> None:
    """The normalized correlation of the template at the strip's first `count` places."""
    energy = np.float32(centre(template.reshape(-1)))
    scores[:] = 0.0
    work[:] = 0.0
    for row in range(_ROWS):
        for k in range(count + _COLUMNS - 1):
            work[0, k] += strip[row, k]
            work[1, k] += strip[row, k] * strip[row, k]
        for k in range(np.uint64(count)):
            total = np.float32(0)
            for column in range(_COLUMNS):
                total += template[row, column] * strip[row, k + np.uint64(column)]
            scores[k] += total
    for k in range(np.uint64(count)):
        total = squares = np.float32(0)
        for column in range(_COLUMNS):
            total += work[0, k + np.uint64(column)]
            squares += work[1, k + np.uint64(column)]
        spread = squares - total * total / np.float32(_ROWS * _COLUMNS)
        scores[k] /= np.sqrt(energy * max(spread, np.float32(2)))


@kernel
def _two_best_peaks(scores: Array, count: int) -> tuple[float, float, float, float]:
    """The best peak's interpolated place and height, and those of the second."""
    place, best, other, second = np.nan, 0.0, np.nan, 0.0
    for k in range(1, count - 1):
        if scores[k] > 0.5 and scores[k] > scores[k - 1] and scores[k] >= scores[k + 1]:
            slope = 0.5 * (scores[k + 1] - scores[k - 1])
            shift = slope / (2 * scores[k] - scores[k - 1] - scores[k + 1])
            height = min(scores[k] + 0.5 * slope * shift, 1.0)
            if height > best:
                place, best, other, second = k + shift, height, place, best
            elif height > second:
                other, second = k + shift, height
    return place, best, other, second


@exported
def _search(
    left_lens: Vector,
    right_lens: Vector,
    T_right_left: Matrix,
    right_in_left: Vector3,
    left: Grey,
    right: Grey,
    pixels: Matrix,
) -> tuple[Array, Array]:
    """(3, N) inverse ranges: the best peak's, the second's, and the last in full view. Then the ambiguity."""
    inverse_range, ambiguity = np.full((3, len(pixels)), np.nan), np.ones(len(pixels))
    template = np.empty((_ROWS, _COLUMNS), np.float32)
    strip = np.empty((_ROWS, _MAX_STEPS + _COLUMNS), np.float32)
    scores, work = np.empty(_MAX_STEPS, np.float32), np.empty((2, strip.shape[1]), np.float32)
    places, scratch = np.empty((6, strip.shape[1] + _STRIDE), np.float32), np.empty(strip.shape[1], np.int32)
    for i in range(len(pixels)):
        ray = pixel_to_ray(left_lens, pixels[i, 0], pixels[i, 1])
        # Seen from the right, a point at inverse range r lies along ray - r * right_in_left.
        ahead = dot(right_in_left, ray)
        sideways = blend(ahead, ray, -1.0, right_in_left)
        lever, along = np.sqrt(dot(sideways, sideways)), unit(sideways)
        beside = project(left_lens, blend(1.0, ray, 1e-4, along))
        step = 2e-4 / np.hypot(beside[0] - pixels[i, 0], beside[1] - pixels[i, 1])
        if not step > 0.0:
            continue
        half = _COLUMNS // 2
        if _rectify_strip(left, left_lens, ray, along, step, -half, template, places, scratch) < _COLUMNS:
            continue
        steps = int(np.arctan2(lever, MIN_RANGE - ahead) / step) + _BEYOND_INFINITY + 2
        part = strip.reshape(-1)[: _ROWS * (min(steps, _MAX_STEPS) + _COLUMNS - 1)].reshape(_ROWS, -1)
        ray, along = rotate(T_right_left, ray), rotate(T_right_left, along)
        columns = _rectify_strip(
            right, right_lens, ray, along, step, -half - _BEYOND_INFINITY, part, places, scratch
        )
        if columns < _COLUMNS + 2:
            continue
        _correlate(template, part, columns - _COLUMNS + 1, scores, work)
        place, best, other, second = _two_best_peaks(scores, columns - _COLUMNS + 1)
        if best > _MIN_CORRELATION:
            for k, peak in enumerate((place, other, columns - 2.0 * _COLUMNS)):
                tangent = np.tan((peak - _BEYOND_INFINITY) * step)
                inverse_range[k, i] = tangent / (lever + tangent * ahead)
            ambiguity[i] = (1.01 - best) / (1.01 - second)
    return inverse_range, ambiguity
