"""Rigs that nothing was tuned on, all with the default settings: random ones, hard ones, and real ones."""

from dataclasses import replace

import numpy as np
import pytest
from real_clip import Clip
from synthetic import (
    CALIBRATING,
    between,
    calibration_errors,
    calibration_sigmas,
    notices,
    over_sigma,
    pattern,
    right_states,
    simulated,
    with_samples,
)

from maci2_ros import Reason, configure
from maci2_ros.evaluation.scoring import score, summarize
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.io.calibration_export import calibration_files, save_files
from maci2_ros.simulation.rigs.spec import random_spec
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG, simulate

# The fault, and the seconds within which there must be a state.
BARS = {
    "sound": ({}, 0.5),
    "noisy": ({"gyro_noise": 0.03, "accel_noise": 0.8}, 1.5),
    "gains": ({"gyro_gain": 0.03, "accel_gain": 0.03}, 1.5),
    "lag": ({"lag": 0.04}, 2.5),
    "mounting": ({"mounting_deg": (2.0, -2.0, 1.0)}, 2.5),
}


def test_random_rigs_get_a_state_within_a_second_and_honest_sigmas():
    first, scored = [], []
    for seed in range(10_000, 10_025):
        trial = simulate(random_spec(seed))
        own = trial.score(trial.run())
        first.append(own[0].seconds if own else np.inf)
        if trial.spec.fault:  # Until the motion shows it, the sigma is what the priors imply.
            assert not own[-1].wrong, seed
        else:
            assert not any(each.wrong for each in own), seed
            scored += own
    ratios = over_sigma(scored)
    assert sum(seconds > 1.001 for seconds in first) <= 1, first
    assert ((ratios > 0.5) & (ratios < 2)).all(), ratios


@pytest.mark.parametrize("motion", ["rest", "flight", "wheeled"])
@pytest.mark.parametrize("case", BARS)
def test_a_simulated_rig_meets_the_bars(motion, case):
    fault, within = BARS[case]
    trial = simulated(motion=motion, grade="industrial", **fault)
    updates = trial.run()
    assert trial.score(updates)[0].seconds <= within + 1e-3
    late = right_states(trial, between(trial, updates, 5.0))
    assert len(late) == 5
    assert max(each.gravity_deg for each in late) < 1.5
    assert max(each.velocity for each in late) < (0.1 if case == "noisy" else 0.05)


@pytest.fixture(scope="module", params=["moving", "at rest"])
def machine_hall(request, mh01):
    """The rest is the clip's last two seconds."""
    return Clip(mh01, *((0.0, 6.0) if request.param == "moving" else (10.0, 2.0)))


@pytest.mark.parametrize("case", BARS)
def test_an_unknown_rig_on_real_images_meets_the_bars(machine_hall, case):
    """The IMU is turned and its priors are the defaults, so nothing that is known of EuRoC applies."""
    clip, turn, rng = machine_hall, exp(np.array([0.4, -1.1, 0.7])), np.random.default_rng(0)
    fault, within = BARS[case]
    noise = np.repeat([fault.get("gyro_noise", 0.0), fault.get("accel_noise", 0.0)], 3)
    gain, lag_ns = 1 + fault.get("gyro_gain", 0.0), round(1e9 * fault.get("lag", 0.0))
    samples = [
        (stamp_ns + lag_ns, turn @ gyro, turn @ accel)
        for stamp_ns, gyro, accel in clip.changed_samples(
            lambda values, _: gain * values + noise * rng.standard_normal(values.shape)
        )
    ]
    given = exp(np.radians(fault.get("mounting_deg", np.zeros(3)))) @ turn
    rig = replace(
        clip.setup.rig,
        T_imu_cam=transform(given, np.zeros(3)) @ clip.setup.rig.T_imu_cam,
        imu_noise=ImuNoise(),
    )
    updates = clip.updates(samples=samples, rig=rig, **vars(UNKNOWN_RIG))
    states = [update.state for update in updates if update.state]
    seconds = np.array([state.stamp_ns - clip.start_ns for state in states]) / 1e9
    errors = np.array(
        [clip.truth.errors(s.stamp_ns - lag_ns, s.gravity @ turn, s.velocity @ turn) for s in states]
    )
    print(f"{case}: first state at {seconds[0]:.2f} s; at the end {errors[-1].round(3)} deg and m/s")
    assert seconds[0] <= within + 1e-3
    assert updates[-1].state
    limits = np.maximum((2.0, 0.1), [(3 * s.gravity_sigma_deg, 3 * s.velocity_sigma) for s in states])
    hidden = case in ("lag", "mounting") and seconds[-1] > 5  # Until the motion has shown the fault.
    wrong = (errors >= limits).any(axis=1) & (seconds >= within * hidden)
    assert not wrong.any(), (seconds[wrong], errors[wrong])
    if hidden:
        assert (errors[seconds > 5].max(axis=0) < (1.5, 0.05)).all()


