"""Casts each pixel's ray, as the lens model gives it, against the faces of a scene's boxes.

The image is cut into tiles, and a tile tests only the faces that its cone of rays can touch.
"""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from maci2_ros.base.numerics import (
    Array,
    Indices,
    Matrices,
    SingleRows,
    blend,
    dot,
    single,
    translation,
    unit,
)
from maci2_ros.compiled.arguments import InPlace, Layout
from maci2_ros.compiled.kernels import exported, kernel
from maci2_ros.geometry.camera import Camera
from maci2_ros.geometry.rotations import invert
from maci2_ros.simulation.scene import Boxes, Scene
from maci2_ros.simulation.textures import LEVEL_STARTS, LEVELS, SIZE

_TILE = 16
_Tiles = Annotated[Array, Layout(np.float32, 4)]
_Planes = Annotated[Array, Layout(np.float32, 3)]
_Textures = Annotated[Array, Layout(np.uint32, 2)]
_Numbers = Annotated[Array, Layout(np.int32, 2)]
_SKY = 0.9
_LIGHT = 0.36, 0.48, 0.8
# A face is a row of float32. For a unit ray d, with w = d·PLANE, the hit is 1/w away and at
# (d·ACROSS / w, d·DOWN / w) on the face, which spans -1 to 1 both ways.
_PLANE = 0
_ACROSS = 3
_DOWN = 6
_TEXELS_ACROSS = 9
_TEXELS_DOWN = 10
_SHIFT = 11
_SHADE = 12
_TEXTURE = 13
_FOOTPRINT = 14
_BOX = 15


@dataclass(frozen=True, eq=False)
class View:
    """What one camera sees at one instant, before any fault of the lens or sensor."""

    radiance: Array
    """(height, width) float32, about 0 to 1."""
    face_numbers: Array
    """(height, width); -1 for the sky."""
    faces: Array

    @property
    def boxes(self) -> Array:
        """Each face's box."""
        return self.faces[:, _BOX].astype(int)

    @property
    def normals(self) -> Array:
        """Each face's, in the camera's frame."""
        planes = self.faces[:, _PLANE : _PLANE + 3]
        return planes / (np.linalg.norm(planes, axis=1, keepdims=True) + 1e-12)

    def hits(self, pixels: Array, rays: Array) -> tuple[Array, Array]:
        """The box (-1 for the sky) and exact inverse range at (N, 2) pixels with (N, 3) unit rays."""
        columns, rows = np.rint(pixels).astype(int).T
        numbers = self.face_numbers[rows, columns]
        inverse_range = np.einsum("ij,ij->i", self.faces[numbers, :3], rays)
        return np.where(numbers < 0, -1, self.boxes[numbers]), np.where(numbers < 0, 0.0, inverse_range)


class Renderer:
    def __init__(self, camera: Camera) -> None:
        self._size = camera.height, camera.width
        rays = camera.rays(camera.pixel_grid()).reshape(*self._size, 3)
        self.rays: Array = rays
        """(height, width, 3) unit rays; NaN outside the lens's circle."""
        margins = (0, -camera.height % _TILE + 1), (0, -camera.width % _TILE + 1), (0, 0)
        self._rays = (
            np.pad(np.nan_to_num(rays), margins, mode="edge").astype(np.float32).transpose(2, 0, 1).copy()
        )
        rows, columns = self._rays.shape[1] // _TILE, self._rays.shape[2] // _TILE
        tiles = self._rays[:, :-1, :-1].reshape(3, rows, _TILE, columns, _TILE).transpose(1, 3, 0, 2, 4)
        self._tiles = tiles.reshape(rows, columns, 3, -1).copy()
        centres = self._tiles.mean(axis=3)
        centres /= np.linalg.norm(centres, axis=2, keepdims=True) + 1e-9
        radii = np.linalg.norm(self._tiles - centres[..., None], axis=2).max(axis=2)
        self._cones = np.dstack([centres, radii])
        self._pixel_angle = 1.0 / camera.fx

    def render(self, scene: Scene, time: float, T_world_camera: Array) -> View:
        numbers = scene.present(time)
        poses, T_camera_world = scene.poses(numbers, time), invert(T_world_camera)
        light = T_camera_world[:3, :3] @ _LIGHT
        faces = _front_faces(
            T_camera_world @ poses, scene.boxes[numbers], numbers, tuple(light), self._pixel_angle
        )
        radiance, face_numbers = _cast(self._tiles, self._cones, faces, scene.textures)
        _soften_edges(radiance, face_numbers, self._rays, faces)
        height, width = self._size
        return View(
            cv2.GaussianBlur(radiance[:height, :width], (3, 3), 0.55), face_numbers[:height, :width], faces
        )


