"""What is published, and when: limits, bad poses, moving views, gaps and epochs."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from synthetic import (
    WAVED,
    between,
    lost,
    moved,
    pattern,
    right_states,
    simulated,
    with_moving_view,
    with_poses,
)

from maci2_ros import Pipeline, Reason
from maci2_ros.geometry.relative_pose import RelativePose
from maci2_ros.geometry.rotations import exp, from_xyzw, level
from maci2_ros.simulation.rigs.spec import GRADES, MOTIONS
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG


def reasons(updates):
    return {update.reason for update in updates}


def epochs(updates):
    return sorted({update.state.epoch for update in updates if update.state})


@pytest.mark.parametrize("motion", MOTIONS)
@pytest.mark.parametrize("grade", GRADES)
def test_an_unknown_rig_gets_a_state_within_half_a_second_and_keeps_it(motion, grade):
    trial = simulated(GRADES.index(grade), motion=motion, grade=grade, duration=1.5)
    updates = trial.run()
    assert right_states(trial, updates)[0].seconds <= 0.501
    assert "." not in pattern(updates).lstrip(".")
    assert reasons(updates[:2]) == {Reason.COLLECTING}
    assert all(bool(u.state) == (u.reason is Reason.NONE) == (not u.waiting_for) for u in updates)


def test_at_rest_the_sum_of_tilt_and_bias_is_known_though_neither_is():
    trial = simulated(motion="rest", accel_bias=(0.6, -0.6, 0.5), duration=3.0)
    state = right_states(trial, trial.run())[-1].state
    assert 2 < state.gravity_sigma_deg < 10
    np.testing.assert_allclose(
        state.accel_bias - state.gravity, trial.samples.values[:, 3:].mean(axis=0), atol=0.02
    )
    by_tilt = from_xyzw(state.orientation).T @ np.cross(np.eye(3), (0.0, 0.0, 9.81))
    of_sum = np.hstack([np.zeros((3, 3)), by_tilt, np.zeros((3, 6)), np.eye(3)])
    assert np.sqrt(np.trace(of_sum @ state.covariance[:15, :15] @ of_sum.T)) < 0.05


def test_turning_tells_the_bias_from_the_tilt():
    trial = simulated(accel_bias=(0.9, -0.9, 0.7), **WAVED)
    last = right_states(trial, trial.run())[-1]
    assert max(last.gravity_deg, last.state.gravity_sigma_deg) < 1.0


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("max_gravity_sigma_deg", Reason.GRAVITY_UNCERTAIN), ("max_velocity_sigma", Reason.VELOCITY_UNCERTAIN)],
)
def test_limits_hold_states_back(limit, reason):
    updates = simulated(duration=2.0).run(replace(UNKNOWN_RIG, **{limit: 1e-3}))
    assert reasons(updates) == {Reason.COLLECTING, reason}


def test_the_default_velocity_limit_grows_with_the_speed():
    trial = simulated(motion="car", speed=30.0, baseline=0.5, source="driver", duration=1.5)
    first = right_states(trial, trial.run())[0]
    assert first.seconds <= 0.501
    assert first.state.velocity_sigma > UNKNOWN_RIG.velocity_limit(0.0)


def test_the_world_starts_at_the_first_keyframe_without_twist():
    trial = simulated(duration=1.0, ordinary_errors=0.0)
    state, trajectory = trial.score(trial.run())[0].state, trial.truth.trajectory
    first = exp(state.keyframe_orientations[0])
    np.testing.assert_allclose(first, level(first[2]), atol=1e-3)
    np.testing.assert_allclose(from_xyzw(state.orientation) @ state.gravity, (0, 0, -9.81), atol=1e-9)
    start, end = trajectory.pose(trajectory.seconds(state.keyframe_stamps_ns[[0, -1]]))
    np.testing.assert_allclose(first.T @ state.position, start[:3, :3].T @ (end - start)[:3, 3], atol=5e-3)


def test_gravity_may_be_another_planets():
    trial = simulated(motion="rest", grade="industrial", duration=1.0)
    trial.samples.values[:, 3:] *= 3.71 / 9.81
    last = right_states(trial, trial.run(replace(UNKNOWN_RIG, gravity_magnitude=3.71)))[-1].state
    assert np.linalg.norm(last.gravity) == pytest.approx(3.71)
    assert np.linalg.norm(last.accel_bias) < 0.1


def test_memory_is_bounded():
    sizes = []
    for duration in (2.0, 12.0, 40.0):  # The first run pays for imports and caches.
        trial = simulated(duration=duration, imu_rate=100.0)
        tracemalloc.start()
        pipeline = Pipeline(trial.rig, UNKNOWN_RIG)
        assert trial.run(pipeline=pipeline)[-1].state
        pipeline.preintegrator = pipeline.odometer = None  # Their samples have a bound of their own.
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[2] < 1.2 * sizes[1]


def test_a_bad_pose_withdraws_the_state_until_vision_agrees_again():
    trial = with_poses(simulated(duration=4.0), 1.8, 2.0, lambda pose: moved(pose, (0.05, 0.0, 0.0)))
    updates = trial.run()
    assert pattern(updates) == "..." + "+" * 9 + ".." + "+" * 9
    assert reasons(updates[12:14]) == {Reason.DISAGREEMENT}
    assert epochs(updates) == [1]
    assert max(scored.velocity for scored in right_states(trial, updates)) < 0.1


def test_a_bad_first_pose_is_never_built_on():
    trial = with_poses(simulated(duration=4.0), 0.0, 0.1, lambda pose: moved(pose, (0.05, 0.0, 0.0)))
    updates = trial.run()
    assert right_states(trial, updates)[0].seconds < 2
    assert updates[-1].state


@pytest.mark.parametrize(
    "changes",
    [
        {"T_start_end": np.full((4, 4), np.nan)},
        {"T_start_end": np.diag([2.0, 1.0, 1.0, 1.0])},
        {"match_covariance": np.full((6, 6), np.inf)},
        {"match_covariance": -np.eye(6)},
        {"shared_gradient": np.full(15, np.nan)},
    ],
    ids=["NaN", "not rigid", "infinite covariance", "negative covariance", "NaN gradient"],
)
def test_a_pose_that_is_none_counts_as_lost(changes):
    trial = with_poses(simulated(duration=5.0), 1.0, 3.0, lambda pose: replace(pose, **changes))
    updates = trial.run()
    assert reasons(between(trial, updates, 1.0, 1.4)) == {Reason.NONE}
    assert reasons(between(trial, updates, 2.2, 3.0)) == {Reason.INVALID_POSE}
    assert right_states(trial, updates)[-1].seconds > 4.9


def test_poses_without_a_covariance_get_one():
    trial = with_poses(
        simulated(duration=3.0), 0.0, np.inf, lambda pose: replace(pose, match_covariance=np.zeros((6, 6)))
    )
    updates = trial.run()
    right_states(trial, updates)
    assert pattern(updates) == "..." + "+" * 15


@pytest.mark.parametrize("motion", ["rest", "hover", "wheeled"])
@pytest.mark.parametrize("speed", [0.3, 1.0])
def test_a_view_that_jumps_to_a_steady_speed_is_not_followed(motion, speed):
    """The IMU's own sigma soon admits such a speed."""
    trial = with_moving_view(simulated(motion=motion, duration=10.0), lambda t: speed * np.clip(t - 3, 0, 4))
    updates = trial.run()
    right_states(trial, updates)
    assert reasons(between(trial, updates, 3.0, 7.0)) <= {Reason.DISAGREEMENT, Reason.WRONG_SCALE}
    assert reasons(between(trial, updates, 8.0)) == {Reason.NONE}
    assert epochs(updates) == [1]


