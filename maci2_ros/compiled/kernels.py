"""Marks the functions to compile, and binds Python's calls to their machine code."""

import linecache
import zlib
from collections.abc import Callable, Iterator
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numpy as np

from maci2_ros.base.errors import InputError
from maci2_ros.compiled import processor
from maci2_ros.compiled.arguments import Layout, converters

SOURCES: dict[Any, Any] = {}
"""Each kernel's plain function, by what its name is bound to."""

_BINDERS: list[Callable[[], object]] = []


def load() -> None:
    """Bind the kernels that have been imported, so that a stale build shows before any data comes."""
    for bind in _BINDERS:
        bind()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled into the kernels that call it. Called from Python, it is interpreted."""
    SOURCES[function] = function
    return function


def exported[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that Python calls too, with the types of its annotations. It releases the GIL."""

    @cache
    def bound() -> tuple[Any, list[Any]]:
        return _machine_code(function), converters(function)

    @wraps(function)
    def call(*values: Any) -> Any:
        code, conversions = bound()
        return code(*[convert(value) for convert, value in zip(conversions, values, strict=True)])

    SOURCES[call] = function
    _BINDERS.append(bound)
    return cast(Function, call)


def library_of(function: Any) -> str:
    folder = function.__module__.split(".")[1]
    return f"_{folder}" if folder in ("frontend", "estimator", "simulation") else "_common"


def symbol_of(function: Any) -> str:
    """It changes with all that is compiled in, so a library of other source is never called."""
    return f"{function.__name__}_{_checksum(function) ^ _compiler_checksum():08x}"


@cache
def _compiler_checksum() -> int:
    files = (Path(__file__).with_name(name) for name in ("build.py", "products.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


@cache
def _checksum(function: Any) -> int:
    code = function.__code__
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno + 1 :]
    source = lines[0] + "".join(takewhile(lambda line: line[0] in " )\n", lines[1:]))
    layouts = [each for each in converters(function) if isinstance(each, Layout)]
    parts = [source.strip(), *map(_describe, [*_globals_used(function), *layouts])]
    return zlib.crc32(repr(parts).encode())


def _globals_used(function: Any) -> Iterator[Any]:
    names = sorted(set(function.__code__.co_names))
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        if not isinstance(value, ModuleType):
            yield value
        elif value is not np:
            yield from (vars(value)[name] for name in names if name in vars(value))


def _describe(value: Any) -> object:
    """Alike under every NumPy: pip builds with the latest, and ROS may run with an older one."""
    if isinstance(value, Layout):
        return np.dtype(value.dtype).descr, value.dimensions
    if callable(value):
        return _checksum(SOURCES[value]) if value in SOURCES else value.__name__
    return np.asarray(value, np.float32).tobytes()  # Without the last digits, which may differ.


def _machine_code(function: Any) -> Any:
    try:
        return getattr(_library(library_of(function)), symbol_of(function))
    except (ModuleNotFoundError, AttributeError):
        raise InputError(
            f"{function.__module__} was not compiled from this source, for this Python: "
            "run `make setup`, or build or install maci2_ros again"
        ) from None


@cache
def _library(name: str) -> ModuleType:
    if (found := find_spec(f"{__package__}.{name}")) and found.origin:
        processor.require_suitable(Path(found.origin).parent)
    return import_module(f"{__package__}.{name}")
