"""Initialize from a recording, with no ROS."""

import argparse
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from maci2_ros.cli.options import add_run_options, configuration_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recording", metavar="RECORDING", help="A ROS 1 bag, a ROS 2 bag, or an ASL folder or zip."
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON line per accepted state.")
    add_run_options(parser)


def execute(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from maci2_ros.pipeline.offline import run

    updates = run(
        options.recording, start=options.start, duration=options.duration, **configuration_options(options)
    )
    # States are printed at the end, so that a recording which turns out to be damaged gives none.
    states, interrupted = [], True
    reason = "no keyframe interval has both stereo images and IMU samples: is the recording too short?"
    with suppress(KeyboardInterrupt):
        for update in tqdm(updates, unit=" keyframes", leave=False, disable=None):
            reason = update.waiting_for
            if update.notice:
                tqdm.write(f"maci2: {update.notice}", sys.stderr)
            if update.state:
                states.append(update.state.to_json())
        interrupted = False
    if not states and not interrupted:
        print(f"maci2: no state was accepted: {reason}", file=sys.stderr)
        return 1
    if states:
        print("\n".join(map(json.dumps, states)) if options.json else _table(states), flush=True)
    if states and reason:
        print(f"maci2: the last state was withdrawn: {reason}", file=sys.stderr)
    return 0


def vector(values: Iterable[float], digits: int = 3) -> str:
    return " ".join(f"{value:{digits + 4}.{digits}f}" for value in values)


def _table(states: list[dict[str, Any]]) -> str:
    lines = [f"{'stamp, s':>14}  {'gravity, m/s²':>23} {'± deg':>6}  {'velocity, m/s':>23} {'± m/s':>6}"]
    lines += [
        f"{state['stamp_ns'] / 1e9:14.3f}  {vector(state['gravity'])} {state['gravity_sigma_deg']:6.2f}  "
        f"{vector(state['velocity'])} {state['velocity_sigma']:6.3f}"
        for state in states
    ]
    lines.append(f"gyro bias  {vector(states[-1]['gyro_bias'], 4)} rad/s")
    lines.append(f"accel bias {vector(states[-1]['accel_bias'], 4)} m/s²")
    return "\n".join(lines)
