"""Times maci2 beside two baselines, in one run and on one thread: `make bench`.

The images are the real MH_01 clip's where MACI2_DATA has it, and rendered ones otherwise.
"""

from tempfile import TemporaryDirectory

from common import milliseconds, recording

# isort: split
import cv2
from real_clip import Clip
from ten_keyframes import TenKeyframes

from maci2_ros import Pipeline, configure
from maci2_ros.frontend.covariance import match_covariance
from maci2_ros.frontend.matching.sparse import SparseMatcher
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.scenario import Scenario, prepare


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
    with TemporaryDirectory() as scratch:
        path, images = recording(scratch)
        clip = Clip(path, duration=12.0)
    messages, frames = clip.messages(), clip.frames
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

    problem = TenKeyframes()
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