@pytest.mark.parametrize("motion", ["rest", "hover", "wheeled"])
@pytest.mark.parametrize("acceleration", [0.5, 1.5])
def test_a_view_that_speeds_up_is_not_followed(motion, acceleration):
    trial = with_moving_view(
        simulated(motion=motion, duration=9.0), lambda t: acceleration * np.clip(t - 3, 0, 2) ** 2 / 2
    )
    updates = trial.run()
    right_states(trial, updates)
    assert reasons(between(trial, updates, 3.4, 5.0)) == {Reason.DISAGREEMENT}
    assert updates[-1].state


@pytest.mark.parametrize("seed", range(3))
def test_a_view_that_sways_is_not_taken_for_a_fault_of_the_rig(seed):
    trial = with_moving_view(
        simulated(seed, motion="hover", duration=8.0), lambda t: 0.15 * (1 - np.cos(2 * max(t - 3, 0)))
    )
    updates = trial.run()
    assert right_states(trial, updates)
    assert not any(update.notice for update in updates)


def test_a_view_that_goes_back_and_forth_is_not_followed():
    """The view moves steadily for a second at a time, and each such second agrees with the IMU."""
    times = np.arange(12.0)
    places = np.clip(times, 0, 7) % 2
    trial = with_moving_view(
        simulated(motion="rest", duration=16.0), lambda t: np.interp(t - 1, times, places)
    )
    updates = trial.run()
    right_states(trial, updates)
    assert "+" not in pattern(between(trial, updates, 1.0, 8.0))
    assert updates[-1].state


