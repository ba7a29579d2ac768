"""Things that are hard to match: round, thin and leafy ones."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import transform
from maci2_ros.simulation.places import clear_of, make_boxes
from maci2_ros.simulation.scene import Scene

_CLEARANCE = 0.4
_FACETS, _LEAVES = 10, 40


def add_clutter(scene: Scene, path: Array, count: int, size: float, rng: np.random.Generator) -> Scene:
    """`count` things of about `size` metres, around the (N, 3) `path`."""
    things = [scene.boxes]
    for _ in range(count):
        make = (_barrel, _wire, _wire, _bush)[rng.integers(4)]
        poses, half_sizes = make(size * np.exp(rng.normal(0.0, 0.4)), rng)
        place = rng.choice(path) + size * rng.normal(0.0, (7.0, 7.0, 2.5))
        placed = transform(Rotation.random(rng=rng).as_matrix(), place) @ poses
        boxes = make_boxes(placed, half_sizes, size / 50, 0.3, rng)
        if make is _barrel:
            for surface in ("texture", "texel", "brightness"):
                boxes[surface] = boxes[surface][0]
        if all(clear_of(box, path, _CLEARANCE) for box in boxes):
            things.append(boxes)
    return replace(scene, boxes=np.concatenate(things))


def _barrel(size: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Boards that cross at its axis, so that their ends make a round wall."""
    turns = Rotation.from_rotvec(np.outer(np.arange(_FACETS) * np.pi / _FACETS, (0, 0, 1))).as_matrix()
    radius = size * rng.uniform(0.2, 1.0)
    half_sizes = np.tile((radius, radius * np.tan(np.pi / 2 / _FACETS), 2 * size), (_FACETS, 1))
    half_sizes[:, 2] += 1e-3 * np.arange(_FACETS)  # Lids in one plane would flicker.
    return transform(turns, np.zeros((_FACETS, 3))), half_sizes


def _wire(size: float, rng: np.random.Generator) -> tuple[Array, Array]:
    thickness = size * rng.uniform(0.015, 0.06)
    return np.eye(4)[None], np.array([[thickness, thickness, 8 * size]])


def _bush(size: float, rng: np.random.Generator) -> tuple[Array, Array]:
    poses = transform(Rotation.random(_LEAVES, rng=rng).as_matrix(), rng.normal(0, size / 2, (_LEAVES, 3)))
    return poses, size * rng.uniform((0.08, 0.05, 0.003), (0.25, 0.12, 0.006), (_LEAVES, 3))
