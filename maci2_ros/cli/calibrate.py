"""Find the camera-IMU rotation, lever arm and time offset from a recording, with no target and no guess."""

import argparse
import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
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
    from maci2_ros.base.output import check_writable_folder, partial_path
    from maci2_ros.cli.progress import Progress
    from maci2_ros.configuration.request import configure
    from maci2_ros.estimator.status import Update
    from maci2_ros.evaluation import calibration_report, calibration_summary
    from maci2_ros.io.calibration_export import CAMCHAIN, calibration_files, refuse_to_overwrite, save_files
    from maci2_ros.io.messages import ImuSample
    from maci2_ros.pipeline.offline import play
    from maci2_ros.pipeline.online import Pipeline

    refuse_to_overwrite(options.output, [CAMCHAIN, _REPORT], options.overwrite)
    check_writable_folder(options.output)
    options.calibrate = True
    setup = configure(recording=options.recording, **configuration_options(options))
    playback = play(options.recording, setup.settings, options.start, options.duration)
    pipeline = Pipeline(setup.rig, setup.settings)
    poses = []

    def follow() -> Iterator[Update]:
        with closing(Progress(playback)) as progress:
            for message in progress.messages():
                updates = []
                if isinstance(message, ImuSample):
                    updates = pipeline.add_imu(*message)
                elif pose := pipeline.frontend.add(*message):
                    poses.append(pose)
                    updates = pipeline.add_pose(pose)
                for update in updates:
                    progress.tell(update)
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
        command = shlex.join(["maci2", *sys.argv[1:]])
        files[_REPORT] = calibration_report.render(setup, updates, poses, command, finished)
        save_files(output, files, options.overwrite or not finished)
    finally:
        print_result(_as_json(last.state) if options.json else calibration_summary.table(last.state, setup))
    if not finished:
        say_kept(f"{output} has the estimate so far")
    if not options.json:
        findings = [finding.sentence for finding in calibration_summary.findings(updates, setup)]
        print_result("\n".join([*findings, f"Use it with calibration:={output / CAMCHAIN}"]))
    return 0


def _as_json(state: "State") -> str:
    from maci2_ros.estimator.smoother.layout import KEYFRAME

    sigmas = state.covariance.diagonal()[KEYFRAME:] ** 0.5
    return json.dumps(state.to_json() | {"calibration_sigmas": sigmas.tolist()})
