"""The error after some seconds without vision, from the estimator's own state, on real IMUs.

Until then the estimator has the smoothed ground truth's relative poses, with the frontend's usual noise.
The baseline is the same estimator with the model's affine map and mean bias alone.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from common import ROOT  # noqa: F401

# isort: split
import numpy as np
from scipy.ndimage import gaussian_filter1d

from maci2_ros import Pipeline, configure
from maci2_ros.base.parallel import worker_pool
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.geometry.rotations import exp, invert, log, transform
from maci2_ros.inertial import network
from maci2_ros.inertial.learned_imu import KIND, shipped_path
from maci2_ros.inertial.trajectory_fit import fit_trajectory
from maci2_ros.io.ground_truth import read_ground_truth
from maci2_ros.io.messages import imu_messages
from maci2_ros.io.recording import open_recording
from maci2_ros.models.weights import load_weights, save_weights
from maci2_ros.training.imu import affine_only

HORIZONS_S = 1.0, 2.0, 3.5
KEYFRAME_S, BLOCK_S, SETTLING_S = 0.2, 0.25, 10.0
POSE_SIGMAS = np.repeat([6e-4, 1.5e-4], 3)
ORACLES = {
    "no error slower than 10 s": 10.0,
    "no error slower than 1 s": 1.0,
    "no error slower than 0.1 s": 0.1,
}


def reckoned(fix, model, imu, first, gravity):
    """The fix after each of the horizons."""
    steps, fixes = round(BLOCK_S * 1e9 / np.median(np.diff(imu.stamps_ns[:99]))), [fix]
    for start in range(first, first + steps * round(max(HORIZONS_S) / BLOCK_S), steps):
        block, fix = imu[start : start + steps + 1], fixes[-1]
        signal = fix.imu.removed(model((block.stamps_ns - fix.stamp_ns) / 1e9, block.values))
        fixes.append(fix.carried(signal, int(block.stamps_ns[-1]), gravity))
    return [fixes[round(seconds / BLOCK_S)] for seconds in HORIZONS_S]


def errors(imu, fit, known, model_file):
    """By the keyframe that vision ends at: (horizons, 2), in mm and degrees."""
    setup, truth, rng = configure(imu_model=str(model_file)), fit.trajectory, np.random.default_rng(0)
    pipeline, step = Pipeline(setup.rig, setup.settings), round(KEYFRAME_S * len(imu) / truth.duration)
    stamps, found = imu.stamps_ns[::step].tolist(), {}
    cameras = truth.pose(truth.seconds(np.array(stamps))) @ setup.rig.T_imu_cam
    for k in range(1, len(stamps) - round(max(HORIZONS_S) / KEYFRAME_S) - 2):
        noise = POSE_SIGMAS * rng.standard_normal(6)
        motion = invert(cameras[k - 1]) @ cameras[k] @ transform(exp(noise[3:]), noise[:3])
        pipeline.add_pose(
            RelativePose(Interval(0, stamps[k - 1], stamps[k]), motion, np.diag(POSE_SIGMAS**2))
        )
        for update in pipeline.run(imu_messages(imu[step * (k - 1) : step * k + 1])):
            if k % 2 or k * KEYFRAME_S < SETTLING_S or not (update.state and update.state.fix.imu.learned):
                continue
            start = update.state.fix
            ends = reckoned(
                start, pipeline.preintegrator.model, imu, step * k, setup.settings.gravity_magnitude
            )
            if known(start.stamp_ns, ends[-1].stamp_ns):
                found[k] = [size(start, end, truth) for end in ends]
    return found


def size(start, end, truth):
    first, last = truth.pose(truth.seconds(np.array([start.stamp_ns, end.stamp_ns])))
    moved = invert(transform(start.rotation, start.position)) @ transform(end.rotation, end.position)
    error = invert(moved) @ invert(first) @ last
    return 1000 * np.linalg.norm(error[:3, 3]), np.degrees(np.linalg.norm(log(error[:3, :3].copy())))


def compare(options, scratch, path):
    """(arms, starts, horizons, 2). The first arm is the baseline."""
    weights, baseline = load_weights(options.models[0], KIND, network.SHAPES), Path(scratch, path.name)
    save_weights(baseline, KIND, affine_only(weights))
    gain, offset = np.eye(6) + weights.tensors["affine.weight"], weights.tensors["affine.bias"]
    poses, imu = read_ground_truth(path), open_recording(path, configure().settings).imu
    imu = imu[(imu.stamps_ns > poses.stamps_ns[0] + 10**8) & (imu.stamps_ns < poses.stamps_ns[-1] - 10**8)]
    corrected = imu.values @ gain + offset
    fit = fit_trajectory(poses, replace(imu, values=corrected))
    imu, corrected = imu[20:-20], corrected[20:-20]
    flaws = np.append(fit.jumps_ns, poses.stamps_ns[1:][np.diff(poses.stamps_ns) > 5e8])

    def known(start_ns, end_ns):
        return not np.any((flaws > start_ns - 2e9) & (flaws < end_ns + 3e9))

    arms = [(imu, model) for model in (baseline, *options.models)]
    times = fit.trajectory.seconds(imu.stamps_ns)
    wrong = corrected - fit.trajectory.imu(times)
    wrong[:, 3:] -= fit.trajectory.rotation(times).inv().apply((0, 0, -9.81) - fit.gravity)
    for seconds in ORACLES.values() if options.oracles else ():
        slow = gaussian_filter1d(wrong, seconds / 2 / np.median(np.diff(times)), axis=0)
        arms.append((replace(imu, values=(corrected - slow - offset) @ np.linalg.inv(gain)), baseline))
    found = [errors(samples, fit, known, model) for samples, model in arms]
    shared = sorted(set.intersection(*map(set, found)))
    return np.array([[arm[k] for k in shared] for arm in found])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path)
    parser.add_argument("--models", nargs="+", type=Path, default=[shipped_path("euroc")])
    parser.add_argument(
        "--oracles", action="store_true", help="Also take away the IMU's slow errors, with hindsight."
    )
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, worker_pool(len(options.recordings)) as pool:
        results = pool.map(partial(compare, options, scratch), options.recordings, 1)
    means = np.concatenate(results, axis=1).mean(axis=1)
    print(f"real IMU, no images; {sum(part.shape[1] for part in results)} starts; after {HORIZONS_S} s")
    print("baseline: mm", means[0, :, 0].round(1), "deg", means[0, :, 1].round(3))
    names = [*(model.stem for model in options.models), *ORACLES]
    for k, ratios in enumerate(means[1:] / means[0], 1):
        each = np.array([part[k, :, 1, 0].mean() / part[0, :, 1, 0].mean() for part in results])
        print(
            f"{names[k - 1]:28} position", ratios[:, 0].round(2), "rotation", ratios[:, 1].round(2), end=" "
        )
        print("position after 2 s, by recording", each.round(2))


if __name__ == "__main__":
    main()
