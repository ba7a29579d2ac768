"""How wrong each match may be, in pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from maci2_ros.frontend.alignment import HALF, Alignment
from maci2_ros.frontend.appearance import APPEARANCE
from maci2_ros.numerics import Array
from maci2_ros.weights import MODELS, load_weights

KIND = "match covariance"
FEATURES = APPEARANCE + 14
WIDTHS = FEATURES, 96, 64, 32, 7
SHAPES: dict[str, tuple[int, ...]] = {"mean": (FEATURES,), "scale": (FEATURES,)}
for _layer in range(len(WIDTHS) - 1):
    SHAPES |= {
        f"{_layer}.weight": (WIDTHS[_layer + 1], WIDTHS[_layer]),
        f"{_layer}.bias": (WIDTHS[_layer + 1],),
    }
_CONSTANT_SIGMA = 0.4
_MAX_MISMATCH_CHANCE = 0.5


@dataclass(frozen=True, eq=False)
class Candidates:
    """N aligned matches, with what the search for them showed."""

    alignment: Alignment
    ambiguity: Array
    """(N,): from the keypoint's stereo search; near 1 on a repeated pattern."""
    is_stereo: bool


MatchCovariance = Callable[[Candidates], tuple[Array, Array]]
"""Gives the (N, 2) matches, which it may refine, and their (N, 2, 2) covariances in px²."""


def constant(candidates: Candidates) -> tuple[Array, Array]:
    pixels = candidates.alignment.pixels
    return pixels, np.tile(_CONSTANT_SIGMA**2 * np.eye(2), (len(pixels), 1, 1))


def analytic(candidates: Candidates) -> tuple[Array, Array]:
    """The fit's own covariance, plus what its residual cannot show.

    A patch on a depth edge holds two motions. The warp bends to follow both, and the centre is off
    by a part of that bend.
    """
    alignment = candidates.alignment
    bend, interpolation = 0.1 * HALF * alignment.deformation, 0.03**2 * np.eye(2)
    return alignment.pixels, alignment.fit_covariance + bend @ bend.transpose(0, 2, 1) + interpolation


def features(candidates: Candidates) -> Array:
    """(N, FEATURES) float32: the network's input. Its layout is part of the model format."""
    alignment = candidates.alignment
    covariance, predicted = alignment.fit_covariance + 1e-5 * np.eye(2), alignment.predicted
    xx, xy, yy = covariance[:, 0, 0], covariance[:, 0, 1], covariance[:, 1, 1]
    columns = (
        np.log(xx),
        np.log(yy),
        xy / np.sqrt(xx * yy),
        np.log(np.linalg.norm(alignment.pixels - predicted.pixels, axis=1) + 0.1),
        np.log(np.square(predicted.warps - np.eye(2)).sum(axis=(1, 2)) + 1e-4),
        np.log(np.square(alignment.deformation).sum(axis=(1, 2)) + 1e-6),
        *np.tanh(10 * alignment.deformation.reshape(-1, 4)).T,
        *np.log(np.abs(predicted.slant) + 1e-3).T,
        np.log(candidates.ambiguity),
        np.full(len(xx), candidates.is_stereo),
    )
    return np.nan_to_num(np.hstack([alignment.appearance, np.array(columns, np.float32).T]), copy=False)


def interpret(outputs: Any, fit_covariance: Any, xp: Any) -> tuple[Any, Any, Any]:
    """The network's (N, 7) outputs as shifts, covariances and mismatch chances. `xp` is numpy or torch."""
    scale, sigma_x, sigma_y = (xp.exp(xp.clip(outputs[:, k] - 2, -6.0, 2.0)) for k in range(3))
    coupling = 0.98 * xp.tanh(outputs[:, 3]) * sigma_x * sigma_y
    own = xp.stack([sigma_x**2, coupling, coupling, sigma_y**2], 1).reshape(-1, 2, 2)
    shifts = 2 * xp.tanh(outputs[:, 4:6]) * xp.stack([sigma_x, sigma_y], 1)
    mismatch = 0.5 + 0.4999 * xp.tanh(outputs[:, 6] - 1)
    return shifts, scale[:, None, None] * fit_covariance + own, mismatch


class Learned:
    """A small network that corrects each match, gives its covariance, and drops likely mismatches."""

    def __init__(self, path: Path) -> None:
        self._tensors = load_weights(path, KIND, SHAPES).tensors

    def __call__(self, candidates: Candidates) -> tuple[Array, Array]:
        shifts, covariance, mismatch = self.predict(features(candidates), candidates.alignment.fit_covariance)
        shifts[mismatch > _MAX_MISMATCH_CHANCE] = np.nan
        return candidates.alignment.pixels + shifts, covariance

    def predict(self, inputs: Array, fit_covariance: Array) -> tuple[Array, Array, Array]:
        tensors = self._tensors
        values = np.clip((inputs - tensors["mean"]) / tensors["scale"], -5, 5)
        for layer in range(len(WIDTHS) - 1):
            values = (np.maximum(values, 0) if layer else values) @ tensors[f"{layer}.weight"].T + tensors[
                f"{layer}.bias"
            ]
        return interpret(values, fit_covariance, np)


@cache
def load(name: str) -> MatchCovariance:
    """learned, analytic, constant, or a model file."""
    if name in ("analytic", "constant"):
        return analytic if name == "analytic" else constant
    return Learned(MODELS / "matcher.safetensors" if name == "learned" else Path(name).expanduser())
