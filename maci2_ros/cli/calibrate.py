"""Find the camera-IMU rotation, lever arm and time offset from a recording, with no target and no guess."""

import argparse
import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from maci2_ros.cli.interruption import collect, say_kept
from maci2_ros.cli.options import add_run_options, configuration_options
from maci2_ros.cli.printing import print_result

if TYPE_CHECKING:
    from maci2_ros.estimator.state import State

_REPORT = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", metavar="RECORDING", help="Ten seconds or more of waving the rig about.")
    parser.add_argument(
        "--output", type=Path, default=Path("calibration"), metavar="FOLDER", help="Default: %(default)s."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier result's files.")
    parser.add_argument(
        "--frames",
        nargs=2,
        default=("imu0", "cam0"),
        metavar=("IMU", "CAMERA"),
        help="Frame ids for the TF snippet.",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print the final state as JSON, with the calibration's sigmas."
    )
    add_run_options(parser)


def execute(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from maci2_ros.base.numerics import NS_PER_S
    from maci2_ros.base.output import check_writable_folder, partial_path
    from maci2_ros.configuration.request import configure
    from maci2_ros.estimator.status import Update
    from maci2_ros.evaluation import calibration_report
    from maci2_ros.io.calibration_export import CAMCHAIN, calibration_files, refuse_to_overwrite, save_files
    from maci2_ros.io.messages import ImuSample
    from maci2_ros.io.recording import decoded_ahead, excerpt, open_recording, paired
    from maci2_ros.pipeline.online import Pipeline

    refuse_to_overwrite(options.output, [CAMCHAIN, _REPORT], options.overwrite)
    check_writable_folder(options.output)
    options.calibrate = True
    setup = configure(recording=options.recording, **configuration_options(options))
    recording = open_recording(options.recording, setup.settings)
    pipeline = Pipeline(setup.rig, setup.settings)
    seconds = min((recording.span_ns[1] - recording.span_ns[0]) / NS_PER_S - options.start, options.duration)
    messages = paired(decoded_ahead(excerpt(recording, options.start, options.duration)), lazy=True)
    poses = []

    def follow() -> Iterator[Update]:
        bar = "{l_bar}{bar}| {remaining}{postfix}"
        with tqdm(total=seconds, bar_format=bar, leave=False, disable=None) as progress:
            for message in messages:
                updates = []
                if isinstance(message, ImuSample):
                    updates = pipeline.add_imu(*message)
                elif pose := pipeline.frontend.add(*message):
                    poses.append(pose)
                    updates = pipeline.add_pose(pose)
                    step = (pose.interval.end_ns - pose.interval.start_ns) / NS_PER_S
                    progress.update(min(step, seconds - progress.n))
                for update in updates:
                    progress.set_postfix_str(update.advice or update.waiting_for, refresh=False)
                    yield update

    updates, finished = collect(follow())
    last = next((update for update in reversed(updates) if update.state), None)
    if last is None or last.state is None:
        reason = updates[-1].waiting_for if updates else "no interval has both images and IMU samples"
        print(
            f"maci2: {f'no calibration was found: {reason}' if finished else 'interrupted'}", file=sys.stderr
        )
        return 1

    output = options.output if finished else partial_path(options.output)
    try:
        files = calibration_files(setup.rig, setup.settings, last.state, options.frames)
        files[_REPORT] = calibration_report.render(
            setup.rig, updates, poses, shlex.join(["maci2", *sys.argv[1:]])
        )
        save_files(output, files, options.overwrite or not finished)
    finally:
        print_result(_as_json(last.state) if options.json else _table(last.state))
    if not finished:
        say_kept(f"{output} has the estimate so far")
    if not options.json:
        print_result(f"{last.advice}\nUse it with calibration:={output / CAMCHAIN}")
    return 0


def _as_json(state: "State") -> str:
    from maci2_ros.estimator.smoother.layout import KEYFRAME

    sigmas = state.covariance.diagonal()[KEYFRAME:] ** 0.5
    return json.dumps(state.to_json() | {"calibration_sigmas": sigmas.tolist()})


def _table(state: "State") -> str:
    from maci2_ros.evaluation.calibration_report import parameter_rows

    rows = parameter_rows(state)
    return "\n".join(f"{name:12} {value:>12} {sigma:>10}  {seen}" for name, value, sigma, seen in rows)
