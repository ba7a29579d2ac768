"""Model files: safetensors, with a kind and a format version. Opening one runs no code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.base.output import write_file

MODELS = Path(__file__).parent
FORMAT_VERSION = 1
_MAX_BYTES = 100_000_000


@dataclass(frozen=True, eq=False)
class Weights:
    tensors: dict[str, Array]
    about: dict[str, Any]
    """Whatever else the model needs, and how it was made."""


def load_weights(path: Path, kind: str, shapes: Mapping[str, tuple[int, ...]]) -> Weights:
    """A file of this `kind`, with exactly these tensors."""
    if not path.is_file():
        raise InputError(f"the {kind} model {path} does not exist")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than any {kind} model: the limit is {_MAX_BYTES // 10**6} MB")
    try:
        with safe_open(path, "numpy") as file:
            header, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        about = json.loads(header.get("about", "{}"))
    except (SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a safetensors file, or is cut short: {error}") from None
    if header.get("kind") != kind:
        raise InputError(f"{path} is not a maci2 {kind} model; its kind is {header.get('kind')}")
    if header.get("format_version") != str(FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {header.get('format_version')}, and this release reads "
            f"{FORMAT_VERSION}: update maci2_ros"
        )
    if {name: tensor.shape for name, tensor in tensors.items()} != shapes or not all(
        np.isfinite(t).all() for t in tensors.values()
    ):
        raise InputError(f"{path} is damaged: its tensors are not those of a {kind} model")
    return Weights(tensors, about)


def save_weights(path: Path, kind: str, weights: Weights) -> None:
    header = {"kind": kind, "format_version": str(FORMAT_VERSION), "about": json.dumps(weights.about)}
    tensors = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in weights.tensors.items()}
    write_file(path, save(tensors, header))
