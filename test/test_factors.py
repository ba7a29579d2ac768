"""The analytic Jacobians against finite differences, and the whole solve against GTSAM."""

import numpy as np
import pytest

from maci2_ros.estimator.smoother import factors, signals
from maci2_ros.estimator.smoother.layout import (
    GAINS,
    GYRO_BIAS,
    GYRO_GAIN,
    KEYFRAME,
    RIG,
    SHARED,
    TIME_SHIFT,
    TURN_ON,
    gain,
    retract,
    rotation,
)
from maci2_ros.geometry.rotations import exp, log

SHIFT = 2 * KEYFRAME + TIME_SHIFT


@pytest.fixture(params=range(3))
def problem(request):
    """Two keyframes and a rig, and a link that is far from fitting them."""
    rng = np.random.default_rng(request.param)
    links = np.zeros(1, factors.LINK)
    for name in links.dtype.names:
        links[name] = 0.3 * rng.standard_normal(links[name].shape)
    links["start"], links["duration"], links["excited_change"] = 0.0, 0.2, True
    links["excited_unit"] = 0.0
    links["delta_rotation"] = exp(0.3 * rng.standard_normal(3))
    links["camera_rotation"] = exp(0.3 * rng.standard_normal(3))
    links["excited_shared"] = links["shared_jacobian"]
    links["excited_shared"][..., 0] = 0.0  # The baseline has a model of its own.
    unknowns = 0.5 * rng.standard_normal(2 * KEYFRAME + RIG)
    unknowns[-RIG:][GYRO_GAIN:TURN_ON] *= 0.1
    unknowns[-RIG:][SHARED] = 20.0
    return unknowns, links


def blocks(unknowns):
    return np.split(unknowns, [KEYFRAME, 2 * KEYFRAME])


def differences(rows, unknowns):
    """The Jacobian of the last column of `rows(unknowns)`."""
    steps = 1e-6 * np.eye(len(unknowns))
    return np.column_stack(
        [(rows(retract(unknowns, step)) - rows(retract(unknowns, -step)))[:, -1] / 2e-6 for step in steps]
    )


def test_inertial_jacobian(problem):
    unknowns, links = problem

    def rows(x):
        return factors.inertial(*blocks(x), links[0], 9.81)

    np.testing.assert_allclose(rows(unknowns)[:, :-1], differences(rows, unknowns), atol=1e-7)


def test_the_predicted_keyframe_leaves_no_inertial_residual(problem):
    unknowns, links = problem
    start, _, rig = blocks(unknowns)
    rig[GYRO_GAIN:TURN_ON] = links["gain"] = 0.0
    rows = factors.inertial(start, factors.predict(start, links[0], 9.81), rig, links[0], 9.81)
    np.testing.assert_allclose(rows[:GYRO_BIAS, -1], 0.0, atol=1e-12)


@pytest.mark.parametrize(
    ("shift", "one_camera"), [(0.0, False), (0.045, False), (-0.075, False), (0.0, True)]
)
def test_visual_jacobian(problem, shift, one_camera):
    unknowns, links = problem
    links["excited_unit"] = one_camera * factors.baseline_scale(unknowns[-RIG:])
    unknowns[SHIFT], times = shift, np.arange(-0.2, 0.4, 0.005)
    values = np.array([0.5, -0.8, 0.3, 1.0, -2.0, 9.0]) + np.outer(times, [1.0, 0.5, -2.0, 3.0, 1.0, -2.0])
    samples = signals.appended(np.zeros((0, 13)), times, values, -1.0)

    def exposures(x):
        return signals.exposures(x, links, samples)

    def rows(x):
        return factors.visual(*blocks(x), links[0], exposures(x))

    start, end, rig = blocks(unknowns)
    (a, Ra), (b, Rb) = map(factors.camera, (start, end), (rig, rig), exposures(unknowns))
    links["excited_motion"] = np.append(Ra.T @ (end[:3] + b - start[:3] - a), log(Ra.T @ Rb))
    turn = log(rotation(start).T @ rotation(end))
    links["excited_signal"][0, :3] = np.linalg.solve(gain(rig)[:3, :3], turn / links["duration"][0])
    analytic, numeric = rows(unknowns)[:, :-1], differences(rows, unknowns)
    imu = np.r_[GYRO_BIAS:KEYFRAME, KEYFRAME + GYRO_BIAS : 2 * KEYFRAME, 2 * KEYFRAME + np.unique(GAINS)]
    exact = np.delete(np.arange(analytic.shape[1]), [SHIFT, *imu])
    np.testing.assert_allclose(analytic[:, exact], numeric[:, exact], atol=1e-7)
    # The IMU's errors act over the shift alone, and count to first order in it.
    assert np.linalg.norm(analytic[:, imu] - numeric[:, imu]) <= 0.3 * np.linalg.norm(numeric[:, imu])
    np.testing.assert_allclose(analytic[:, SHIFT], numeric[:, SHIFT], atol=1e-3)  # The integration's steps.


@pytest.mark.parametrize("motion", ["flight", "rest"])
def test_solve_and_covariance_agree_with_gtsam(motion):
    pytest.importorskip("gtsam")
    from ten_keyframes import TenKeyframes

    problem = TenKeyframes(motion)
    ours, theirs = problem.solve_with_maci2(), problem.solve_with_gtsam()
    for name in ours:
        (value, sigmas), (their_value, their_sigmas) = ours[name], theirs[name]
        assert np.linalg.norm(value - their_value) < 0.25 * np.linalg.norm(their_sigmas), name
        assert np.linalg.norm(sigmas) == pytest.approx(np.linalg.norm(their_sigmas), rel=0.05), name