def test_a_real_car(data):
    path, segments = data / "kitti_0039_clip", []
    for start in np.arange(0.5, 15.0, 2.5):
        clip = Clip(path, start, 2.5)
        truth = replace(clip.truth, outdoors=True)  # So success is at 0.3 m/s.
        segments.append(score(start, clip.start_ns, clip.updates(), [], truth, clip.setup.rig))
    result = summarize(segments)
    print({key: value for key, value in result.items() if key != "notices"})
    assert (result["success"], result["wrong_accepts"]) == (1.0, 0)
    assert result["gravity_deg"] < 0.6
    assert result["velocity_rmse"] < 0.11


def robot(seed=0, **fields):
    """On level ground, so that it only yaws."""
    usual = {"motion": "wheeled", "speed": 1.5, "frame_rate": 10.0, "image_width": 424, "duration": 8.0}
    return simulated(seed, **usual | fields)


def about_the_vertical(degrees):
    trial = robot(duration=0.5)
    return tuple(degrees * trial.truth.gravity(trial.frame_stamps_ns[0]) / 9.81)


@pytest.mark.parametrize(("source", "degrees", "rest"), [("target", 7.0, 1.0), ("guess", 10.0, 0.0)])
def test_a_robot_whose_mounting_is_off_in_yaw_finds_it(source, degrees, rest):
    trial = robot(source=source, rest=rest, ordinary_errors=0.3, mounting_deg=about_the_vertical(degrees))
    updates = trial.run()
    last = right_states(trial, updates)[-1]
    assert pattern(updates).endswith("+" * 15)
    assert last.velocity < 0.1
    assert calibration_errors(last.state, trial.true_rig)[0] < 2.0


def test_a_robot_whose_baseline_is_wrong_finds_it():
    trial = robot(3, speed=1.2, rest=1.0, baseline_error=1 / 1.15 - 1)
    updates = trial.run()
    assert "." not in pattern(between(trial, updates, 0.4, 1.0))
    last = right_states(trial, updates)[-1]
    assert last.seconds > 7.9
    assert last.state.baseline_scale == pytest.approx(1 / 1.15, abs=0.03)


def test_a_robot_whose_accelerometer_is_negated_is_told_so():
    trial = with_samples(robot(), lambda values, _: values * (1, 1, 1, -1, -1, -1))
    for update in between(trial, trial.run(), 3.0):
        assert (update.state, update.reason) == (None, Reason.ACCEL_MIRRORED)
        assert 'set accel_axes to "-x -y -z"' in update.waiting_for
    assert len(right_states(trial, trial.run(replace(UNKNOWN_RIG, accel_axes="-x -y -z")))) > 35


def test_a_calibration_from_a_flat_floor_is_used_with_its_sigmas(tmp_path):
    """That floor hides the camera's height. The same robot then starts on ground that rocks it."""
    flat = robot(2, duration=12.0, agility=1.5)
    up = -flat.truth.gravity(flat.frame_stamps_ns[0]) / 9.81
    state = flat.run(CALIBRATING)[-1].state
    save_files(tmp_path, calibration_files(flat.rig, CALIBRATING, state, ("imu0", "cam0")), overwrite=False)
    saved = configure(calibration=tmp_path).rig
    assert np.sqrt(up @ saved.calibration_covariance[:3, :3] @ up) > 0.4

    rocked = simulated(2, motion="walking", speed=1.0, image_width=424)
    T_imu_cam = saved.T_imu_cam.copy()
    T_imu_cam[:3, 3] += rocked.true_rig.T_imu_cam[:3, 3] - flat.true_rig.T_imu_cam[:3, 3] + 0.7 * up
    rocked = replace(rocked, rig=replace(saved, T_imu_cam=T_imu_cam))
    updates = rocked.run()
    scored = right_states(rocked, updates)
    assert scored[0].seconds <= 1.0
    assert not notices(updates)
    assert calibration_sigmas(scored[-1].state)[:3].max() < 0.05


@pytest.mark.parametrize(
    "fields",
    [
        {"gyro_misalignment_deg": (0.0, 2.0, 0.0), "motion": "walking", "agility": 2.0},
        {"imu_rate": 50.0},
        {"imu_rate": 1000.0},
        {"aliased": True, "vibration": 2.5},
        {"outlier_share": 0.05},
    ],
    ids=["cheap gyro", "50 Hz", "1000 Hz", "aliased vibration", "outliers"],
)
def test_poor_sensors_give_right_states(fields):
    trial = simulated(**fields)
    updates = trial.run()
    scored = right_states(trial, updates)
    assert scored[0].seconds <= 1.0
    assert len(scored) > 0.7 * len(updates)


def test_a_motor_at_nearly_the_sampling_rate_gives_right_states():
    sizes, phases = np.repeat([0.1, 3.0], 3), np.random.default_rng(0).uniform(0, 2 * np.pi, 6)
    trial = with_samples(simulated(), lambda x, t: x + sizes * np.sin(2 * np.pi * 183 * t[:, None] + phases))
    updates = trial.run()
    assert len(right_states(trial, updates)) > 0.7 * len(updates)


@pytest.mark.parametrize("seed", [10210, 10259, 10508])
def test_rigs_whose_imu_lags_by_a_tenth_of_a_second(seed):
    trial = simulate(random_spec(seed))
    assert len(right_states(trial, trial.run())) > 20
