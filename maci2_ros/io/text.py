"""Files, text, YAML and JSON, as editors save them."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import IO, Any

import charset_normalizer
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node
from ruamel.yaml.representer import SafeRepresenter

from maci2_ros.base.errors import InputError
from maci2_ros.base.output import write_file

File = Path | zipfile.Path
_MAX_DOCUMENT_BYTES = 1_000_000
_MAX_BYTES = 500_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp850"]  # The last takes any bytes in a comment.
# What OpenCV's YAML has and YAML lacks: its first line, its matrix tag, and no space after a key.
_OPENCV_MARKS = re.compile(r"^ *%YAML[: ].*|!!opencv-matrix", re.MULTILINE)
_CRAMPED_KEY = re.compile(r"^( *[\w.]+:)(?=[-+.\d\[\"])", re.MULTILINE)


@contextmanager
def opened(file: File, limit: int) -> Iterator[IO[bytes]]:
    """A file of more than `limit` bytes is refused unread."""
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
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} cannot be read: {error}") from None


def read_bytes(file: File, limit: int = _MAX_BYTES) -> bytes:
    with opened(file, limit) as stream:
        return stream.read()


def read_text(file: File, limit: int = _MAX_DOCUMENT_BYTES) -> str:
    text = charset_normalizer.from_bytes(read_bytes(file, limit), cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise InputError(f"{file} is not text: save it as UTF-8")
    return str(text)


def read_yaml(file: File) -> dict[str, Any]:
    """A mapping, in YAML or in OpenCV's dialect of it."""
    text = _CRAMPED_KEY.sub(r"\1 ", _OPENCV_MARKS.sub("", "\n".join(read_text(file).splitlines())))
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        fits = _has_at_most(root, _MAX_DOCUMENT_BYTES)
        document = yaml.constructor.construct_document(root) if root and fits else None
    except (YAMLError, RecursionError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place, problem = f", line {mark.line + 1}" if mark else "", getattr(error, "problem", error)
        raise InputError(f"{file}{place} is not valid YAML: {' '.join(str(problem).split())}") from None
    if not fits:
        raise InputError(f"{file} would pass {_MAX_DOCUMENT_BYTES / 1e6:g} MB with its aliases written out")
    return _mapping(document, file)


def _has_at_most(root: Node | None, size: int) -> bool:
    """In values and characters. An alias counts each time, since a few lines of them can make billions."""
    waiting = [root] if root else []
    while waiting and size >= 0:
        node = waiting.pop()
        size -= len(node.value)
        if isinstance(node, CollectionNode):
            waiting += chain(*node.value) if isinstance(node, MappingNode) else node.value
    return size >= 0


def read_json(file: File) -> dict[str, Any]:
    try:
        return _mapping(json.loads(read_text(file)), file)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None


def _mapping(document: Any, file: File) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError(f"{file} is empty, or holds no `key: value` lines")
    return document


class _PointedFloats(SafeRepresenter):
    """Kalibr reads YAML 1.1, to which 2e-05 is text and 2.0e-05 a number."""

    def represent_float(self, data: float) -> Any:
        node = super().represent_float(data)
        node.value = node.value if "." in node.value else node.value.replace("e", ".0e")
        return node


_PointedFloats.add_representer(float, _PointedFloats.represent_float)


def yaml_text(document: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _PointedFloats, None, 200
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(document, text)
    return text.getvalue()


def write_yaml(file: Path, document: Mapping[str, Any]) -> None:
    write_file(file, yaml_text(document))
