"""Finds the right tile, from one keyframe to the next and from the left image to the right one."""

from dataclasses import dataclass

import numpy as np

from maci2_ros.base.numerics import Array, middle
from maci2_ros.frontend.repetition.aliases import Patch, Search, View, aliases
from maci2_ros.frontend.repetition.evidence import Voters, back, choose, stands_out
from maci2_ros.frontend.repetition.plane import MIN_POINTS, dominant_plane
from maci2_ros.frontend.stereo.epipolar import MIN_RANGE, StereoSearch
from maci2_ros.frontend.tracking.flow import LEVELS
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import invert

_LEAST_SHARE = 0.4  # Of the points. With fewer on the plane, the rest outvote it.
_LEAST_AMBIGUOUS = 0.1  # Of the points. Fewer with a wrong range are outliers.
_PATCH, _REACH = 0.16, 0.4  # Of the image's width: half the part that is sought, and how far.
_COARSE_WIDTH = 80  # Cells across the image.
_FINE = Search(1, (8, 8), (10, 10))  # For the periods that the coarse search blurs away.
_FINEST_PERIOD = 12.0  # Pixels. The tracker's pyramid blurs a finer pattern away.
_MOST_ALIASES = 200
_CLEARLY_NEARER = 3.0  # Times. A change of velocity is the less likely, the larger it is.
_BEYOND_INFINITY = 6.0  # Tolerances, to cover the epipolar search.
_OFF_THE_CURVE = 1  # Cells.


@dataclass(frozen=True, eq=False)
class Resolution:
    on_pattern: Array
    """(N,): the points on a repeating plane."""
    value: Array | None
    """The answer; None if nothing tells the tiles apart."""


def keeps_velocity(
    camera: Camera, inverse_range: Array, T_end_start: Array, expected_travel: Array | None
) -> bool:
    """Whether a motion is too near to the expected one to be an alias, whatever the pattern."""
    if expected_travel is None:
        return False
    change = np.linalg.norm(invert(T_end_start)[:3, 3] - expected_travel)
    return bool(camera.fx * middle(inverse_range) * change < _FINEST_PERIOD / 2)


def in_time(
    stereo: Stereo,
    start: View,
    end: View,
    pixels: Array,
    inverse_range: Array,
    T_end_start: Array,
    expected_travel: Array | None,
) -> Resolution | None:
    """The right `T_end_start`, given one that may be an alias of it; None if nothing repeats."""
    camera, rays = stereo.left, stereo.left.rays(pixels)
    plane = dominant_plane(stereo, rays, inverse_range, _LEAST_SHARE * len(pixels))
    if plane is None:
        return None
    held = plane.holds(rays, inverse_range)
    patch = Patch.amid(camera, plane, rays[held], stereo.T_right_left[:3, 3])
    coarse = _search(camera.width, int(np.clip(round(np.log2(camera.width / _COARSE_WIDTH)), 1, LEVELS - 1)))
    voters = Voters(start, end, pixels, inverse_range)
    for search in (coarse, _FINE):
        rivals = aliases(start, end, T_end_start, patch, search)
        if len(rivals) and (confirmed := stands_out(voters, T_end_start, rivals)) is not None:
            break
    else:
        return None
    if confirmed:
        return Resolution(held, T_end_start)
    if len(thorough := aliases(start, end, T_end_start, patch, _search(camera.width, 1))):
        rivals = thorough
    motions = np.concatenate([T_end_start[None], rivals[:_MOST_ALIASES]])
    chosen = choose(voters, motions, _continuing(motions, expected_travel))
    if chosen is not None:
        return Resolution(held, motions[chosen])
    # A pattern that moves by itself may split the vote. The rest of the view then decides alone.
    rest = Voters(start, end, pixels[~held], inverse_range[~held])
    return None if back(rest, T_end_start, rivals) else Resolution(held, None)


def in_stereo(
    stereo: Stereo, left: View, right: View, pixels: Array, found: StereoSearch, known: Array
) -> Resolution | None:
    """The right inverse ranges, given each pixel's best; None if nothing repeats.

    An alias is the same plane under another baseline. The `known` ranges come from earlier keyframes.
    """
    inverse_range, ambiguous = found.inverse_range, ~np.isnan(found.runner_up)
    if np.count_nonzero(ambiguous) < _LEAST_AMBIGUOUS * len(pixels):
        return None
    camera, rays, baseline = stereo.left, stereo.left.rays(pixels), stereo.T_right_left[:3, 3]
    nearer = np.maximum(inverse_range, found.runner_up)  # An alias at infinity shows no plane.
    plane = dominant_plane(stereo, rays, nearer, _LEAST_AMBIGUOUS * len(pixels))
    if plane is None:
        return None
    patch = Patch.amid(camera, plane, rays[plane.holds(rays, nearer)], baseline)
    _, (half_size, _), (reach, _) = _search(camera.width, 1)
    reach = min(reach, round(camera.fx * stereo.baseline / MIN_RANGE / 2))
    strip = Search(1, (half_size // 2, half_size // 4), (reach, _OFF_THE_CURVE))
    rivals = aliases(left, right, stereo.T_right_left, patch, strip)
    factors = rivals[:, :3, 3] @ baseline / stereo.baseline**2
    ranges = factors / np.linalg.norm(patch.centre)
    possible = (ranges > -_BEYOND_INFINITY * plane.tolerance) & (ranges < 1 / MIN_RANGE)
    if not possible.any():
        return None
    motions, factors = (
        np.concatenate([stereo.T_right_left[None], rivals[possible]]),
        np.append(1, factors[possible]),
    )
    held = np.array([plane.scaled(factor).holds(rays, inverse_range) for factor in factors])
    on_pattern, support = held.any(axis=0), np.count_nonzero(held & known, axis=1)
    expected = int(support.argmax()) if support.max() >= MIN_POINTS else None
    on_plane = rays @ plane.normal
    chosen = choose(Voters(left, right, pixels[on_pattern], on_plane[on_pattern]), motions, expected)
    return Resolution(on_pattern, None if chosen is None else factors[chosen] * on_plane)


def _search(width: int, level: int) -> Search:
    half_size, reach = (round(share * width / 2**level) for share in (_PATCH, _REACH))
    return Search(level, (half_size, half_size), (reach, reach))


def _continuing(motions: Array, expected_travel: Array | None) -> int | None:
    """The one motion that keeps up the last velocity."""
    if expected_travel is None or len(motions) < 2:
        return None
    changes = np.linalg.norm([invert(motion)[:3, 3] - expected_travel for motion in motions], axis=1)
    nearest, second = np.argsort(changes)[:2]
    return int(nearest) if _CLEARLY_NEARER * changes[nearest] < changes[second] else None
