"""Standard output, whose reader may leave early."""

import os
import sys


def print_result(text: str) -> None:
    """A reader that has left, such as `head`, has what it wanted, and the command goes on to its end."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        discard_output()


def discard_output() -> None:
    """Or Python would complain of what it cannot flush at its exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def output_is_piped() -> bool:
    return sys.stdout is not None and not (sys.stdout.isatty() or sys.stdout.seekable())
