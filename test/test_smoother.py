"""The chain's linear algebra against dense NumPy, and what the smoother may and may not learn."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import calibration_sigmas, pattern, right_states, simulated, with_poses, with_samples

from maci2_ros.estimator.smoother import elimination, fixed_lag
from maci2_ros.estimator.smoother.factors import COLUMNS
from maci2_ros.estimator.smoother.layout import KEYFRAME, NEWEST, RIG
from maci2_ros.geometry.relative_pose import SHARED_ERRORS

LINKS, HEIGHT = 5, KEYFRAME + 6
SIZE = LINKS * KEYFRAME + NEWEST


def spread(rows, first):
    """Rows over some keyframes from `first` on, the rig and the residual, as rows of the whole problem."""
    dense, width = np.zeros((len(rows), SIZE + 1)), rows.shape[1] - RIG - 1
    dense[:, first * KEYFRAME : first * KEYFRAME + width] = rows[:, :width]
    dense[:, -RIG - 1 :] = rows[:, width:]
    return dense


@pytest.fixture(scope="module")
def chain():
    """A random chain as `eliminate` solves it, and its dense rows: the past's, the links' and the rig's."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((LINKS, HEIGHT, COLUMNS + 1))
    past, on_rig = rng.standard_normal((2, NEWEST + 5, NEWEST + 1))
    dense = [spread(past, 0), *map(spread, rows, range(LINKS)), spread(on_rig, LINKS)]
    return rows, elimination.eliminate(rows, past.T @ past, on_rig.T @ on_rig), dense


def test_step_cost_and_covariance_equal_a_dense_solve(chain):
    _, (step, cost, volume, covariance, *_), dense = chain
    J, r = np.vstack(dense)[:, :-1], np.vstack(dense)[:, -1]
    expected, (least,), *_ = np.linalg.lstsq(J, -r)
    np.testing.assert_allclose(step, expected, atol=1e-9)
    assert (cost, volume) == pytest.approx((least, np.linalg.slogdet(J.T @ J)[1] / 2))
    np.testing.assert_allclose(covariance, np.linalg.inv(J.T @ J)[-NEWEST:, -NEWEST:], atol=1e-9)


def test_residuals_and_the_hat_matrix_equal_the_dense_ones(chain):
    rows, (step, _, _, covariance, regressions, conditionals, _), dense = chain
    J = np.vstack(dense)[:, :-1]
    residuals, hats = elimination.residuals(rows, step, covariance, regressions, conditionals)
    for own, residual, hat in zip(dense[1:-1], residuals, hats, strict=True):
        np.testing.assert_allclose(residual, own @ np.append(step, 1.0), atol=1e-9)
        np.testing.assert_allclose(hat, own[:, :-1] @ np.linalg.solve(J.T @ J, own[:, :-1].T), atol=1e-9)


def test_each_marginal_is_the_schur_complement_of_all_before_it(chain):
    _, (*_, marginals), dense = chain
    for k, marginal in enumerate(marginals, 1):
        rows = np.vstack(dense[: k + 1])
        gone = rows[:, : k * KEYFRAME]
        kept = np.hstack([rows[:, k * KEYFRAME : (k + 1) * KEYFRAME], rows[:, -RIG - 1 :]])
        left = kept - gone @ np.linalg.lstsq(gone, kept)[0]
        np.testing.assert_allclose(marginal, left.T @ left, atol=1e-8)


def test_marginalization_keeps_what_a_growing_window_knows(monkeypatch):
    trial = simulated(duration=8.0)
    sliding = trial.run()[-1].state
    monkeypatch.setattr(fixed_lag, "SPAN_S", 100.0)
    monkeypatch.setattr(fixed_lag, "MAX_INTERVALS", 100)
    whole = trial.run()[-1].state
    assert len(sliding.keyframe_stamps_ns) < 15 < 40 < len(whole.keyframe_stamps_ns)
    assert sliding.gravity_sigma_deg == pytest.approx(whole.gravity_sigma_deg, rel=0.1)
    assert sliding.velocity_sigma == pytest.approx(whole.velocity_sigma, rel=0.1)
    assert np.degrees(np.linalg.norm(sliding.gravity - whole.gravity) / 9.81) < 0.5 * whole.gravity_sigma_deg
    assert np.linalg.norm(sliding.velocity - whole.velocity) < 0.5 * whole.velocity_sigma


def test_a_rig_at_rest_learns_no_calibration_from_its_own_jitter():
    trial = simulated(motion="rest", source="guess", duration=30.0, gyro_noise=0.01, accel_noise=0.1)
    states = [scored.state for scored in right_states(trial, trial.run())]
    first, last = states[0], states[-1]
    np.testing.assert_allclose(calibration_sigmas(last), calibration_sigmas(first), rtol=0.1)
    np.testing.assert_allclose(last.T_imu_cam, trial.rig.T_imu_cam, atol=0.01)
    assert last.baseline_scale == pytest.approx(1.0, abs=0.005)
    assert last.gravity_sigma_deg > 0.8 * states[10].gravity_sigma_deg


def test_noise_at_constant_velocity_does_not_shrink_the_scale():
    trial = simulated(motion="wheeled", agility=0.0, speed=2.0, duration=60.0)
    updates = trial.run()
    last = right_states(trial, updates)[-1]
    assert pattern(updates[10:]).count(".") < 5
    assert last.velocity < 3 * last.state.velocity_sigma
    assert last.state.baseline_scale == pytest.approx(1.0, abs=0.01)


def test_a_bias_that_drifts_at_rest_is_not_turned_into_tilt():
    trial = simulated(motion="rest", grade="industrial", duration=60.0)
    down = trial.truth.gravity(trial.frame_stamps_ns[0])
    drift = np.cross(down, (1.0, 0.0, 0.0))
    drift *= 0.25 / np.linalg.norm(drift)  # As much as 1.5 deg of tilt.
    trial = with_samples(trial, lambda values, seconds: values + np.outer(seconds / 60, [0, 0, 0, *drift]))
    scored = right_states(trial, trial.run())
    assert scored[-1].seconds > 59
    assert scored[-1].gravity_deg < scored[0].gravity_deg + 0.7


def test_matches_that_ask_for_a_lens_that_nobody_has_are_not_believed():
    trial = simulated(motion="car", duration=8.0)
    asked = 12.0 * (-1.0) ** np.arange(SHARED_ERRORS) * (np.arange(SHARED_ERRORS) > 0)

    def biased(pose):
        return replace(pose, shared_gradient=pose.shared_gradient - pose.shared_information @ asked)

    trial = with_poses(trial, 0.0, np.inf, biased)
    updates = trial.run()
    right_states(trial, updates)
    assert pattern(updates).endswith("+" * 15)


def test_the_matches_alone_do_not_move_the_baseline():
    """Images cannot show their own scale, but real matches have a gradient of about this size along it."""

    def pulling(pose):
        return replace(pose, shared_gradient=pose.shared_gradient - 0.2 * np.eye(SHARED_ERRORS)[0])

    trial = with_poses(simulated(motion="hover", duration=2.0), 0.0, np.inf, pulling)
    scales = [scored.state.baseline_scale for scored in trial.score(trial.run())]
    assert scales == pytest.approx([1.0] * 10, abs=0.03)
