"""What one camera and an IMU publish, on rendered rigs and on the real clips."""

from dataclasses import replace

import numpy as np
import pytest
from real_clip import Clip
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation
from synthetic import between, calibration_errors, over_sigma, pattern, right_states

from maci2_ros import Reason
from maci2_ros.estimator.priors import UNIT_SIGMA
from maci2_ros.estimator.scale import expected_square
from maci2_ros.simulation.recorder import record
from maci2_ros.simulation.rigs.rendering import render
from maci2_ros.simulation.rigs.spec import RigSpec
from maci2_ros.simulation.scenario import Scenario


def rendered(seed=0, duration=2.5, **fields):
    return render(RigSpec(seed, duration, image_width=320, frame_rate=10.0, **fields), one_camera=True)


@pytest.mark.parametrize(("measured", "sigma"), [(1.0, 0.02), (2.0, 0.5), (0.6, 0.3), (1.0, 1.5), (3.0, 2.0)])
def test_the_scales_error_against_quadrature(measured, sigma):
    def cost(log):
        return ((np.exp(log) - measured) / sigma) ** 2 / 2 + (log / UNIT_SIGMA) ** 2 / 2

    mode = minimize_scalar(cost, bounds=(-3, 3), options={"xatol": 1e-9}).x
    variance = 1 / (np.exp(2 * mode) / sigma**2 + UNIT_SIGMA**-2)
    total, square = (
        quad(lambda log, n=n: np.expm1(log - mode) ** n * np.exp(-cost(log)), -9, 5, points=[mode])[0]
        for n in (0, 2)
    )
    assert expected_square(mode, variance) == pytest.approx(square / total, rel=0.05)


def test_at_rest_the_state_comes_at_once():
    trial = rendered(motion="rest")
    scored = right_states(trial, trial.run())
    assert scored[0].seconds < 0.5
    assert max(one.velocity for one in scored) < 0.02


def test_a_steady_speed_is_not_claimed():
    trial = rendered(duration=4.0, motion="flight", speed=1.0, agility=0.0)
    updates = trial.run()
    for one in right_states(trial, updates):
        assert one.state.velocity_sigma > 0.2
    assert updates[-1].reason is Reason.SPEED_UNSEEN
    assert "speed up" in updates[-1].waiting_for


def test_a_car_among_vehicles_that_overtake(tmp_path):
    record(Scenario("drive", "street", seed=21, duration=5.0, rate=10.0, cameras="cam0"), tmp_path / "drive")
    clip = Clip(tmp_path / "drive")
    assert all(pose.valid for pose in clip.poses)
    assert len(clip.right_states(clip.updates())) > 15


@pytest.fixture(scope="module")
def flight():
    return rendered(1, duration=6.0, motion="walking")


def test_a_change_of_speed_shows_the_scale(flight):
    updates = flight.run()
    scored = right_states(flight, updates)
    assert "." not in pattern(between(flight, updates, 1.5))
    assert scored[-1].velocity < 0.05
    assert over_sigma(scored).max() < 2


def in_unit(pose, factor):
    T, earlier = pose.T_start_end.copy(), pose.revision.T_start_end.copy()
    T[:3, 3] *= factor
    earlier[:, :3, 3] *= factor
    rows = np.repeat([factor, 1.0], 3)[:, None]

    def stretched(part, T):
        covariance, jacobian = rows * part.match_covariance * rows.T, rows * part.shared_jacobian
        return replace(part, T_start_end=T, match_covariance=covariance, shared_jacobian=jacobian)

    return replace(stretched(pose, T), revision=stretched(pose.revision, earlier))


@pytest.mark.parametrize("factor", [0.2, 5.0])
def test_the_unit_of_length_does_not_matter(flight, factor):
    trial = replace(flight, poses=[in_unit(pose, factor) for pose in flight.poses])
    last, usual = right_states(trial, trial.run())[-1].state, flight.run()[-1].state
    assert last.velocity == pytest.approx(usual.velocity, abs=0.01)


@pytest.mark.parametrize("field", ["T_start_end", "match_covariance", "shared_jacobian", "unit_variance"])
def test_a_revision_with_nan_is_a_lost_pose(flight, field):
    poses = list(flight.poses)
    revision = poses[20].revision
    poses[20] = replace(poses[20], revision=replace(revision, **{field: np.nan * getattr(revision, field)}))
    trial = replace(flight, poses=poses)
    assert right_states(trial, trial.run())[-1].seconds > 5.5


@pytest.fixture(scope="module")
def hand_held(mh01):
    return Clip(mh01, duration=12.0, cameras="cam0")


@pytest.fixture
def waved(tumvi):
    return Clip(tumvi, start=3.0, cameras="cam0")


@pytest.mark.parametrize("name", ["hand_held", "waved"])
def test_real_cold_starts(request, name):
    clip = request.getfixturevalue(name)
    for first in range(0, len(clip.frames) - 50, 50):
        states = clip.right_states(clip.updates(clip.frames[first : first + 51]))
        gravity, velocity = clip.truth.errors(states[-1].stamp_ns, states[-1].gravity, states[-1].velocity)
        assert states[0].stamp_ns - clip.frames[first].stamp_ns < 1.5e9
        assert gravity < 1.5
        assert velocity < 0.05


def test_real_tiles_that_are_mismatched_do_not_pass_for_a_backdrop(tumvi):
    assert all(pose.valid for pose in Clip(tumvi, start=21.0, duration=1.0, cameras="cam0").poses)


def test_real_darkness_begins_a_new_unit_in_the_same_world(hand_held):
    frames = [
        frame._replace(left=0 * frame.left) if 70 <= k < 90 else frame
        for k, frame in enumerate(hand_held.frames[:150])
    ]
    states = hand_held.right_states(hand_held.updates(frames))
    assert states[-1].stamp_ns > frames[140].stamp_ns
    assert states[-1].epoch == states[0].epoch
    assert states[-1].velocity_sigma < 0.05


def test_a_real_car_is_never_confidently_wrong(data):
    clip = Clip(data / "kitti_0039_clip", duration=18.0, cameras="cam0")
    clip.truth = replace(clip.truth, outdoors=True)
    for first in range(0, 150, 30):
        clip.right_states(clip.updates(clip.frames[first : first + 25]))
    assert len(clip.right_states(clip.updates())) > 70


def test_real_calibration_from_no_guess(tumvi):
    """Every other window also gets a random mounting and a time offset."""
    found, turns = [], Rotation.random(10, random_state=0).as_matrix()
    for k, shift in enumerate(np.linspace(-0.15, 0.15, 10)):
        changes = {"turn": turns[k], "shift": shift} if k % 2 else {}
        updates, rig = Clip(tumvi, 1.5 * k, cameras="cam0").run(**changes)
        found.append(calibration_errors(updates[-1].state, rig))
    mean = np.mean(found, axis=0)
    print(f"{mean[0]:.3f} deg, {mean[1]:.2f} mm, {mean[2]:.3f} ms")
    assert (mean < (0.15, 3.5, 0.3)).all()
