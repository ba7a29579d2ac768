"""Made-up trajectories. Each is of a body with x forward and z up, which carries the rig."""

import numpy as np
from scipy.spatial.transform import Rotation

from maci2_ros.base.numerics import NS_PER_S, Array
from maci2_ros.geometry.rig import Rig
from maci2_ros.geometry.rotations import invert, transform
from maci2_ros.geometry.trajectory import Poses, Trajectory, smooth_poses
from maci2_ros.simulation.choices import MOTIONS

START_NS = 1_700_000_000 * NS_PER_S
R_BODY_CAMERA = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


def mounted(poses: Poses, rig: Rig) -> Poses:
    """The IMU's poses when the left camera sits at the body's origin and looks forward."""
    return poses.moved_to(transform(R_BODY_CAMERA, np.zeros(3)) @ invert(rig.T_imu_cam))


def make_motion(name: str, rig: Rig, duration: float, rng: np.random.Generator) -> Trajectory:
    sway, swing, speed = MOTIONS[name]
    times = np.arange(0.0, duration + 0.02, 0.01)

    def wander(amplitudes: tuple[float, ...]) -> Array:
        rates = rng.uniform((0.5, 1.4), (1.2, 2.6), (3, 2)) * (2.0 if name == "wave" else 1.0)
        waves = np.sin(times[:, None, None] * rates + rng.uniform(0, 2 * np.pi, (3, 2)))
        return amplitudes * (waves @ (0.75, 0.25))

    rotations = Rotation.from_euler("xyz", wander(swing))
    positions = wander(sway) + np.cumsum(rotations.apply([speed * 0.01, 0, 0]), axis=0)
    poses = Poses(START_NS + np.rint(times * NS_PER_S).astype(np.int64), positions, rotations.as_quat())
    return smooth_poses(mounted(poses, rig), 8.0)
