import gc
import json
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from maci2_ros.cli.main import main

MACI2 = [sys.executable, "-m", "maci2_ros"]


def maci2(*arguments):
    return subprocess.run(
        [*MACI2, *map(str, arguments)], capture_output=True, text=True, check=False, timeout=300
    )


def maci2_here(*arguments):
    """In this process, which saves loading the libraries. It misses what C libraries print."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    thresholds = gc.get_threshold()
    try:
        with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
            code = main(list(map(str, arguments)))
    finally:
        gc.set_threshold(*thresholds)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return subprocess.CompletedProcess(arguments, code, stdout.getvalue(), stderr.getvalue())


def json_lines(*arguments, command=maci2):
    result = command(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_refused(result, words):
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
