import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from synthetic import Flight

from maci2_ros.estimator import window
from maci2_ros.geometry.relative_pose import BASELINE_SIGMA, RelativePose
from maci2_ros.geometry.rotations import exp, from_xyzw, level, transform
from maci2_ros.pipeline.online import Pipeline


def pattern(updates):
    return "".join("+" if update.state else "." for update in updates)


def assert_no_wrong_state(flight, updates):
    for state in (update.state for update in updates if update.state):
        gravity, velocity = flight.errors(state)
        assert gravity < max(2.0, 3 * state.gravity_sigma_deg)
        assert velocity < 0.1


def with_settings(configuration, **changes):
    return replace(configuration, settings=replace(configuration.settings, **changes))


@pytest.mark.parametrize("motion", ["rest", "cruise", "flight", "wave"])
def test_sigmas_equal_the_errors_of_many_runs(euroc, motion):
    ratios = []
    for seed in range(25):
        flight = Flight(euroc, motion, duration=1.5, seed=seed)
        updates = flight.run()
        assert pattern(updates) == "..." + "+" * 12
        state = updates[-1].state
        bias_errors = np.concatenate([state.gyro_bias, state.accel_bias]) - flight.bias
        errors = *flight.errors(state), *np.linalg.norm(bias_errors.reshape(2, 3), axis=1)
        bias_sigmas = np.sqrt(state.covariance.diagonal()[9:15].reshape(2, 3).sum(axis=1))
        ratios.append(np.array(errors) / (state.gravity_sigma_deg, state.velocity_sigma, *bias_sigmas))
    rms = np.sqrt(np.mean(np.square(ratios), axis=0))
    assert ((rms > 0.5) & (rms < 1.3)).all(), rms


def test_an_unknown_imu_waits_for_a_tilt(euroc):
    unknown = with_settings(euroc, accel_bias_sigma=0.6)
    resting = Flight(unknown, "rest", accel_bias=(0.9, -0.9, 0.7)).run()
    assert "+" not in pattern(resting)
    assert "tilt the rig" in resting[-1].waiting_for
    flight = Flight(unknown, "wave", accel_bias=(0.9, -0.9, 0.7))
    updates = flight.run()
    assert flight.errors(updates[-1].state)[0] < 0.5
    assert_no_wrong_state(flight, updates)


@pytest.mark.parametrize(
    ("limit", "words"),
    [("max_gravity_sigma_deg", "gravity is known"), ("max_velocity_sigma", "velocity is known")],
)
def test_limits_hold_states_back(euroc, limit, words):
    updates = Flight(with_settings(euroc, **{limit: 1e-3})).run()
    assert "+" not in pattern(updates)
    assert words in updates[-1].waiting_for


def test_the_world_starts_at_the_first_keyframe_without_twist(euroc):
    flight = Flight(euroc)
    state = next(update.state for update in flight.run() if update.state)
    first = exp(state.keyframe_orientations[0])
    np.testing.assert_allclose(first, level(first[2]), atol=1e-9)
    np.testing.assert_allclose(from_xyzw(state.orientation) @ state.gravity, (0, 0, -9.81), atol=1e-9)
    times = flight.trajectory.seconds(state.keyframe_stamps_ns[[0, -1]])
    travel = (
        flight.trajectory.rotation(times[0]).inv().apply(np.diff(flight.trajectory.position(times), axis=0))
    )
    np.testing.assert_allclose(first.T @ state.position, travel[0], atol=5e-3)


def test_marginalization_keeps_what_a_growing_window_knows(euroc, monkeypatch):
    flight = Flight(euroc, duration=8.0, period=0.2)
    sliding = flight.run()[-1].state
    monkeypatch.setattr(window, "SPAN_S", 100.0)
    monkeypatch.setattr(window, "_MAX_LINKS", 100)
    whole = flight.run()[-1].state
    assert len(sliding.keyframe_stamps_ns) < 15 < 40 < len(whole.keyframe_stamps_ns)
    assert sliding.gravity_sigma_deg == pytest.approx(whole.gravity_sigma_deg, rel=0.05)
    assert np.abs(sliding.accel_bias - whole.accel_bias).max() < 0.3 * np.sqrt(whole.covariance[12, 12])


