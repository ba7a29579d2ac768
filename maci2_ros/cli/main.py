"""Parses the command line, and turns every outcome into an exit code."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence

from maci2_ros.base.errors import InputError
from maci2_ros.cli import calibrate, demo, evaluate, interruption, run, simulate, train
from maci2_ros.cli.printing import discard_output
from maci2_ros.cli.threads import use_one_thread


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="maci2", description="Visual-inertial initialization from one camera or two, and an IMU."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, calibrate, evaluate, simulate, train, demo):
        command = commands.add_parser(
            module.__name__.rsplit(".", 1)[1], help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    options = parser.parse_args(arguments)
    interruption.catch_signals()
    try:
        code = _execute(options)
    except BaseException:
        if not interruption.exit_code():
            raise
    return interruption.exit_code() or code


def _execute(options: argparse.Namespace) -> int:
    gc.set_threshold(100_000)  # Loading the libraries makes many lasting objects, and little garbage.
    try:
        use_one_thread()
        code = int(options.execute(options))
        print(end="", flush=True)  # Unlike `sys.stdout.flush`, it allows for a closed one.
    except BrokenPipeError:  # The reader left while there was still work to do.
        discard_output()
        return 128 + signal.SIGPIPE
    except (InputError, OSError) as error:
        print(f"maci2: {error}", file=sys.stderr)
        return 2
    return code
