"""The odometry's ATE on the MH_01 clip with a stretch of black images, for each start of that stretch."""

import argparse
from tempfile import TemporaryDirectory

from common import recording

# isort: split
import numpy as np
from real_clip import Clip

from maci2_ros import Pipeline, configure
from maci2_ros.evaluation.whole_run import whole_run
from maci2_ros.io.messages import StereoFrame

MARGIN_S = 1.0  # Of vision, before the blackout and after it.


def blacked_out(clip, setup, start, seconds):
    """The run's figures, its largest step beyond the true motion, and its number of epochs."""
    black = np.zeros_like(clip.frames[0].left)
    messages = [
        StereoFrame(message.stamp_ns, black, black)
        if isinstance(message, StereoFrame)
        and 0 <= (message.stamp_ns - clip.start_ns) / 1e9 - start + 1e-3 < seconds
        else message
        for message in clip.messages()
    ]
    odometry = []
    states = [u.state for u in Pipeline(setup.rig, setup.settings).run(messages, odometry.append) if u.state]
    run = whole_run(odometry, states[0], clip.frames[-1].stamp_ns, clip.truth)
    step = np.linalg.norm(np.diff((run.published - run.true)[:, :3, 3], axis=0), axis=1).max()
    return run.figures(), step, len({state.epoch for state in states})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.5)
    parser.add_argument("--stride", type=float, default=0.5)
    parser.add_argument("--imu-model", default="auto")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        path, images = recording(scratch)
        clip, setup = Clip(path, duration=12.0), configure(recording=path, imu_model=options.imu_model)
        print(f"{images} images\nstart, s  ATE, mm  coverage  position / sigma  largest step, mm  epochs")
        errors = []
        for start in np.arange(MARGIN_S, 12.0 - MARGIN_S - options.seconds + 1e-6, options.stride):
            figures, step, epochs = blacked_out(clip, setup, start, options.seconds)
            errors.append(1000 * figures["ate_m"])
            print(
                f"{start:8.1f} {errors[-1]:8.1f} {figures['coverage']:9.3f} "
                f"{figures['position_over_sigma']:17.2f} {1000 * step:17.1f} {epochs:7}"
            )
    print(f"mean ATE {np.mean(errors):.1f} mm over {len(errors)} starts")


if __name__ == "__main__":
    main()
