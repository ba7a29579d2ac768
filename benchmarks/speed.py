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
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.scenario import Scenario, prepare


def opencv_tracker(frames, cameras=2):
    """Per camera: equalizeHist, and pyramidal Lucas-Kanade on 100 corners that were found beforehand."""
    corners = [
        [cv2.goodFeaturesToTrack(cv2.equalizeHist(image), 100, 0.01, 20) for image in frame[1 : 1 + cameras]]
        for frame in frames
    ]

    def track():
        for side in range(cameras):
            before = cv2.equalizeHist(frames[0][1 + side])
            for frame, points in zip(frames[1:], corners, strict=False):
                after = cv2.equalizeHist(frame[1 + side])
                cv2.calcOpticalFlowPyrLK(before, after, points[side], None, winSize=(15, 15), maxLevel=5)
                before = after

    return track


def time_pipeline(path, cameras):
    """Returns the clip."""
    options = {"cameras": "cam0"} if cameras == 1 else {}
    setup, clip = configure(**options), Clip(path, duration=12.0, **options)
    rig, settings, messages, frames = setup.rig, setup.settings, clip.messages(), clip.frames
    ours, theirs, whole = milliseconds(
        lambda: clip.track(frames, rig, settings),
        opencv_tracker(frames, cameras),
        lambda: list(Pipeline(rig, settings).run(messages)),
        rounds=5,
    )
    span_ms = (frames[-1].stamp_ns - frames[0].stamp_ns) / 1e6
    print(
        f"{len(frames)} frames of {'one camera' if cameras == 1 else 'a pair'}\n"
        f"  frontend, per frame      {ours / len(frames):6.2f} ms   OpenCV "
        f"{theirs / len(frames):5.2f} ms   ratio {ours / theirs:.2f}\n"
        f"  pipeline, decoding aside {whole / len(frames):6.2f} ms   {span_ms / whole:.1f} x real time"
    )
    return clip


def main():
    with TemporaryDirectory() as scratch:
        path, images = recording(scratch)
        print(f"CPU time on one thread, on {images} images")
        time_pipeline(path, cameras=1)
        clip = time_pipeline(path, cameras=2)
    rig, frames = clip.setup.rig, clip.frames

    problem = TenKeyframes()
    ours, theirs = milliseconds(problem.solve_with_maci2, problem.solve_with_gtsam, rounds=100)
    print(f"solve, 10 keyframes        {ours:6.2f} ms   GTSAM  {theirs:5.2f} ms   ratio {ours / theirs:.2f}")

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
