"""Training must not learn a ground truth's frame or clock as if it were the IMU's error."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from maci2_ros import InputError, configure
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.geometry.trajectory import Poses
from maci2_ros.io.ground_truth import read_ground_truth
from maci2_ros.io.messages import imu_messages
from maci2_ros.io.recording import open_recording
from maci2_ros.io.writers import write_asl, write_states
from maci2_ros.simulation.imu import simulate_imu
from maci2_ros.simulation.motions import make_motion
from maci2_ros.training.imu_data import fit_affine, load_track
from maci2_ros.training.truth_alignment import aligned


def recorded(motion="wave", seed=0):
    rng = np.random.default_rng(seed)
    trajectory = make_motion(motion, configure().rig, 30.0, rng)
    imu = simulate_imu(trajectory, rng)[0]
    return trajectory.sample(imu.stamps_ns[::2]), imu


def elsewhere(poses, turn=(0.0, 0.0, 0.0), lever_arm=(0.0, 0.0, 0.0), seconds=0.0, drift=0.0):
    stamps_ns = poses.stamps_ns + np.rint(1e9 * (seconds + drift * poses.times)).astype(np.int64)
    moved = Poses(stamps_ns, poses.positions, poses.xyzw)
    return moved.moved_to(transform(exp(np.array(turn)), np.array(lever_arm)))


def assert_same(found, true, seconds, degrees, metres):
    assert np.abs(found.stamps_ns - true.stamps_ns).max() < seconds * 1e9
    turns = Rotation.from_quat(found.xyzw).inv() * Rotation.from_quat(true.xyzw)
    assert np.degrees(turns.magnitude()).max() < degrees
    assert np.linalg.norm(found.positions - true.positions, axis=1).max() < metres


@pytest.mark.parametrize(
    "change",
    [
        {"turn": (0.0, 0.05, 0.0)},
        {"turn": (np.pi, 0.0, 0.0), "lever_arm": (0.1, 0.0, -0.05)},
        {"lever_arm": (0.0, 0.06, 0.0)},
        {"seconds": 0.01},
        {"seconds": -0.4, "turn": (1.0, -1.0, 0.5)},
        {"seconds": 37.0},
        {"seconds": -1.7e9},
        {"drift": 5e-4},
    ],
    ids=str,
)
def test_another_frame_or_clock_is_found(change):
    true, imu = recorded()
    found, note = aligned("run", elsewhere(true, **change), imu)
    assert_same(found, true, 0.001, 0.2, 0.01)
    assert ("clock" in note) == bool({"seconds", "drift"} & set(change))
    assert ("body frame" in note) == bool({"turn", "lever_arm"} & set(change))


@pytest.mark.parametrize("motion", ["wave", "flight", "hover", "drive", "rest"])
def test_a_sound_truth_is_left_alone(motion):
    true, imu = recorded(motion)
    assert aligned("run", true, imu) == (true, "")


def test_a_truth_that_cannot_be_mended_is_refused():
    true, imu = recorded()
    inverted = replace(true, xyzw=Rotation.from_quat(true.xyzw).inv().as_quat())
    for poses in (recorded(seed=1)[0], inverted):
        with pytest.raises(InputError, match="of run does not turn as its gyro does"):
            aligned("run", poses, imu)
    with pytest.raises(InputError, match="of run does not accelerate"):
        aligned("run", replace(true, positions=1000 * true.positions), imu)


def test_a_car_whose_truth_is_turned_about_the_vertical_is_refused():
    true, imu = recorded("drive")
    up = imu.values[:, 3:].mean(axis=0)
    with pytest.raises(InputError, match="another body frame"):
        aligned("run", elsewhere(true, 0.2 * up / np.linalg.norm(up)), imu)


@pytest.mark.parametrize("name", ["euroc_imu/V1_02_medium", "tumvi_raw_imu/room1"])
def test_on_real_recordings(data, name):
    true, imu = read_ground_truth(data / name), open_recording(data / name, configure().settings).imu
    assert not aligned(name, true, imu)[1]
    found, _ = aligned(name, elsewhere(true, (1.0, 0.5, -0.2), (0.1, 0.0, 0.05), seconds=-3.0), imu)
    assert_same(found, true, 0.003, 1.0, 0.015)


def test_training_learns_no_gain_from_another_frame(tmp_path):
    true, imu = recorded()
    write_asl(tmp_path / "mav0", imu_messages(imu))
    moved = replace(elsewhere(true, (0.0, 0.3, 0.0), seconds=0.03), velocities=true.velocities)
    write_states(tmp_path / "mav0", replace(moved, biases=np.zeros((len(true.stamps_ns), 6))))
    track = load_track(tmp_path, {})
    assert "17.2 deg" in track.note
    assert np.abs(fit_affine([track])[0]).max() < 0.02
