import json
import subprocess
import sys

MACI2 = [sys.executable, "-m", "maci2_ros"]


def maci2(*arguments):
    return subprocess.run(
        [*MACI2, *map(str, arguments)], capture_output=True, text=True, check=False, timeout=300
    )


def json_lines(*arguments):
    result = maci2(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_refused(result, words):
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
