"""`python -m maci2_ros.compiled.build [FOLDER]` compiles the libraries that are missing or out of date.

numba runs here alone. What it writes needs only NumPy.
"""

import os
import sys
import sysconfig
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
from tqdm import tqdm

from maci2_ros.base.parallel import cores
from maci2_ros.compiled import processor
from maci2_ros.compiled.arguments import Layout, converters
from maci2_ros.compiled.kernels import SOURCES, library_of, symbol_of

PACKAGE = Path(__file__).parents[1]
_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
_PROGRESS = "Compiling, which takes a minute or two: {n} of {total} libraries after {elapsed}"
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},  # Sums may be reordered; NaN keeps its meaning.
    "error_model": "numpy",
    "forceinline": True,  # It lets numba drop the reference counting of array views, which halves some loops.
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def exports() -> dict[str, list[Any]]:
    """Each library's functions."""
    for file in sorted(PACKAGE.glob("*/**/*.py")):
        if "\n@exported\n" in file.read_text(encoding="utf-8"):
            import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
    libraries = defaultdict(list)
    for bound, function in SOURCES.items():
        if bound is not function:
            libraries[library_of(function)].append(function)
    return libraries


def build(folder: Path) -> None:
    cpu, built_for = processor.wanted(), folder / processor.BUILT_FOR
    folder.mkdir(parents=True, exist_ok=True)
    if not built_for.exists() or built_for.read_text() != cpu:
        for library in folder.glob("*.so"):
            library.unlink()
        built_for.write_text(cpu)
    sizes = {name: len(functions) for name, functions in exports().items() if _stale(folder, name, functions)}
    if not sizes:
        return
    if not find_spec("numba"):
        sys.exit("Compiling maci2_ros needs numba: pip install --only-deps 'PATH/TO/maci2_ros[build]'")
    os.environ |= {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    with ProcessPoolExecutor(min(cores(), len(sizes)), max_tasks_per_child=1) as pool:
        largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
        jobs = [pool.submit(_compile, folder, name, cpu) for name in largest_first]
        # colcon would report what goes to stderr as a warning.
        for job in tqdm(as_completed(jobs), total=len(jobs), bar_format=_PROGRESS, file=sys.stdout):
            job.result()


def _stale(folder: Path, name: str, functions: list[Any]) -> bool:
    library = folder / (name + _SUFFIX)
    content = library.read_bytes() if library.exists() else b""
    return any(symbol_of(function).encode() not in content for function in functions)


def _compile(folder: Path, name: str, cpu: str) -> None:
    import numba

    with warnings.catch_warnings(action="ignore", category=numba.NumbaPendingDeprecationWarning):
        from numba import pycc
    from maci2_ros.compiled.products import replace_matmul

    replace_matmul(_OPTIONS)
    functions = {symbol_of(function): function for function in exports()[name]}
    compiled = {id(bound): numba.njit(function, **_OPTIONS) for bound, function in SOURCES.items()}
    for module in [module for key, module in sys.modules.items() if key.startswith(PACKAGE.name)]:
        vars(module).update({key: compiled[id(v)] for key, v in vars(module).items() if id(v) in compiled})
    # pycc takes no options for the functions that it exports.
    flags = pycc.compiler.Flags()
    flags.release_gil = flags.no_cfunc_wrapper = True
    flags.fastmath, flags.error_model = _OPTIONS["fastmath"], _OPTIONS["error_model"]
    pycc.compiler.Flags = flags.copy
    library = pycc.CC(name)
    library.target_cpu = cpu
    for symbol, function in functions.items():
        library.export(symbol, tuple(map(_numba_type, converters(function))))(function)
    with TemporaryDirectory(dir=folder) as scratch:  # A running process keeps the library that it loaded.
        library.output_dir = scratch
        library.compile()
        Path(scratch, library.output_file).replace(folder / library.output_file)


def _numba_type(argument: Any) -> Any:
    import numba

    if isinstance(argument, Layout):
        return numba.typeof(np.zeros((1,) * argument.dimensions, argument.dtype)[()])
    return numba.typeof(tuple(part() for part in get_args(argument)) or argument())


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
