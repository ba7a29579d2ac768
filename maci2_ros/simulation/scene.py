"""A world of textured boxes, some of which move."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from maci2_ros.base.numerics import Array
from maci2_ros.compiled.arguments import Layout

BOX = np.dtype(
    [
        ("pose", float, (4, 4)),  # T_world_box, or T_mover_box.
        ("half_size", float, 3),
        ("texture", int),
        ("texel", float),  # Metres.
        ("brightness", float),
        ("during", float, 2),  # The seconds between which it exists.
        ("mover", int),  # Its place in `Scene.movers`, or -1.
    ]
)
Boxes = Annotated[Array, Layout(BOX, 1)]


@dataclass(frozen=True, eq=False)
class Scene:
    textures: Array
    boxes: Array
    """Of type BOX."""
    movers: list[Callable[[float], Array]] = field(default_factory=list)
    """Each gives its `T_world_mover` at a time."""

    def present(self, time: float) -> Array:
        """The numbers of the boxes that exist at this time."""
        return np.flatnonzero((self.boxes["during"][:, 0] <= time) & (time <= self.boxes["during"][:, 1]))

    def poses(self, numbers: Array, time: float) -> Array:
        """These boxes' `T_world_box`, (N, 4, 4)."""
        poses, movers = self.boxes["pose"][numbers], self.boxes["mover"][numbers]
        for mover in np.unique(movers[movers >= 0]):
            poses[movers == mover] = self.movers[mover](time) @ poses[movers == mover]
        return poses

    def with_mover(self, boxes: Array, motion: Callable[[float], Array]) -> "Scene":
        boxes = boxes.copy()
        boxes["mover"] = len(self.movers)
        return Scene(self.textures, np.concatenate([self.boxes, boxes]), [*self.movers, motion])
