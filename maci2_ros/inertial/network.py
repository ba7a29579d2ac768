"""MAC-I²'s IMU network, written once for NumPy (to run) and torch (to train).

A CNN encodes the samples. A GRU on top of it gives corrections. The uncertainty decoder reads the
CNN alone, so it behaves the same wherever an interval starts. The network sees one interval at a
time and keeps no state, so no result depends on what came before, or on how samples were batched.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

POOL = 5
"""Samples per step of the GRU."""
_INPUTS, _FIRST, _WIDTH = 12, 24, 32
_LAYERS = {
    "cnn1": (5 * _INPUTS, _FIRST),
    "cnn2": (3 * _FIRST, _WIDTH),
    "gru.input": (_WIDTH, 3 * _WIDTH),
    "gru.hidden": (_WIDTH, 3 * _WIDTH),
    "correction": (_WIDTH, 6),
    "uncertainty1": (_WIDTH, _WIDTH),
    "uncertainty2": (_WIDTH, 6),
}
SHAPES: dict[str, tuple[int, ...]] = {
    **{f"{name}.weight": shape for name, shape in _LAYERS.items()},
    **{f"{name}.bias": shape[1:] for name, shape in _LAYERS.items()},
    "input.mean": (_INPUTS,),
    "input.scale": (_INPUTS,),
    "affine.weight": (6, 6),  # Scale and misalignment, less the identity.
    "affine.bias": (6,),
    "correction.scale": (6,),
    "log_initial_variance": (9,),  # The paper's Σ0.
    "bias_sigma": (6,),  # Of the bias that remains.
}


def _neighbours(values: Any, width: int) -> Any:
    """(..., N, C) to (..., N, width, C), repeating the first and last."""
    count = values.shape[-2]
    return values[..., np.clip(np.arange(count)[:, None] + np.arange(width) - width // 2, 0, count - 1), :]


def inputs(samples: Any, xp: Any) -> Any:
    """The samples, and the log of their vibration."""
    count = samples.shape[-2]
    middle = np.clip(np.arange(count), 1, max(count - 2, 1))
    before, at, after = (samples[..., np.clip(middle + k, 0, count - 1), :] for k in (-1, 0, 1))
    return xp.concatenate([samples, xp.log(abs(before - 2 * at + after) + 1e-3)], -1)


def forward(
    tensors: Mapping[str, Any], samples: Any, xp: Any, gru_uncertainty: bool = False
) -> tuple[Any, Any]:
    """From (..., N, 6) raw samples: the corrected ones, and their squared noise densities.

    `xp` is numpy or torch. `gru_uncertainty` is the ablation that reads the GRU, as AirIMU does.
    """

    def layer(name: str, values: Any) -> Any:
        return values @ tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def convolve(name: str, values: Any, width: int) -> Any:
        return xp.tanh(layer(name, _neighbours(values, width).reshape(*values.shape[:-1], -1)))

    count = samples.shape[-2]
    encoded = convolve("cnn1", (inputs(samples, xp) - tensors["input.mean"]) / tensors["input.scale"], 5)
    blocks = np.minimum(np.arange(-(-count // POOL) * POOL), count - 1).reshape(-1, POOL)
    encoded = convolve("cnn2", encoded[..., blocks, :].mean(-2), 3)

    driven, hidden, states = layer("gru.input", encoded), 0 * encoded[..., 0, :], []
    for step in range(len(blocks)):
        new, old = driven[..., step, :], layer("gru.hidden", hidden)
        gates = 0.5 + 0.5 * xp.tanh(0.5 * (new[..., : 2 * _WIDTH] + old[..., : 2 * _WIDTH]))
        candidate = xp.tanh(new[..., 2 * _WIDTH :] + gates[..., :_WIDTH] * old[..., 2 * _WIDTH :])
        hidden = candidate + gates[..., _WIDTH:] * (hidden - candidate)
        states.append(hidden)
    remembered = xp.stack(states, -2)

    spread = np.arange(count) // POOL
    correction = tensors["correction.scale"] * xp.tanh(layer("correction", remembered))
    log_noise = layer(
        "uncertainty2", xp.tanh(layer("uncertainty1", remembered if gru_uncertainty else encoded))
    )
    return samples + layer("affine", samples) + correction[..., spread, :], xp.exp(log_noise)[..., spread, :]
