"""The simulated rigs are what they claim to be, and so are the campaign's baseline and oracle."""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from maci2_ros import InputError
from maci2_ros.geometry.rotations import exp, invert, log
from maci2_ros.simulation.rigs.rendering import render
from maci2_ros.simulation.rigs.spec import FAULTS, GRADES, MOTIONS, SOURCES, RigSpec, random_spec
from maci2_ros.simulation.rigs.trial import simulate

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
import campaign
import campaign_oracle
import plain_fit

PERFECT = RigSpec(grade="tactical", ordinary_errors=0.0, vibration=0.0, duration=2.5)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def pose_error(trial, pose):
    true = trial.truth.camera_motion(pose.interval.start_ns, pose.interval.end_ns, trial.rig)
    error = invert(pose.T_start_end) @ true
    return np.append(error[:3, 3], log(error[:3, :3].copy()))


def whitened(covariance, error):
    return np.linalg.solve(np.linalg.cholesky(covariance), error)


def test_a_seed_is_one_rig_and_a_fault_changes_nothing_else():
    first, again, other = (simulate(RigSpec(seed, duration=1.0)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.samples.values, again.samples.values)
    np.testing.assert_array_equal(first.poses[-1].T_start_end, again.poses[-1].T_start_end)
    assert not np.allclose(first.poses[-1].T_start_end, other.poses[-1].T_start_end)
    biased = simulate(replace(first.spec, accel_bias=(0.0, 2.0, 0.0)))
    assert np.abs(biased.samples.values - first.samples.values - [0, 0, 0, 0, 2, 0]).max() < 0.003


def test_the_population_has_every_kind_and_a_tenth_outside_the_priors():
    specs = [random_spec(seed) for seed in range(1000)]
    assert len({(spec.motion, spec.grade, spec.source) for spec in specs}) == np.prod(
        [len(kinds) for kinds in (MOTIONS, GRADES, SOURCES)]
    )
    assert {spec.fault for spec in specs} == {"", *FAULTS}
    assert 0.08 < np.mean([bool(spec.fault) for spec in specs]) < 0.12


@pytest.mark.parametrize("changes", [{"motion": "swimming"}, {"grade": "best"}, {"imu_rate": 0.0}])
def test_a_bad_spec_is_named(changes):
    with pytest.raises(InputError, match=f"{next(iter(changes))} must be"):
        RigSpec(**changes)


@pytest.mark.parametrize("motion", MOTIONS)
def test_poses_are_as_wrong_as_they_say(motion):
    trial = simulate(RigSpec(3, motion=motion, baseline=0.25, pose_noise=1.4, source="guess", lag=0.04))
    s = trial.true_shared_errors
    noise = [
        whitened(pose.match_covariance, pose_error(trial, pose) - pose.shared_jacobian @ s)
        for pose in trial.poses
    ]
    assert rms(noise) == pytest.approx(1.4, rel=0.2)


def test_the_matches_point_to_the_true_shared_errors():
    trial = simulate(RigSpec(4))
    information = np.eye(15) + sum(pose.shared_information for pose in trial.poses)
    error = -np.linalg.solve(information, sum(pose.shared_gradient for pose in trial.poses))
    error -= trial.true_shared_errors
    assert (
        error @ information @ error < 38 < trial.true_shared_errors @ information @ trial.true_shared_errors
    )


def test_the_given_calibration_is_as_wrong_as_it_says():
    errors = []
    for seed in range(30):
        trial = simulate(RigSpec(seed, duration=0.1, source=SOURCES[seed % 3]))
        true, given = trial.true_rig.T_imu_cam, trial.rig.T_imu_cam
        error = *(true - given)[:3, 3], *log(true[:3, :3] @ given[:3, :3].T), trial.true_rig.time_offset
        errors.append(whitened(trial.rig.calibration_covariance, error))
    assert all(0.65 < rms(column) < 1.35 for column in np.transpose(errors))


def test_faults_have_the_size_and_sign_that_was_asked_for():
    faults = {"gyro_gain": 0.03, "lag": 0.04, "mounting_deg": (0.0, 0.0, 90.0), "baseline_error": 0.15}
    sound, faulty = simulate(PERFECT), simulate(replace(PERFECT, **faults))
    assert rms(faulty.samples.values[:, :3]) / rms(sound.samples.values[:, :3]) == pytest.approx(
        1.03, abs=1e-3
    )
    assert (faulty.true_rig.time_offset, faulty.rig.time_offset) == (0.04, 0.0)
    np.testing.assert_allclose(
        exp(np.radians([0, 0, 90])) @ faulty.rig.T_imu_cam[:3, :3], sound.rig.T_imu_cam[:3, :3], atol=1e-12
    )
    travelled = [sum(np.linalg.norm(pose.T_start_end[:3, 3]) for pose in t.poses) for t in (sound, faulty)]
    assert travelled[0] / travelled[1] == pytest.approx(1.15, abs=0.01)


def test_the_stated_noise_is_the_sensors_and_only_aliasing_lets_vibration_add_up():
    spec = RigSpec(motion="hover", grade="phone", duration=20.0, frame_rate=1.0, imu_rate=100.0)
    still, filtered, aliased = (
        simulate(replace(spec, **changes)) for changes in ({"vibration": 0.0}, {}, {"aliased": True})
    )
    steps = np.diff(still.true_imu.noise[:, :3], axis=0)
    assert rms(steps) / np.sqrt(2 * 100) == pytest.approx(
        still.rig.imu_noise.gyroscope_noise_density, rel=0.05
    )
    densities = [rms(campaign_oracle.noise_density(trial)[3:]) for trial in (still, filtered, aliased)]
    assert densities[1] < 1.5 * densities[0] < densities[2] / 3


def test_a_wheeled_robot_stands_and_then_stays_on_its_floor():
    trial = simulate(RigSpec(motion="wheeled", rest=1.0, speed=1.0))
    poses = trial.truth.poses
    speeds = np.linalg.norm(poses.velocities, axis=1)
    assert speeds[trial.seconds(poses.stamps_ns) < 0.9].max() < 1e-6
    assert speeds[-1] > 0.4
    assert np.ptp(poses.positions[:, 2]) < 1e-9


@pytest.mark.parametrize(("motion", "frame_rate"), [("walking", 25.0), ("hover", 15.0)])
def test_simulated_poses_are_like_the_frontends(motion, frame_rate):
    spec = RigSpec(5, 1.5, motion, frame_rate=frame_rate, image_width=384, agility=0.5, lag=0.05)
    simulated, rendered = simulate(spec), render(spec)
    assert [pose.interval for pose in simulated.poses] == [pose.interval for pose in rendered.poses]
    assert rms([whitened(pose.covariance, pose_error(rendered, pose)) for pose in rendered.poses]) < 3
    for part in ("match_covariance", "covariance", "shared_information"):
        sizes = [
            np.median([np.trace(getattr(p, part)) for p in t.poses]) ** 0.5 for t in (simulated, rendered)
        ]
        assert 1 / 6 < sizes[0] / sizes[1] < 6


@pytest.mark.parametrize("motion", MOTIONS)
def test_the_plain_fit_finds_a_perfect_rigs_state(motion):
    trial = simulate(replace(PERFECT, motion=motion, baseline=0.3, pose_noise=0.01))
    success, gravity_deg, velocity = plain_fit.plain_result(
        trial.poses, trial.samples, trial.rig, trial.truth
    )
    assert success
    assert gravity_deg < 0.3
    assert velocity < 0.03


def test_the_plain_fit_takes_the_longest_run_of_poses_and_needs_three():
    trial = simulate(PERFECT)
    poses = [replace(pose, lost="covered") if k == 2 else pose for k, pose in enumerate(trial.poses)]
    rest = trial.samples, trial.rig, trial.truth
    assert plain_fit.plain_result(poses, *rest) == plain_fit.plain_result(trial.poses[3:], *rest)
    assert plain_fit.plain_result(poses[:5], *rest) == plain_fit.REFUSED


def confident(trial, keyframe, gravity_error=0.0, velocity_error=0.0):
    """A state with these errors and tiny sigmas, scored."""
    stamp_ns = trial.poses[keyframe].interval.end_ns
    state = SimpleNamespace(
        stamp_ns=stamp_ns,
        time_offset=0.0,
        gravity=trial.truth.gravity(stamp_ns) + gravity_error,
        velocity=trial.truth.velocity(stamp_ns) + velocity_error,
        gravity_sigma_deg=0.1,
        velocity_sigma=0.01,
    )
    (scored,) = trial.score([SimpleNamespace(state=state)])
    return scored


def test_a_wrong_accept_is_beyond_the_threshold_and_three_sigmas():
    room, street = (simulate(replace(PERFECT, motion=motion)) for motion in ("walking", "car"))
    verdicts = [
        confident(trial, 5, velocity_error=np.array([size, 0, 0])).wrong
        for trial, size in ((room, 0.09), (room, 0.11), (street, 0.29), (street, 0.31), (room, np.nan))
    ]
    assert verdicts == [False, True, False, True, True]
    assert not room.is_wrong(SimpleNamespace(gravity_sigma_deg=2.0, velocity_sigma=0.1), 5.9, 0.29)


@pytest.mark.parametrize(("agility", "told"), [(0.0, False), (1.0, True)])
def test_a_wrong_baseline_shows_only_when_the_rig_accelerates(agility, told):
    spec = RigSpec(motion="wheeled", speed=1.5, agility=agility, baseline_error=0.2, fault="baseline")
    trial = simulate(spec)
    too_slow = trial.truth.velocity(trial.poses[-1].interval.end_ns) * (1 / 1.2 - 1)
    wrong = confident(trial, -1, velocity_error=too_slow)
    assert wrong.wrong
    assert campaign_oracle.could_have_told(trial, [wrong]) == told


def test_a_hidden_fault_excuses_only_the_error_that_it_causes():
    spec = replace(PERFECT, motion="rest", fault="accel_bias")
    down = simulate(spec).truth.gravity(simulate(spec).poses[0].interval.end_ns)
    across = np.cross(down, [1.0, 0.0, 0.0])
    bias = 2.0 * across / np.linalg.norm(across)
    trial = simulate(replace(spec, accel_bias=tuple(bias)))
    tilted, opposite = (confident(trial, 8, gravity_error=sign * bias) for sign in (-1, 1))
    assert not campaign_oracle.could_have_told(trial, [tilted])
    assert campaign_oracle.could_have_told(trial, [opposite, tilted])
    assert campaign_oracle.could_have_told(replace(trial, spec=replace(trial.spec, fault="")), [tilted])


def test_the_campaign_reports_each_class_and_the_bad_seeds(capsys):
    outcomes = [
        campaign.Outcome(RigSpec(1, motion="car"), True, True, 0.4, (1.0, 0.0)),
        campaign.Outcome(RigSpec(2, motion="car"), True, False, 1.2, (7.0, 0.5), "told", "far off"),
        campaign.Outcome(RigSpec(3, fault="lag"), False),
    ]
    campaign.report("Three rigs", outcomes)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "motion car 2 0.500 0 2.00 0.50 0.500 1.000 1 0" in lines
    assert "lag 1 0.000 1 nan nan 0.000 0.000 0 0" in lines
    assert {"No state within 1 s: 2 3", "Wrong, and told: 2 (car consumer target): far off"} <= set(lines)
