"""Which processors the libraries are for: a whole family, since a wheel or an image may be copied."""

import os
from pathlib import Path

import numpy as np

from maci2_ros.base.errors import InputError

BUILT_FOR = "processor.txt"
GENERIC = "generic"
"""The architecture's baseline. On 64-bit ARM that has vector instructions and fused multiply-add."""
_WIDE = "x86-64-v3"


def best_here() -> str:
    """As LLVM names it."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    present = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return _WIDE if present & {"AVX2", "X86_V3"} else GENERIC  # NumPy 2.4 renamed it.


def wanted() -> str:
    return os.environ.get("MACI2_CPU") or best_here()


def require_suitable(folder: Path) -> None:
    if (folder / BUILT_FOR).read_text() == _WIDE != best_here():
        raise InputError(
            "maci2_ros was built for processors with AVX2, which this one lacks: "
            f"build it here, or with MACI2_CPU={GENERIC}"
        )
