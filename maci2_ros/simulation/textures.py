"""Seeded, tileable surface textures."""

import cv2
import numpy as np

from maci2_ros.base.numerics import Array

SIZE, LEVELS = 512, 9
LEVEL_STARTS = np.cumsum([0] + [(SIZE >> level) ** 2 for level in range(LEVELS)])
RICH, REPETITIVE, BLANK = range(8), range(8, 11), range(11, 13)
"""The textures' numbers, by kind."""


def make_textures(rng: np.random.Generator) -> Array:
    """(13, texels) uint32, all mip levels in a row. A texel packs the four that a lookup blends."""
    rich = [_leaves] * 4 + [_stains] * 2 + [_planks] * 2
    makers = [*rich, *[_tiles] * len(REPETITIVE), *[_plaster] * len(BLANK)]
    return np.stack([_pack(make(rng)) for make in makers])


def _pack(texture: Array) -> Array:
    levels = []
    for _ in range(LEVELS):
        texels = np.clip(255 * texture, 0, 255).astype(np.uint32)
        pairs = texels | np.roll(texels, -1, axis=1) << 8
        levels.append((pairs | np.roll(pairs, -1, axis=0) << 16).ravel())
        texture = cv2.resize(texture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.concatenate(levels)


def _noise(rng: np.random.Generator, slope: float, stretch: float = 1.0) -> Array:
    """Unit variance, with amplitude falling as frequency to the power `slope`."""
    frequency = np.hypot(np.fft.fftfreq(SIZE)[:, None], stretch * np.fft.rfftfreq(SIZE)) + 2 / SIZE
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((SIZE, SIZE))) / frequency**slope)
    return (field - field.mean()) / field.std()


def _leaves(rng: np.random.Generator) -> Array:
    """The dead-leaves model: overlapping shapes of all sizes, with the statistics of natural images."""
    canvas = np.full((SIZE, SIZE), 128, np.uint8)
    radii = np.minimum(3 / np.sqrt(rng.random(rng.integers(300, 2500))), 150)
    for radius in np.sort(radii)[::-1] * rng.uniform(1, 2):
        corners = rng.uniform(0, SIZE, 2) + radius * rng.standard_normal((rng.integers(3, 6), 2))
        cv2.fillConvexPoly(
            canvas, cv2.convexHull(corners.astype(np.int32)), (int(rng.integers(25, 235)),), cv2.LINE_AA
        )
    return 0.5 + rng.uniform(0.4, 1.0) * (canvas / 255 - 0.5) + 0.03 * _noise(rng, 1.0)


def _stains(rng: np.random.Generator) -> Array:
    return 0.5 + rng.uniform(0.06, 0.16) * _noise(rng, rng.uniform(1.0, 1.5))


def _planks(rng: np.random.Generator) -> Array:
    """Long edges and grain: good across, poor along."""
    width = int(rng.choice([32, 64, 128]))
    shades = np.repeat(rng.uniform(0.4, 0.75, SIZE // width), width)
    shades[np.arange(SIZE) % width < rng.integers(2, 8)] = 0.1
    return shades[:, None] + 0.06 * _noise(rng, 1.0, 12.0) + 0.02 * _noise(rng, 1.3)


def _tiles(rng: np.random.Generator) -> Array:
    """Tiles or bricks, each like the next."""
    height, width = rng.choice([16, 32, 64], 2)
    y, x = np.indices((SIZE, SIZE))
    x = x + rng.integers(2) * (y // height) * (width // 2)
    joints = (y % height < 3) | (x % width < 3)
    return cv2.blur(np.where(joints, rng.choice([0.15, 0.9]), 0.55), (2, 2)) + 0.015 * _noise(rng, 1.0)


def _plaster(rng: np.random.Generator) -> Array:
    return 0.7 + 0.006 * _noise(rng, 1.5)
