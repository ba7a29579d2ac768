"""Finds a recording in a zip, or in a zip of zips."""

import os
import shutil
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile, gettempdir
from typing import IO

from maci2_ros.base.errors import InputError
from maci2_ros.io.text import opened

_MAX_INNER_BYTES = 20_000_000_000
_MAX_INFLATION = 100  # A zip of images hardly shrinks in another.
_MAX_LISTED = 20


def zip_of(path: Path) -> Path | None:
    """The zip that `path` is, or names a part of, as `machine_hall.zip/MH_01_easy` does."""
    return next((p for p in (path, *path.parents) if p.suffix.lower() == ".zip" and p.is_file()), None)


def find_in_zip(path: Path, markers: Sequence[str]) -> zipfile.Path:
    """The one folder that `path` can mean, of those that hold one of the `markers`."""
    file = zip_of(path)
    assert file is not None
    archive, wanted = open_zip(file, file), "/".join(path.relative_to(file).parts)
    found = _recordings(archive, markers)
    chosen = [name for name in found if not wanted or f"/{wanted.removesuffix('.zip')}/" in _title(name)]
    if len(chosen) != 1:
        raise InputError(_choices(file, wanted, chosen or found, markers))
    if not _is_zip(chosen[0]):
        return zipfile.Path(archive, chosen[0])
    inner = _unpacked(file, chosen[0], file.stat().st_mtime_ns, os.getpid())
    folders = [name for name in _recordings(inner, markers) if not _is_zip(name)]
    if len(folders) != 1:
        raise InputError(
            f"{inner.filename} holds {len(folders)} recordings, and a zip within a zip must hold one, in no "
            f"further zip: unpack {file.name}"
        )
    return zipfile.Path(inner, folders[0])


def open_zip(source: Path | IO[bytes], name: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, OSError):
        raise InputError(f"{name} is not a zip file, or is cut short") from None
    archive.filename = str(name)
    return archive


def free_temporary_space() -> None:
    """For a process that has read all that it needs of a zip of zips, and runs on."""
    _unpacked.cache_clear()


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _recordings(archive: zipfile.ZipFile, markers: Sequence[str]) -> list[str]:
    """The folders that hold a marker; or, if there are none, the zips."""
    names = [name for name in archive.namelist() if not PurePosixPath(name).name.startswith("._")]  # macOS's.
    folders = {name.removesuffix(m) for name in names for m in markers if f"/{name}".endswith(f"/{m}")}
    return sorted(folders or filter(_is_zip, names))


def _title(name: str) -> str:
    """With a slash on each side, and without what all recordings have."""
    return f"/{name[:-4] if _is_zip(name) else name.removesuffix('mav0/').rstrip('/')}/"


def _choices(file: Path, wanted: str, names: Sequence[str], markers: Sequence[str]) -> str:
    if not names:
        return f"{file} holds no recording: it has no {' or '.join(markers)}. A bag must be unpacked"
    titles = [_title(name).strip("/") for name in names]
    short = [title.rpartition("/")[2] for title in titles]
    titles = short if len(set(short)) == len(short) else titles
    listed = ", ".join(titles[:_MAX_LISTED]) + (", ..." if len(titles) > _MAX_LISTED else "")
    return (
        f"{file} holds {'no single ' + wanted + ', but ' if wanted else ''}{listed}: "
        f"name one, as in {file / titles[0]}"
    )


@lru_cache(maxsize=1)
def _unpacked(file: Path, name: str, _modified_ns: int, _process: int) -> zipfile.ZipFile:
    """In a temporary file, since each step back in a packed one would unpack it from its start again.

    The file has no name, so it goes with the process. A forked one would share its position.
    """
    member = zipfile.Path(open_zip(file, file), name)
    sizes = member.root.getinfo(name)
    with opened(member, min(_MAX_INNER_BYTES, _MAX_INFLATION * sizes.compress_size)) as packed:
        if sizes.file_size > shutil.disk_usage(gettempdir()).free:
            raise InputError(
                f"{member} needs {sizes.file_size / 1e9:.1f} GB in {gettempdir()}, which has less: set "
                f"TMPDIR to another folder, or unpack {file.name}"
            )
        copy = TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(packed, copy)
    return open_zip(copy, file / name)