def test_a_view_that_moves_for_good_becomes_a_new_world_after_a_hold_off():
    """The old world is given up after 7 s, and the new one is then checked for longer than a first."""
    trial = with_moving_view(simulated(motion="rest", duration=16.0), lambda t: max(t - 1.4, 0))
    updates = trial.run()
    assert reasons(between(trial, updates, 1.4, 8.0)) == {Reason.DISAGREEMENT}
    assert epochs(updates) == [1, 2]
    assert np.linalg.norm(updates[-1].state.velocity) == pytest.approx(1.0, abs=0.05)


def test_the_imu_carries_the_world_through_lost_tracking():
    trial = with_poses(with_poses(simulated(duration=10.0), 1.6, 2.2, lost), 3.0, 8.0, lost)
    updates = trial.run()
    right_states(trial, updates)
    assert reasons(between(trial, updates, 0.4, 3.6)) == {Reason.NONE}
    dark = between(trial, updates, 4.2, 8.0)
    assert {(update.reason, update.waiting_for) for update in dark} == {(Reason.TRACKING_LOST, "it is dark")}
    assert pattern(between(trial, updates, 8.0)) == "." + "+" * 9
    assert epochs(updates) == [1]
    error, sigma = drift(trial, updates)
    assert error < 3 * sigma


def test_a_world_is_given_up_once_dead_reckoning_is_useless():
    trial = with_poses(simulated(duration=45.0, imu_rate=100.0, frame_rate=5.0), 3.0, 43.0, lost)
    updates = trial.run()
    assert right_states(trial, updates)[-1].seconds > 44.9
    assert epochs(updates) == [1, 2]


def drift(trial, updates):
    """The last position's error, in the world of the last state before the dark; and its sigma."""
    states, trajectory = (between(trial, updates, 2.8)[0].state, updates[-1].state), trial.truth.trajectory
    start, end = trajectory.pose(trajectory.seconds(np.array([state.stamp_ns for state in states])))
    travel = from_xyzw(states[0].orientation).T @ (states[1].position - states[0].position)
    error = np.linalg.norm(travel - start[:3, :3].T @ (end - start)[:3, 3])
    return error, np.sqrt(states[1].covariance[:3, :3].trace())


def bridged(trial, metres=0.0):
    """Dark from 3 s to 8 s, after which the frontend finds the last keyframe again, this far off."""

    def found(pose):
        interval = replace(pose.interval, start_ns=pose.interval.end_ns - 5 * 10**9)
        T = trial.truth.camera_motion(interval.start_ns, interval.end_ns, trial.true_rig)
        return replace(pose, bridge=moved(RelativePose(interval, T, 1e-6 * np.eye(6)), (metres, 0.0, 0.0)))

    return with_poses(with_poses(trial, 3.0, 8.0, lost), 7.8, 8.0, found)


@pytest.mark.parametrize("motion", ["hover", "wheeled"])
def test_a_bridge_takes_back_the_drift_unless_the_imu_rules_it_out(motion):
    trial = simulated(motion=motion, grade="phone", duration=9.0, speed=0.3, ordinary_errors=0.3)
    reckoned, _ = drift(trial, with_poses(trial, 3.0, 8.0, lost).run())
    updates = bridged(trial).run()
    right_states(trial, updates)
    error, sigma = drift(trial, updates)
    assert error < min(0.03, reckoned / 2, 3 * sigma)
    assert epochs(updates) == [1]
    assert drift(trial, bridged(trial, 20.0).run())[0] == reckoned


def test_a_missing_interval_starts_a_new_world_and_keeps_the_biases():
    trial = with_poses(simulated(duration=7.0, **WAVED), 5.0, 5.2, lambda _: None)
    states = [scored.state for scored in right_states(trial, trial.run())]
    first, after = (next(state for state in states if state.epoch == epoch) for epoch in (1, 2))
    assert after.gravity_sigma_deg < 0.4 * first.gravity_sigma_deg
    np.testing.assert_allclose(after.keyframe_positions[0], 0.0, atol=1e-3)


@pytest.mark.parametrize("asked", [True, False], ids=["reset", "the clock goes back"])
def test_a_fresh_start_forgets_everything_and_raises_the_epoch(asked):
    trial = simulated(duration=3.0)
    pipeline = Pipeline(trial.rig, UNKNOWN_RIG)
    before = [update.state.to_json() for update in trial.run(pipeline=pipeline) if update.state]
    if asked:
        pipeline.initializer.reset(7)
    after = [update.state.to_json() for update in trial.run(pipeline=pipeline) if update.state]
    assert len(before) > 10
    assert after == [state | {"epoch": 8 if asked else 2} for state in before]
