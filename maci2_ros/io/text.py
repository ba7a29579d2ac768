"""Files, text and YAML documents, as editors save them."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any, TextIO

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from maci2_ros.base.errors import InputError

File = Path | zipfile.Path
_MAX_YAML_BYTES = 1_000_000
_MAX_BYTES = 500_000_000


@contextmanager
def _opened(file: File, limit: int) -> Iterator[IO[bytes]]:
    try:
        size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
        if size > limit:
            raise InputError(
                f"{file} has {size / 1e6:.1f} MB, and the limit for its kind is {limit / 1e6:g} MB"
            )
        with file.open("rb") as stream:
            yield stream
    except (FileNotFoundError, KeyError):
        raise InputError(f"{file} does not exist") from None
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} cannot be read: {error}") from None


def read_bytes(file: File) -> bytes:
    with _opened(file, _MAX_BYTES) as stream:
        return stream.read()


def read_lines(file: File, max_bytes: int) -> Iterator[str]:
    with _opened(file, max_bytes) as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        yield from TextIOWrapper(stream, encoding, errors="replace")


def read_yaml(file: File) -> dict[str, Any]:
    """A mapping. OpenCV's `%YAML:1.0` line and matrix tag are understood."""
    text = "".join(read_lines(file, _MAX_YAML_BYTES))
    text = re.sub(r"^\s*%YAML[: ].*", "", text, count=1).replace("!!opencv-matrix", "")
    try:
        document = YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place, problem = f", line {mark.line + 1}" if mark else "", getattr(error, "problem", error)
        raise InputError(f"{file}{place} is not valid YAML: {' '.join(str(problem).split())}") from None
    if not isinstance(document, dict):
        raise InputError(f"{file} is empty, or holds no `key: value` lines")
    return document


def write_yaml(file: Path | TextIO, document: Mapping[str, Any]) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = None, 200
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(document, file)
