"""Prints the drift of a rig that rests, or hovers before one scene, for ten minutes.

Every image is rendered as it is needed, and goes through the whole pipeline. Drift is the pose's error at
the end, once that after ten seconds has been taken out, as the first tilt is mostly the accelerometer's bias.
`poses` is that of the frontend's poses, chained.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from common import calibration

# isort: split
import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros import Pipeline, configure
from maci2_ros.geometry.rotations import from_xyzw, invert, transform
from maci2_ros.io.messages import imu_messages
from maci2_ros.simulation.scenario import Scenario, prepare

_SETTLED = 50  # Keyframes.


def run(scenario):
    """Pairs of an estimated and a true pose: the states', and the chained relative poses'."""
    simulation = prepare(scenario)
    simulator, samples = simulation.simulator, imu_messages(simulation.imu)
    pipeline = Pipeline(simulator.rig, configure(imu_model="none").settings)
    seconds, updates, chain, T = simulator.trajectory.seconds, [], [], np.eye(4)

    def image(stamp_ns, side):
        return simulator.shoot(stamp_ns, side).image

    for stamp_ns in simulation.image_stamps_ns.tolist():
        for sample in samples:
            updates += pipeline.add_imu(*sample)
            if sample.stamp_ns > stamp_ns:
                break
        if pose := pipeline.frontend.add(
            stamp_ns, image(stamp_ns, "left"), partial(image, stamp_ns, "right")
        ):
            updates += pipeline.add_pose(pose)
            T = T @ pose.T_start_end
            chain.append((T, simulator.camera_pose(seconds(stamp_ns) + simulator.true_rig.time_offset)))
    states = [update.state for update in updates if update.state]
    assert states[0].epoch == states[-1].epoch, "the world has restarted"
    return [
        (transform(from_xyzw(s.orientation), s.position), simulator.trajectory.pose(seconds(s.stamp_ns)))
        for s in states
    ], chain


def drift(pairs):
    """Millimetres, degrees of yaw and degrees of tilt."""
    (first, true_first), (last, true_last) = pairs[_SETTLED], pairs[-1]
    aligned = true_first @ invert(first) @ last
    turn = Rotation.from_matrix(aligned[:3, :3] @ true_last[:3, :3].T).as_rotvec(degrees=True)
    return 1000 * np.linalg.norm(aligned[:3, 3] - true_last[:3, 3]), abs(turn[2]), np.hypot(*turn[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", nargs="+", default=["rest", "hover"])
    parser.add_argument("--seconds", type=float, default=600.0)
    parser.add_argument("--size", type=int, nargs=2, default=(752, 480), help="EuRoC's cameras, stretched")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        file = calibration(Path(scratch), options.size)
        for motion in options.motions:
            scenario = Scenario(motion, seed=options.seed, duration=options.seconds, calibration=file)
            for name, pairs in zip(("states", "poses"), run(scenario), strict=True):
                figures = "{:.2f} mm, {:.3f} deg of yaw, {:.3f} deg of tilt".format(*drift(pairs))
                print(f"{motion}, rendered, {name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
