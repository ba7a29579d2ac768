"""The types of an exported kernel's arguments. Machine code checks nothing, so they are enforced here."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import DTypeLike

_T = TypeVar("_T")
InPlace = Annotated[_T, "in place"]
"""An array that the kernel changes. It is never converted, since the change would go to the copy."""


@dataclass(frozen=True, slots=True)
class Layout:
    """Annotates an array in C order; with no dimensions, one record."""

    dtype: DTypeLike
    dimensions: int

    def __call__(self, value: Any) -> Any:
        array = np.ascontiguousarray(value, self.dtype)
        if array.ndim != self.dimensions:
            raise TypeError(f"expected {self.dimensions} dimensions, not the shape {array.shape}")
        return array


class _Exact(Layout):
    def __call__(self, value: Any) -> Any:
        flags = value.flags
        if value.dtype != self.dtype or value.ndim != self.dimensions or not flags.c_contiguous:
            raise TypeError(f"expected {self}, not {value.dtype} with the strides {value.strides}")
        if not flags.writeable:
            raise TypeError("the array is read-only")
        return value


def converters(function: Any) -> list[Any]:
    """For each argument: a `Layout`, or the type of a number or of a tuple of floats."""
    return [_converter(hint) for name, hint in function.__annotations__.items() if name != "return"]


def _converter(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return hint
    _, layout, *in_place = get_args(hint)
    is_record = np.dtype(layout.dtype).names
    return _Exact(layout.dtype, layout.dimensions) if in_place or is_record else layout
