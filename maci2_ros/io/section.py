"""Checked access to the values of a YAML or JSON file."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.base.numerics import Array
from maci2_ros.geometry.rotations import transform
from maci2_ros.io.text import File, read_json, read_yaml


@dataclass(frozen=True)
class Section:
    """A mapping from a file. Each error says where in the file it is."""

    values: Mapping[str, Any]
    where: str

    @staticmethod
    def open(file: File) -> "Section":
        return Section((read_json if file.suffix.lower() == ".json" else read_yaml)(file), str(file))

    def section(self, key: str, why: str = "a camera's calibration is needed") -> "Section":
        if not isinstance(self.values.get(key), dict):
            raise InputError(f"{self.where} has no `{key}:` section; {why}")
        return Section(self.values[key], f"{self.where}, {key}")

    def entries(self, key: str, name: str) -> "Section":
        """A list, as a mapping from `name` with 0, 1 and so on after it."""
        if not isinstance(items := self.values[self.key(key)], list):
            raise InputError(f"{self.where}: {key} must be a list, not {reprlib.repr(items)}")
        return Section({f"{name}{k}": item for k, item in enumerate(items)}, f"{self.where}, {key}")

    def renamed(self, names: Iterable[str], old_names: Iterable[str]) -> "Section":
        """Only those of `old_names` that are present."""
        pairs = zip(names, old_names, strict=True)
        return Section({name: self.values[old] for name, old in pairs if old in self.values}, self.where)

    def key(self, *spellings: str) -> str:
        """The first of `spellings` that is present."""
        for spelling in spellings:
            if spelling in self.values:
                return spelling
        raise InputError(f"{self.where} has no {' or '.join(spellings)}")

    def numbers(self, key: str, counts: Sequence[int]) -> Array:
        value = self.values[self.key(key)]
        try:
            numbers = np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
        except (KeyError, TypeError, ValueError):
            numbers = np.full(1, np.nan)
        if len(numbers) not in counts or not np.isfinite(numbers).all():
            listed = " or ".join(map(str, counts)) if len(counts) < 4 else f"up to {max(counts)}"
            wanted = "a number" if counts == (1,) else f"{listed} numbers"
            raise InputError(f"{self.where}: {key} must be {wanted}, not {reprlib.repr(value)}")
        return numbers

    def number(self, key: str, default: float) -> float:
        return float(self.numbers(key, (1,))[0]) if key in self.values else default

    def each(self, keys: str) -> list[float]:
        """The number under each of the keys, which have spaces between them."""
        return [float(self.numbers(key, (1,))[0]) for key in keys.split()]

    def matrix(self, key: str, size: int) -> Array:
        return self.numbers(key, (size * size,)).reshape(size, size)

    def rotation(self, key: str) -> Array:
        if (R := _nearest_rotation(self.matrix(key, 3))) is None:
            raise InputError(f"{self.where}: {key} is not a rotation matrix")
        return R

    def transform(self, key: str) -> Array:
        """Its last row may be left out."""
        T = self.numbers(key, (12, 16)).reshape(-1, 4)
        if (R := _nearest_rotation(T[:3, :3])) is None or not np.allclose(T[3:], (0, 0, 0, 1)):
            raise InputError(f"{self.where}: {key} is not a rigid transform, written row by row")
        return transform(R, T[:3, 3])


def _nearest_rotation(matrix: Array) -> Array | None:
    """None if it is further from one than rounding explains."""
    left, stretches, right = np.linalg.svd(matrix)
    return None if np.abs(stretches - 1).max() > 0.01 or np.linalg.det(matrix) < 0 else left @ right
