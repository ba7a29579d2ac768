"""Initialize from a recording, with no ROS."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from maci2_ros.cli.interruption import collect, say_kept
from maci2_ros.cli.options import add_run_options, configuration_options
from maci2_ros.cli.printing import print_result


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
    from tqdm import tqdm

    from maci2_ros.base.output import partial_path
    from maci2_ros.io.trajectory_file import check_destination, write_lines
    from maci2_ros.pipeline.offline import run

    poses: list[str] = []
    if options.trajectory:
        check_destination(options.trajectory)
    updates = run(
        options.recording,
        start=options.start,
        duration=options.duration,
        on_odometry=options.trajectory and (lambda odometry: poses.append(odometry.to_tum())),
        **configuration_options(options),
    )
    reason = "no keyframe interval has both images and IMU samples: is the recording too short?"

    def accepted() -> Iterator[str]:
        nonlocal reason
        for update in tqdm(updates, unit=" keyframes", leave=False, disable=None):
            reason = update.waiting_for
            if update.notice:
                tqdm.write(f"maci2: {update.notice}", sys.stderr)
            if update.state:
                yield json.dumps(update.state.to_json())

    # States are printed at the end, so that a recording which turns out to be damaged gives none.
    states, finished = collect(accepted())
    if not states:
        print(f"maci2: {f'no state was accepted: {reason}' if finished else 'interrupted'}", file=sys.stderr)
        return 1
    trajectory = options.trajectory and (options.trajectory if finished else partial_path(options.trajectory))
    try:
        if trajectory:
            write_lines(trajectory, poses)
    finally:
        print_result("\n".join(states) if options.json else _table(map(json.loads, states)))
    if not finished:
        say_kept("these are the states so far" + (f", and {trajectory} has the poses" if trajectory else ""))
    elif reason:
        print(f"maci2: the last state was withdrawn: {reason}", file=sys.stderr)
    return 0


def vector(values: Iterable[float], digits: int = 3) -> str:
    return " ".join(f"{value:{digits + 4}.{digits}f}" for value in values)


def _table(states: Iterable[dict[str, Any]]) -> str:
    lines = [f"{'stamp, s':>14}  {'gravity, m/s²':>23} {'± deg':>6}  {'velocity, m/s':>23} {'± m/s':>6}"]
    for state in states:
        lines.append(
            f"{state['stamp_ns'] / 1e9:14.3f}  {vector(state['gravity'])} {state['gravity_sigma_deg']:6.2f}  "
            f"{vector(state['velocity'])} {state['velocity_sigma']:6.3f}"
        )
    lines.append(f"gyro bias  {vector(state['gyro_bias'], 4)} rad/s")
    lines.append(f"accel bias {vector(state['accel_bias'], 4)} m/s²")
    return "\n".join(lines)
