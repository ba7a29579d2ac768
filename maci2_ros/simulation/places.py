"""Seeded rooms, halls and streets, built around a trajectory so that it never hits anything."""

from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.geometry.trajectory import Trajectory
from maci2_ros.simulation import textures
from maci2_ros.simulation.scene import BOX, Scene

_CLEARANCE = 0.4
_STREET_SIGHT = 100.0  # Metres of path, ahead and behind, whose scenery exists.
_LANE = 3.2


def make_scene(place: str, trajectory: Trajectory, blank: float, rng: np.random.Generator) -> Scene:
    """`blank` is the share of surfaces that have no texture."""
    times = np.arange(0.0, trajectory.duration, 0.05)
    path, bank = trajectory.position(times), textures.make_textures(rng)
    if place == "street":
        return _Street(times, path, blank, rng).scene(bank)
    return Scene(bank, _indoors(path, place == "hall", blank, rng))


def make_boxes(
    poses: Array, half_sizes: Array, texel: float, blank: float, rng: np.random.Generator
) -> Array:
    """Boxes with random surfaces whose texels are about `texel` metres."""
    count = len(poses)
    boxes = np.zeros(count, BOX)
    boxes["pose"] = poses
    boxes["half_size"] = half_sizes
    boxes["during"] = (-np.inf, np.inf)
    boxes["mover"] = -1
    patterned = np.where(
        rng.random(count) < 0.2, rng.choice(textures.REPETITIVE, count), rng.choice(textures.RICH, count)
    )
    boxes["texture"] = np.where(rng.random(count) < blank, rng.choice(textures.BLANK, count), patterned)
    boxes["texel"], boxes["brightness"] = texel * rng.uniform(0.5, 2.0, count), rng.uniform(0.35, 1.3, count)
    return boxes


def _upright(centres: Array, yaws: Array) -> Array:
    return transform(Rotation.from_rotvec(np.outer(yaws, (0, 0, 1))).as_matrix(), centres)


def clear_of(box: np.void, path: Array, clearance: float) -> bool:
    local = (path - box["pose"][:3, 3]) @ box["pose"][:3, :3]
    return bool(np.linalg.norm(np.maximum(np.abs(local) - box["half_size"], 0.0), axis=1).min() > clearance)


def _indoors(path: Array, hall: bool, blank: float, rng: np.random.Generator) -> Array:
    reach, headroom, size, texel = ((4.0, 10.0), 5.0, 0.6, 0.012) if hall else ((1.5, 3.0), 1.2, 0.3, 0.006)
    low = path.min(axis=0) - (*rng.uniform(*reach, 2), 0.45)
    high = path.max(axis=0) + (*rng.uniform(*reach, 2), headroom)
    extent, middle = high - low, (low + high) / 2

    centres, halves = [], []  # Walls, floor and ceiling are panels, each with its own surface.
    for axis in range(3):
        counts = np.where(np.arange(3) == axis, 1, np.ceil(extent / (10 * size))).astype(int)
        for cell in np.ndindex(*counts):
            for side in (-1, 1):
                centre, half = low + (np.array(cell) + 0.5) * extent / counts, extent / counts / 2 + 1e-3
                centre[axis], half[axis] = middle[axis] + side * (extent[axis] / 2 + 0.1), 0.1
                centres.append(centre)
                halves.append(half)
    shell = make_boxes(
        _upright(np.array(centres), np.zeros(len(centres))), np.array(halves), 1.5 * texel, blank, rng
    )

    count = min(int(extent[0] * extent[1] / size**2 / 9), 400)
    half_sizes = size * np.exp(rng.normal(-0.3, 0.6, (count, 3)))
    poles = np.flatnonzero(rng.random(count) < 0.2)
    half_sizes[poles] = 0.12 * size
    half_sizes[poles, rng.integers(3, size=len(poles))] = 5 * size
    places = rng.uniform(low, high, (count, 3))
    standing = rng.random(count) < 0.6
    places[standing, 2] = low[2] + half_sizes[standing, 2]
    clutter = make_boxes(_upright(places, rng.uniform(0, np.pi, count)), half_sizes, texel, blank, rng)
    return np.concatenate([shell, clutter[[clear_of(box, path, _CLEARANCE) for box in clutter]]])