def test_odometry_that_drifts_at_rest_does_not_carry_gravity_along(euroc):
    flight = Flight(euroc, "rest", duration=240.0, period=0.2, accel_bias=np.zeros(3))
    creep = transform(exp(np.array([5e-5, 0.0, 0.0])), np.zeros(3))  # 3.4 deg in all.
    flight.poses = [replace(pose, T_start_end=pose.T_start_end @ creep) for pose in flight.poses]
    assert flight.errors(flight.run()[-1].state)[0] < 0.7


def test_noise_at_constant_velocity_does_not_shrink_the_scale(euroc):
    flight = Flight(euroc, "cruise", duration=240.0, period=0.2)
    for pose in flight.poses:
        pose.shared_jacobian[:3, 0] = BASELINE_SIGMA * pose.T_start_end[:3, 3]
    updates = flight.run()
    assert pattern(updates[10:]).count(".") < 5
    assert flight.errors(updates[-1].state)[1] < 3 * updates[-1].state.velocity_sigma


def test_memory_is_bounded(euroc):
    sizes = []
    for duration in (15.0, 15.0, 100.0):  # The first run also pays for imports and caches.
        flight = Flight(euroc, duration=duration, period=0.2)
        tracemalloc.start()
        assert pattern(flight.run()).endswith("+" * 20)
        flight.pipeline.preintegrator = None  # Its minute of samples has a bound of its own.
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[2] < 1.2 * sizes[1]


def test_a_bad_pose_withdraws_the_state_until_vision_agrees_again(euroc):
    flight = Flight(euroc)
    flight.disturb(15, 0.05)
    updates = flight.run()
    assert pattern(updates) == "..." + "+" * 12 + ".." + "+" * 13
    assert "disagree" in updates[15].waiting_for
    assert updates[-1].state.epoch == 1
    assert_no_wrong_state(flight, updates)


def test_a_bad_first_pose_is_never_built_on(euroc):
    flight = Flight(euroc, duration=4.0)
    flight.disturb(0, 0.03)
    updates = flight.run()
    assert updates[-1].state
    assert_no_wrong_state(flight, updates)


def test_the_imu_bridges_lost_tracking_but_not_for_long(euroc):
    flight = Flight(euroc, duration=12.0)
    for k in (*range(15, 18), *range(30, 80)):
        flight.poses[k] = RelativePose(flight.poses[k].interval, lost="dark")
    updates = flight.run()
    assert pattern(updates)[3:31] == "+" * 28
    assert pattern(updates)[42:80] == "." * 38
    assert updates[50].waiting_for == "dark"
    assert updates[-1].state.epoch == 2
    assert_no_wrong_state(flight, updates)


def test_a_missing_interval_starts_a_new_world_and_keeps_the_biases(euroc):
    flight = Flight(euroc, "wave", duration=4.0)
    del flight.poses[30]
    states = [update.state for update in flight.run() if update.state]
    first, after = (next(state for state in states if state.epoch == epoch) for epoch in (1, 2))
    assert after.gravity_sigma_deg < 0.6 * first.gravity_sigma_deg
    assert np.linalg.norm(after.position) < 0.5


def test_reset_forgets_everything_and_raises_the_epoch(euroc):
    pipeline = Pipeline(euroc.rig, euroc.settings)
    before = [update.state for update in Flight(euroc).run(pipeline) if update.state]
    pipeline.initializer.reset()
    after = [update.state for update in Flight(euroc).run(pipeline) if update.state]
    assert [state.to_json() for state in after] == [state.to_json() | {"epoch": 2} for state in before]


def test_a_wrongly_mounted_imu_gives_no_state_in_motion(euroc):
    flight = Flight(euroc, "wave", duration=6.0)
    turned = replace(
        euroc.rig, T_imu_cam=transform(exp(np.array([0.0, 0.0, 1.57])), np.zeros(3)) @ euroc.rig.T_imu_cam
    )
    assert_no_wrong_state(flight, updates := flight.run(Pipeline(turned, euroc.settings)))
    assert any("disagree" in update.waiting_for for update in updates)
