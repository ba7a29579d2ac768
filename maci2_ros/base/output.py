"""Everything that we write appears whole or not at all, through `whole`."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from maci2_ros.base.errors import InputError


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A scratch path, for a file or a folder, that becomes `path` if the block ends without an error."""
    try:
        if is_stream(path):
            yield path
            return
        target = path.resolve()  # A link stays a link.
        with TemporaryDirectory(dir=target if target.is_dir() else target.parent, prefix=".maci2.") as folder:
            yield (scratch := Path(folder, target.name))
            _move(scratch, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}") from None


def _move(scratch: Path, target: Path) -> None:
    if scratch.is_dir() and target.is_dir():  # It may be a mount point, or a shell's working folder.
        for part in list(scratch.iterdir()):
            part.replace(target / part.name)
        return
    if scratch.is_file():
        with scratch.open("rb") as written:
            os.fsync(written.fileno())  # Or a power cut could leave the new name on an empty file.
    if target.exists():
        shutil.copymode(target, scratch)
    scratch.replace(target)


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which cannot be replaced."""
    return path.is_fifo() or path.is_char_device() or path.parent in (Path("/dev"), Path("/dev/fd"))


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """None is replaced until all are written."""
    with ExitStack() as stack:
        for file, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            stack.enter_context(whole(file)).write_bytes(data)


def write_file(file: Path, content: str | bytes) -> None:
    write_files({file: content})


def check_writable(file: Path, what: str) -> None:
    """Before a long run, whose result would otherwise be lost."""
    if is_stream(file):
        return
    folder = file.resolve().parent
    if file.is_dir() or not folder.is_dir():
        raise InputError(f"{what} must be a file in a folder that exists, not {file}")
    if not os.access(folder, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise InputError(f"{what} cannot be written to {file}: permission denied")


def check_writable_folder(folder: Path) -> None:
    """The same for a folder, which need not exist yet."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder} cannot be written: {nearest} is not a folder that you may write in")


def partial_path(path: Path) -> Path:
    """Where an interrupted command puts what it has, which must neither look whole nor replace what is."""
    if is_stream(path):
        return path
    path = Path(os.path.abspath(path))
    return path.with_name(f"{path.stem}.partial{path.suffix}")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """As `whole`, but nothing is ever overwritten."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty: give another folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole(path) as folder:
        yield folder
