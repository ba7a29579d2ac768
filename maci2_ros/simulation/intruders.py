"""Large rigid objects that move in front of the cameras."""

from collections.abc import Callable

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.simulation.places import clear_of, make_boxes
from maci2_ros.simulation.scene import Scene

EVENT_TIME = 3.0
_PASS_S = 6.0


def add_passers(
    scene: Scene,
    camera: Camera,
    T_world_camera: Callable[[float], Array],
    duration: float,
    share: float,
    rng: np.random.Generator,
) -> Scene:
    """Objects that keep up with the rig, and swing in from a side to cover `share` of the view."""
    for start in np.arange(0.0, duration, _PASS_S):
        side = int(rng.choice([-1, 1]))
        distance, phases = rng.uniform(1.0, 2.0), rng.uniform(0, 2 * np.pi, 3)
        boxes = _relief(np.array([1.5, 1.5]) * distance, 0.003, rng)
        boxes["during"] = start, start + _PASS_S

        def motion(
            time: float,
            start: float = start,
            side: float = side,
            distance: float = distance,
            phases: Array = phases,
        ) -> Array:
            covered = (share + 0.1) * np.sin(np.pi * (time - start) / _PASS_S) ** 2 - 0.1
            edge = camera.rays(np.array([[camera.cx + side * (0.5 - covered) * camera.width, camera.cy]]))[0]
            sway = np.sin(np.array([1.7, 2.3, 1.1]) * time + phases)
            depth = distance * (1 + 0.15 * sway[0])
            centre = np.array(
                [depth * np.clip(edge[0] / abs(edge[2]), -4, 4) + side * 1.5 * distance, 0.3 * sway[1], depth]
            )
            return T_world_camera(time) @ transform(exp(np.array([0.05 * sway[2], 0.0, 0.0])), centre)

        scene = scene.with_mover(boxes, motion)
    return scene


def add_view_filler(scene: Scene, T_world_camera: Array, event: str, rng: np.random.Generator) -> Scene:
    """A wall, like a lorry's side, before a rig that stays in place. It starts to move at `EVENT_TIME`."""
    distance, strength = rng.uniform(0.7, 1.2), rng.uniform(0.5, 1.5)
    half_size = np.array([14.0, 4.0])

    def motion(time: float) -> Array:
        since, shift, roll = max(time - EVENT_TIME, 0.0), 0.0, 0.0
        if event == "accelerates":  # Away, then back: it must keep filling the view.
            shift = strength * 2.0 * (1 - np.cos(0.7 * since))
        elif event == "turns":
            roll = strength * 0.4 * (1 - np.cos(0.9 * since))
        else:
            shift = strength * (time - EVENT_TIME) - half_size[0] - 1.5 * distance
        return T_world_camera @ transform(exp(np.array([0.0, 0.0, roll])), np.array([shift, 0.0, distance]))

    # Nothing may stand between the cameras and the wall, not even the floor.
    clear = [clear_of(box, T_world_camera[None, :3, 3], 1.6 * distance) for box in scene.boxes]
    return Scene(scene.textures, scene.boxes[clear], scene.movers).with_mover(
        _relief(half_size, 0.004, rng), motion
    )


def _relief(half_size: Array, texel: float, rng: np.random.Generator) -> Array:
    """A textured board that faces -z, with shallow boxes on it."""
    count = 1 + int(2 * half_size.prod())
    halves = rng.uniform((0.1, 0.1, 0.03), (0.4, 0.4, 0.12), (count, 3))
    centres = np.column_stack([rng.uniform(-1, 1, (count, 2)) * (half_size - 0.4), np.zeros(count)])
    halves[0], centres[0] = (*half_size, 0.02), 0.0
    boxes = make_boxes(transform(np.tile(np.eye(3), (count, 1, 1)), centres), halves, texel, 0.0, rng)
    boxes["texture"][0] = 0
    return boxes
