"""Times maci2 beside two baselines, in one run and on one thread: `make bench`.

The images are the real MH_01 clip's where MACI2_DATA has it, and rendered ones otherwise.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from maci2_ros.cli.threads import use_one_thread

use_one_thread()
ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "test"))

import cv2  # noqa: E402
import numpy as np  # noqa: E402
from synthetic import Flight  # noqa: E402
from ten_keyframes import TenKeyframes  # noqa: E402

from maci2_ros import Pipeline, configure  # noqa: E402
from maci2_ros.frontend import match_covariance  # noqa: E402
from maci2_ros.frontend.sparse_matcher import SparseMatcher  # noqa: E402
from maci2_ros.inertial.learned_imu import load_imu_model  # noqa: E402
from maci2_ros.io.messages import StereoFrame  # noqa: E402
from maci2_ros.io.recording import excerpt, open_recording, paired  # noqa: E402
from maci2_ros.pipeline import make_frontend  # noqa: E402
from maci2_ros.simulation.choices import Faults  # noqa: E402
from maci2_ros.simulation.recorder import record  # noqa: E402
from maci2_ros.simulation.scenario import Scenario, prepare  # noqa: E402


def milliseconds(*jobs, rounds):
    """Each job's median CPU time. They take turns, so that a busy spell hits all alike."""
    times = np.zeros((rounds + 1, len(jobs)))
    for row in times:
        for k, job in enumerate(jobs):
            start = time.process_time()
            job()
            row[k] = time.process_time() - start
    return 1000 * np.median(times[1:], axis=0)


def load(settings):
    clip = Path(os.environ.get("MACI2_DATA", ROOT.parent / "shared/data"), "euroc_MH_01_clip")
    with TemporaryDirectory() as scratch:
        source = clip if clip.is_dir() else Path(scratch, "flight")
        if source != clip:
            record(Scenario(duration=12.0), source)
        return list(
            paired(excerpt(open_recording(source, settings)))
        ), "real" if source == clip else "rendered"


def opencv_tracker(frames):
    """Per camera: equalizeHist, and pyramidal Lucas-Kanade on 100 corners that were found beforehand."""
    corners = [
        [cv2.goodFeaturesToTrack(cv2.equalizeHist(image), 100, 0.01, 20) for image in frame[1:]]
        for frame in frames
    ]

    def track():
        for side in range(2):
            before = cv2.equalizeHist(frames[0][1 + side])
            for frame, points in zip(frames[1:], corners, strict=False):
                after = cv2.equalizeHist(frame[1 + side])
                cv2.calcOpticalFlowPyrLK(before, after, points[side], None, winSize=(15, 15), maxLevel=5)
                before = after

    return track


def main():
    default = configure()
    rig, settings = default.rig, default.settings
    messages, images = load(settings)
    frames = [message for message in messages if isinstance(message, StereoFrame)]
    print(f"{len(frames)} stereo frames, {images} images; CPU time on one thread")

    def frontend():
        tracker = make_frontend(rig, settings)
        return [tracker.add(*frame) for frame in frames]

    ours, theirs, whole = milliseconds(
        frontend, opencv_tracker(frames), lambda: list(Pipeline(rig, settings).run(messages)), rounds=5
    )
    print(
        f"frontend, per frame        {ours / len(frames):6.2f} ms   OpenCV "
        f"{theirs / len(frames):5.2f} ms   ratio {ours / theirs:.2f}"
    )

    problem = TenKeyframes(Flight(configure(imu_model="none"), duration=2.25, period=0.25))
    ours, theirs = milliseconds(problem.solve_with_maci2, problem.solve_with_gtsam, rounds=100)
    print(f"solve, 10 keyframes        {ours:6.2f} ms   GTSAM  {theirs:5.2f} ms   ratio {ours / theirs:.2f}")
    print(
        f"pipeline, decoding aside   {(frames[-1].stamp_ns - frames[0].stamp_ns) / 1e6 / whole:6.1f} "
        "x real time"
    )

    seen, learned, imu_model = [], match_covariance.load("learned"), load_imu_model("euroc")
    matcher = SparseMatcher(rig.stereo, lambda candidates: seen.append(candidates) or learned(candidates))
    for frame in frames[:20]:
        matcher.follow(frame.left)
        matcher.match(frame.right)
    signal = problem.signals[0]
    matches, imu = milliseconds(
        lambda: [learned(candidates) for candidates in seen],
        lambda: imu_model(signal.times, signal.raw),
        rounds=50,
    )
    print(f"match network, a keyframe  {matches / 20:6.2f} ms")
    print(f"IMU network, 0.25 s        {imu:6.2f} ms")

    simulation = prepare(Scenario(duration=1.0, faults=Faults(exposure_ms=0.0)))
    shots = [(stamp, side) for stamp in simulation.image_stamps_ns.tolist() for side in ("left", "right")]
    (rendering,) = milliseconds(lambda: [simulation.simulator.shoot(*shot) for shot in shots], rounds=3)
    print(f"renderer, without blur     {500 * len(shots) / rendering:6.1f} pairs a second")


if __name__ == "__main__":
    main()
