"""The ATE of OpenVINS beside ours, on ASL folders. Both are at the IMU's rate, over the time they share.

OpenVINS starts from our first state that to_openvins.py passes; with `--alone`, from its own initializer.
With `--cameras cam0`, both use the left camera alone. With `--cost`, the two programs also run in turns,
for their CPU time and memory, start-up and decoding included. That needs GNU time.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import ROOT

# isort: split
import numpy as np

import maci2_ros
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.evaluation.whole_run import absolute_error
from maci2_ros.io.ground_truth import read_pose_list

sys.path.insert(0, str(ROOT / "examples"))
from to_openvins import certain_enough, covariance_to_openvins, to_openvins


def cost(command):
    """CPU seconds and resident megabytes. A child of this process would inherit its peak."""
    done = subprocess.run(["time", "-f", "%U %S %M", *command], check=True, capture_output=True, text=True)
    user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    return user + system, kilobytes / 1e3


def print_costs(*commands):
    ours, theirs = np.median([[cost(command) for command in commands] for _ in range(5)], axis=0)
    print(
        f"CPU: ours {ours[0]:.2f} s, OpenVINS {theirs[0]:.2f} s: {ours[0] / theirs[0]:.2f}x; "
        f"memory: {ours[1]:.0f} and {theirs[1]:.0f} MB"
    )


def compare(options, recording, output):
    ours = []
    settings = maci2_ros.configure(recording=recording, cameras=options.cameras).settings
    updates = maci2_ros.run(recording, start=options.start, on_odometry=ours.append, cameras=options.cameras)
    states = (update.state for update in updates if update.state)
    if (first := next(filter(certain_enough, states), None)) is None:
        return "none of our states is certain enough to hand over"
    list(states)
    line = " ".join(map(str, [*to_openvins(first), *covariance_to_openvins(first).ravel()]))
    count, handed_over = "1" if settings.mono else "2", [] if options.alone else [line]
    command = [options.runner, options.config, count, recording, output, *handed_over]
    if options.cost:
        choices = ["--start", str(options.start), *(["--cameras", "cam0"] if options.cameras else [])]
        print_costs(["maci2", "run", recording, *choices], command)
    if not output.exists():
        subprocess.run(command, check=True)
    if not output.stat().st_size:
        return "OpenVINS did not start"
    theirs, truth = read_pose_list(output), load_truth(recording, settings)
    runs = (
        (np.array([pose.stamp_ns for pose in ours]), np.array([pose.position for pose in ours])),
        (theirs.stamps_ns, theirs.positions),
    )
    start_ns, errors = max(stamps_ns[0] for stamps_ns, _ in runs), []
    for stamps_ns, positions in runs:
        used = truth.knows(stamps_ns) & (stamps_ns >= start_ns)
        true = truth.trajectory.position(truth.trajectory.seconds(stamps_ns[used]))
        errors.append(1000 * absolute_error(positions[used], true))
    return (
        f"{(ours[-1].stamp_ns - start_ns) / 1e9:6.1f} s; "
        f"first state at {np.linalg.norm(first.velocity):.2f} m/s; "
        f"ours {errors[0]:6.1f} mm, OpenVINS {errors[1]:6.1f} mm: {errors[0] / errors[1]:.2f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="openvins_runner.cpp, built.")
    parser.add_argument("config", type=Path, help="OpenVINS's estimator_config.yaml.")
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--start", type=float, default=0.0, help="Seconds to skip before our cold start.")
    parser.add_argument("--cameras", choices=["cam0"], default="")
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--cost", action="store_true")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="For OpenVINS's poses. Any there are used again."
    )
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for recording in options.recordings:
            output = Path(options.keep or scratch, f"{recording.name}{options.cameras and '-cam0'}.txt")
            print(f"{recording.name:22}", compare(options, recording, output), flush=True)


if __name__ == "__main__":
    main()
