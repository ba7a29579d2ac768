"""Initialize from a recording, with no ROS."""

import argparse
import json
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from maci2_ros.base.errors import InputError
from maci2_ros.cli.interruption import completes, say_kept, uninterrupted
from maci2_ros.cli.options import add_run_options, configuration_options
from maci2_ros.cli.printing import discard_output, output_is_piped, print_result

if TYPE_CHECKING:
    from maci2_ros.estimator.state import State
    from maci2_ros.estimator.status import Update

_HEADING = f"{'stamp, s':>14}  {'gravity, m/s²':>23} {'± deg':>6}  {'velocity, m/s':>23} {'± m/s':>6}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recording", metavar="RECORDING", help="A ROS 1 bag, a ROS 2 bag, or a data set's folder or zip."
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON line per accepted state.")
    parser.add_argument(
        "--trajectory",
        type=lambda text: Path(text).expanduser(),
        metavar="FILE",
        help="Also write the IMU's pose at each of its samples: t x y z qx qy qz qw.",
    )
    add_run_options(parser)


def execute(options: argparse.Namespace) -> int:
    from maci2_ros.base.output import partial_path
    from maci2_ros.io.trajectory_file import check_destination, write_lines

    if options.trajectory:
        check_destination(options.trajectory)
    output, failed = _Output(options.json), False
    try:
        finished = completes(lambda: _stream(options, output))
    except (InputError, OSError) as error:
        if not output.last:
            raise
        print(f"maci2: {error}", file=sys.stderr)
        finished, failed = False, True
    if not output.last:
        why = f"no state was accepted: {output.waiting_for}" if finished else "interrupted"
        print(f"maci2: {why}", file=sys.stderr)
        return 1

    trajectory = options.trajectory and (options.trajectory if finished else partial_path(options.trajectory))
    try:
        if trajectory:
            write_lines(trajectory, output.poses)
    finally:
        if not options.json:
            print_result(_biases(output.last))
    poses = f", and {trajectory} has the poses" if trajectory else ""
    if failed:
        print(
            f"maci2: stopped early: the states so far hold, as they use only earlier data{poses}",
            file=sys.stderr,
        )
        return 2
    if not finished:
        say_kept(f"these are the states so far{poses}")
    elif output.waiting_for:
        print(f"maci2: the last state was withdrawn: {output.waiting_for}", file=sys.stderr)
    return 0


class _Output:
    """Prints each state as it comes, and keeps what the end of the run needs."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self.last: State | None = None
        self.waiting_for = "no keyframe interval has both images and IMU samples: is the recording too short?"
        self.poses: list[str] = []
        self.reader_left = False

    def add(self, update: "Update") -> None:
        self.waiting_for = update.waiting_for
        if not (state := update.state):
            return
        line = json.dumps(state.to_json()) if self._as_json else _row(state)
        try:
            print(line if self._as_json or self.last else f"{_HEADING}\n{line}", flush=True)
        except BrokenPipeError:
            discard_output()
            self.reader_left = True
        self.last = state


def _stream(options: argparse.Namespace, output: _Output) -> None:
    from maci2_ros.cli.progress import Progress
    from maci2_ros.configuration.request import configure
    from maci2_ros.pipeline.offline import play
    from maci2_ros.pipeline.online import Pipeline

    setup = configure(recording=options.recording, **configuration_options(options))
    playback = play(options.recording, setup.settings, options.start, options.duration)
    pipeline = Pipeline(setup.rig, setup.settings)
    keep_pose = options.trajectory and (lambda odometry: output.poses.append(odometry.to_tum()))
    # A pipe's reader may write to the terminal at any moment, and so into the bar.
    with closing(Progress(playback, wanted=not output_is_piped())) as progress:
        for update in pipeline.run(progress.messages(), keep_pose):
            progress.tell(update)
            with uninterrupted(), progress.aside():
                output.add(update)
            if output.reader_left and not options.trajectory:
                return


def vector(values: Iterable[float], digits: int = 3) -> str:
    return " ".join(f"{value:{digits + 4}.{digits}f}" for value in values)


def _row(state: "State") -> str:
    return (
        f"{state.stamp_ns / 1e9:14.3f}  {vector(state.gravity)} {state.gravity_sigma_deg:6.2f}  "
        f"{vector(state.velocity)} {state.velocity_sigma:6.3f}"
    )


def _biases(state: "State") -> str:
    return f"gyro bias  {vector(state.gyro_bias, 4)} rad/s\naccel bias {vector(state.accel_bias, 4)} m/s²"