@exported
def _front_faces(
    poses: Matrices, boxes: Boxes, numbers: Indices, light: tuple[float, float, float], pixel_angle: float
) -> Array:
    faces, count = np.zeros((3 * len(boxes) + 1, 16), np.float32), 0
    for b in range(len(boxes)):
        T, box = poses[b], boxes[b]
        half = box["half_size"]
        axes = (T[0, 0], T[1, 0], T[2, 0]), (T[0, 1], T[1, 1], T[2, 1]), (T[0, 2], T[1, 2], T[2, 2])
        for k in range(3):
            side = -np.sign(dot(axes[k], translation(T)))
            centre = blend(1.0, translation(T), side * half[k], axes[k])
            height = -side * dot(axes[k], centre)
            if height < 1e-3:
                continue
            face, plane = faces[count], blend(-side / height, axes[k], 0.0, axes[k])
            face[0], face[1], face[2] = plane
            for start, texels, m in (
                (_ACROSS, _TEXELS_ACROSS, (k + 1) % 3),
                (_DOWN, _TEXELS_DOWN, (k + 2) % 3),
            ):
                face[start], face[start + 1], face[start + 2] = blend(
                    1 / half[m], axes[m], -dot(axes[m], centre) / half[m], plane
                )
                face[texels] = half[m] / box["texel"]
            # Positive everywhere on the face, and different on each, so that no two look alike.
            face[_SHIFT] = (
                SIZE * (int(max(face[_TEXELS_ACROSS], face[_TEXELS_DOWN])) // SIZE + 2)
                + (numbers[b] * 97 + k * 211) % SIZE
            )
            face[_SHADE] = box["brightness"] * (0.75 + 0.25 * side * dot(axes[k], light)) / 255
            face[_TEXTURE], face[_BOX] = box["texture"], numbers[b]
            face[_FOOTPRINT] = pixel_angle / box["texel"] / np.sqrt(height)
            count += 1
    return faces[: count + 1]  # The last row is zeros, which the sky's -1 indexes.


@kernel
def _lookup(texture: Array, u: float, v: float, level: int) -> float:
    scale, mask = single(1) / single(1 << level), (SIZE >> level) - 1
    u, v = u * scale - single(0.5), v * scale - single(0.5)
    column, row = int(u), int(v)
    a, b = u - single(column), v - single(row)
    packed = texture[np.uint64(LEVEL_STARTS[level] + (row & mask) * (mask + 1) + (column & mask))]
    upper, lower = single(packed & 255), single(packed >> 16 & 255)
    upper += a * (single(packed >> 8 & 255) - upper)
    lower += a * (single(packed >> 24) - lower)
    return upper + b * (lower - upper)


@kernel
def _shade(faces: Array, f: int, textures: Array, across: float, down: float, distance: float) -> float:
    """Trilinear texture lookup, at the level where a texel is as large as the pixel's footprint."""
    footprint = max(faces[f, _FOOTPRINT] * distance * np.sqrt(distance), single(1))
    level = 0
    while footprint >= 2 and level < LEVELS - 2:
        footprint, level = footprint * single(0.5), level + 1
    u = across * faces[f, _TEXELS_ACROSS] + faces[f, _SHIFT]
    v = down * faces[f, _TEXELS_DOWN] + faces[f, _SHIFT]
    texture = textures[int(faces[f, _TEXTURE])]
    fine, coarse = _lookup(texture, u, v, level), _lookup(texture, u, v, level + 1)
    return faces[f, _SHADE] * (fine + min(footprint - single(1), single(1)) * (coarse - fine))


@kernel
def _meet(faces: Array, f: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """w, and w times the hit's two coordinates on the face."""
    return (
        faces[f, _PLANE] * x + faces[f, _PLANE + 1] * y + faces[f, _PLANE + 2] * z,
        faces[f, _ACROSS] * x + faces[f, _ACROSS + 1] * y + faces[f, _ACROSS + 2] * z,
        faces[f, _DOWN] * x + faces[f, _DOWN + 1] * y + faces[f, _DOWN + 2] * z,
    )


@kernel
def _edge_planes(faces: Array) -> Array:
    """(4, 3, N): unit normals of the planes through the camera and each edge, pointing inwards."""
    planes = np.empty((4, 3, len(faces) - 1), np.float32)
    for f in range(len(faces) - 1):
        plane = float(faces[f, 0]), float(faces[f, 1]), float(faces[f, 2])
        for edge in range(4):
            start = _ACROSS if edge < 2 else _DOWN
            other = float(faces[f, start]), float(faces[f, start + 1]), float(faces[f, start + 2])
            planes[edge, 0, f], planes[edge, 1, f], planes[edge, 2, f] = unit(
                blend(1.0, plane, 1.0 - 2.0 * (edge % 2), other)
            )
    return planes


@exported
def _cast(tiles: _Tiles, cones: _Planes, faces: SingleRows, textures: _Textures) -> tuple[Array, Array]:
    rows, columns, count = tiles.shape[0], tiles.shape[1], len(faces) - 1
    radiance = np.empty((rows * _TILE, columns * _TILE), np.float32)
    numbers = np.empty(radiance.shape, np.int32)
    planes, margins = _edge_planes(faces), np.empty(count, np.float32)
    nearest, winner = np.empty(_TILE**2, np.float32), np.empty(_TILE**2, np.int32)
    for row in range(rows):
        for column in range(columns):
            cone, rays = cones[row, column], tiles[row, column]
            margins[:] = 1.0
            for edge in range(4):
                for f in range(count):
                    inside = (
                        planes[edge, 0, f] * cone[0]
                        + planes[edge, 1, f] * cone[1]
                        + planes[edge, 2, f] * cone[2]
                    )
                    margins[f] = inside if inside < margins[f] else margins[f]
            nearest[:], winner[:] = 0.0, -1
            for f in range(count):
                if margins[f] > -cone[3]:
                    for k in range(_TILE**2):
                        w, across, down = _meet(faces, f, rays[0, k], rays[1, k], rays[2, k])
                        closer = (w > nearest[k]) & (abs(across) <= w) & (abs(down) <= w)
                        nearest[k] = w if closer else nearest[k]
                        winner[k] = f if closer else winner[k]
            for k in range(_TILE**2):
                value, f = single(_SKY), winner[k]
                if f >= 0:
                    w, across, down = _meet(faces, f, rays[0, k], rays[1, k], rays[2, k])
                    distance = single(1) / w
                    value = _shade(faces, f, textures, across * distance, down * distance, distance)
                y, x = row * _TILE + k // _TILE, column * _TILE + k % _TILE
                radiance[y, x], numbers[y, x] = value, f
    return radiance, numbers


@exported
def _soften_edges(radiance: InPlace[SingleRows], numbers: _Numbers, rays: _Planes, faces: SingleRows) -> None:
    """Where faces meet, mix in the neighbours' brightness by eight samples of what covers the pixel."""
    sharp = radiance.copy()
    for y in range(1, numbers.shape[0] - 1):
        for x in range(1, numbers.shape[1] - 1):
            own = numbers[y, x]
            if own == numbers[y, x - 1] == numbers[y, x + 1] == numbers[y - 1, x] == numbers[y + 1, x]:
                continue
            total = 0.0
            for k in range(8):
                a, b = single((k - 3.5) / 8), single((3 * k % 8 - 3.5) / 8)
                dx = (
                    rays[0, y, x]
                    + a * (rays[0, y, x + 1] - rays[0, y, x])
                    + b * (rays[0, y + 1, x] - rays[0, y, x])
                )
                dy = (
                    rays[1, y, x]
                    + a * (rays[1, y, x + 1] - rays[1, y, x])
                    + b * (rays[1, y + 1, x] - rays[1, y, x])
                )
                dz = (
                    rays[2, y, x]
                    + a * (rays[2, y, x + 1] - rays[2, y, x])
                    + b * (rays[2, y + 1, x] - rays[2, y, x])
                )
                nearest, value = single(-1), sharp[y, x]
                for row, column in ((y, x), (y, x + (1 if a > 0 else -1)), (y + (1 if b > 0 else -1), x)):
                    w, across, down = _meet(faces, numbers[row, column], dx, dy, dz)
                    if w > nearest and abs(across) <= w and abs(down) <= w:
                        nearest, value = w, sharp[row, column]
                total += value
            radiance[y, x] = total / 8
