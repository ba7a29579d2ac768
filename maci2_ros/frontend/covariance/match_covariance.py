"""How wrong each match may be, in pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from maci2_ros.base.numerics import Array, Matrices, Matrix, SingleRows, Singles, Vector, single
from maci2_ros.compiled.arguments import InPlace
from maci2_ros.compiled.kernels import exported
from maci2_ros.frontend.covariance.appearance import APPEARANCE
from maci2_ros.frontend.tracking.alignment import HALF, Alignment
from maci2_ros.models.weights import MODELS, load_weights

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
    alignment, predicted = candidates.alignment, candidates.alignment.predicted
    fit = alignment.appearance, alignment.fit_covariance, alignment.deformation
    travel = alignment.pixels - predicted.pixels
    return _features(
        *fit, travel, predicted.warps, predicted.slant, candidates.ambiguity, candidates.is_stereo
    )


@exported
def _features(
    appearance: SingleRows,
    covariance: Matrices,
    deformation: Matrices,
    travel: Matrix,
    warps: Matrices,
    slant: Matrix,
    ambiguity: Vector,
    is_stereo: bool,
) -> Array:
    rows = np.empty((len(travel), FEATURES), np.float32)
    for i in range(len(travel)):
        xx, xy, yy = covariance[i, 0, 0] + 1e-5, covariance[i, 0, 1], covariance[i, 1, 1] + 1e-5
        a, b, c, d = deformation[i, 0, 0], deformation[i, 0, 1], deformation[i, 1, 0], deformation[i, 1, 1]
        warp = (
            (warps[i, 0, 0] - 1) ** 2 + warps[i, 0, 1] ** 2 + warps[i, 1, 0] ** 2 + (warps[i, 1, 1] - 1) ** 2
        )
        columns = (
            np.log(xx),
            np.log(yy),
            xy / np.sqrt(xx * yy),
            np.log(np.sqrt(travel[i, 0] ** 2 + travel[i, 1] ** 2) + 0.1),
            np.log(warp + 1e-4),
            np.log(a * a + b * b + c * c + d * d + 1e-6),
            np.tanh(10 * a),
            np.tanh(10 * b),
            np.tanh(10 * c),
            np.tanh(10 * d),
            np.log(abs(slant[i, 0]) + 1e-3),
            np.log(abs(slant[i, 1]) + 1e-3),
            np.log(ambiguity[i]),
            1.0 * is_stereo,
        )
        for k in range(APPEARANCE):
            rows[i, k] = appearance[i, k]
        for k in range(len(columns)):
            rows[i, APPEARANCE + k] = columns[k] if np.isfinite(columns[k]) else 0.0
    return rows


def interpret(outputs: Any, fit_covariance: Any, xp: Any) -> tuple[Any, Any, Any]:
    """The network's (N, 7) outputs as shifts, covariances and mismatch chances. `xp` is numpy or torch."""
    spreads, bounded = xp.exp((outputs[:, :3] - 2).clip(-6.0, 2.0)), xp.tanh(outputs[:, 3:6])
    scale, sigma_x, sigma_y = spreads.T
    coupling = 0.98 * bounded[:, 0] * sigma_x * sigma_y
    own = xp.stack([sigma_x**2, coupling, coupling, sigma_y**2], 1).reshape(-1, 2, 2)
    shifts = 2 * bounded[:, 1:] * spreads[:, 1:]
    mismatch = 0.5 + 0.4999 * xp.tanh(outputs[:, 6] - 1)
    return shifts, scale[:, None, None] * fit_covariance + own, mismatch


class Learned:
    """A small network that corrects each match, gives its covariance, and drops likely mismatches."""

    def __init__(self, path: Path) -> None:
        tensors = load_weights(path, KIND, SHAPES).tensors
        tensors["0.weight"] = tensors["0.weight"] / tensors["scale"]
        self._mean, self._limit = tensors["mean"], 5 * tensors["scale"]
        self._layers = [
            (tensors[f"{k}.weight"].T.copy(), tensors[f"{k}.bias"]) for k in range(len(WIDTHS) - 1)
        ]

    def __call__(self, candidates: Candidates) -> tuple[Array, Array]:
        shifts, covariance, mismatch = self.predict(features(candidates), candidates.alignment.fit_covariance)
        shifts[mismatch > _MAX_MISMATCH_CHANCE] = np.nan
        return candidates.alignment.pixels + shifts, covariance

    def predict(self, inputs: Array, fit_covariance: Array) -> tuple[Array, Array, Array]:
        values = _standardize(inputs, self._mean, self._limit)
        for layer, (weight, bias) in enumerate(self._layers):
            values = values @ weight
            _activate(values, bias, 0.0 if layer < len(self._layers) - 1 else -np.inf)
        return interpret(values, fit_covariance, np)


@exported
def _standardize(inputs: SingleRows, mean: Singles, limit: Singles) -> Array:
    values = np.empty_like(inputs)
    for i in range(len(inputs)):
        for k in range(len(mean)):
            values[i, k] = min(max(inputs[i, k] - mean[k], -limit[k]), limit[k])
    return values


@exported
def _activate(values: InPlace[SingleRows], bias: Singles, floor: float) -> None:
    """A rectifier in one pass. NumPy is slow to broadcast over short rows."""
    for i in range(len(values)):
        for k in range(len(bias)):
            values[i, k] = max(values[i, k] + bias[k], single(floor))


@cache
def load(name: str) -> MatchCovariance:
    """learned, analytic, constant, or a model file."""
    if name in ("analytic", "constant"):
        return analytic if name == "analytic" else constant
    return Learned(MODELS / "matcher.safetensors" if name == "learned" else Path(name).expanduser())