class _Street:
    """Scenery exists only while the rig is near it along the path, whose height may have drifted."""

    def __init__(self, times: Array, path: Array, blank: float, rng: np.random.Generator) -> None:
        self._times, self._path, self._blank, self._rng = times, path, blank, rng
        self._travelled = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1) + 1e-6))
        self._metres = np.arange(-_STREET_SIGHT, self._travelled[-1] + _STREET_SIGHT)
        inside = np.clip(self._metres, 0.0, self._travelled[-1])
        line = np.column_stack([np.interp(inside, self._travelled, axis) for axis in path.T])
        for end, beyond in ((0, self._metres < 0), (-1, self._metres > inside)):
            onward = path[end] - path[np.abs(self._travelled - self._travelled[end]) < 8].mean(axis=0)
            onward = np.append(onward[:2], 0) / (np.linalg.norm(onward[:2]) + 1e-9)
            line[beyond] += np.abs(self._metres - inside)[beyond, None] * onward
        self._line = gaussian_filter1d(line, 3.0, axis=0, mode="nearest") - (0, 0, 1.6)
        heading = np.gradient(self._line, axis=0)
        self._yaws = np.unwrap(np.arctan2(heading[:, 1], heading[:, 0]))

    def scene(self, bank: Array) -> Scene:
        rng, uniform = self._rng, self._rng.uniform
        rows = [self._row(4.0, (0, 0), (2.8, 25, 0.2), (2.8, 25, 0.2), 0.02, self._blank / 3, lift=-0.4)]
        for side in (-1, 1):  # Buildings, parked things and poles.
            rows += [
                self._row(11.0, (side * 13, side * 24), (4, 4, 3), (9, 6, 11), 0.04, self._blank),
                self._row(9.0, (side * 5.5, side * 9), (0.4, 0.4, 0.4), (2.2, 0.9, 0.9), 0.012, self._blank),
                self._row(14.0, (side * 5, side * 8), (0.06, 0.06, 2), (0.25, 0.25, 4), 0.012, self._blank),
            ]
        scene = Scene(bank, np.concatenate(rows))
        for met in np.arange(0.0, self._times[-1], 2.5):  # Traffic, both ways.
            met_at, lane = np.interp(met, self._times, self._travelled), rng.choice([-1, 1])
            half = uniform((1.8, 0.8, 0.7), (4.0, 1.1, 1.5))
            car = make_boxes(
                transform(np.eye(3), np.array([0, lane * _LANE, half[2]]))[None], half, 0.012, 0.1, rng
            )
            car["during"] = met - 8, met + 8
            drive = partial(self._drive, met, met_at, -lane * uniform(2.0, 12.0))
            near = np.flatnonzero(np.abs(self._times - met) < 8)[::4]
            gaps = [
                np.linalg.solve(drive(self._times[k]) @ car["pose"][0], (*self._path[k], 1))[:3] for k in near
            ]
            if (np.abs(gaps) - half).max(axis=1).min() > 0.8:
                scene = scene.with_mover(car, drive)
        return scene

    def _frames(self, metres: Array) -> Array:
        centres = np.column_stack([np.interp(metres, self._metres, axis) for axis in self._line.T])
        return _upright(centres, np.interp(metres, self._metres, self._yaws))

    def _drive(self, met: float, met_at: float, speed: float, time: float) -> Array:
        metres = met_at + speed * (time - met)
        centre = np.array([np.interp(metres, self._metres, axis) for axis in self._line.T])
        return transform(exp(np.array([0.0, 0.0, np.interp(metres, self._metres, self._yaws)])), centre)

    def _row(
        self,
        spacing: float,
        aside: tuple[float, float],
        smallest: tuple[float, ...],
        largest: tuple[float, ...],
        texel: float,
        blank: float,
        lift: float = 0.0,
    ) -> Array:
        """Boxes along the street, about `spacing` apart and standing `aside` of it."""
        rng = self._rng
        metres = np.arange(self._metres[0], self._metres[-1], spacing)
        metres += rng.uniform(0, 0.2 * spacing, len(metres))
        halves = rng.uniform(smallest, largest, (len(metres), 3))
        heights = halves[:, 2] + lift + rng.uniform(-0.02, 0.0, len(metres))
        offsets = np.column_stack(
            [np.zeros(len(metres)), rng.uniform(min(aside), max(aside), len(metres)), heights]
        )
        poses = self._frames(metres) @ _upright(offsets, rng.normal(0, 0.05, len(metres)))
        boxes = make_boxes(poses, halves, texel, blank, rng)
        spans = np.searchsorted(self._travelled, metres[:, None] + (-_STREET_SIGHT, _STREET_SIGHT))
        boxes["during"] = np.concatenate([[-np.inf], self._times[1:], [np.inf]])[spans]
        clear = [
            a < b and clear_of(box, self._path[a:b], 2 * _CLEARANCE)
            for box, (a, b) in zip(boxes, spans, strict=True)
        ]
        return boxes[clear]
