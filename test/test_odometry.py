"""The odometry at the IMU's rate, through the Python API and `maci2 run --trajectory`."""

from dataclasses import replace

import numpy as np
import pytest
from command import assert_refused, maci2
from scipy.spatial.transform import Rotation
from synthetic import lost, rms, simulated, with_poses, with_samples

import maci2_ros
from maci2_ros import Reason
from maci2_ros.evaluation.whole_run import whole_run
from maci2_ros.geometry.rotations import exp, from_xyzw, invert, log, transform
from maci2_ros.inertial.learned_imu import load_imu_model
from maci2_ros.inertial.preintegration import Signal
from maci2_ros.io.ground_truth import read_pose_list
from maci2_ros.io.messages import imu_messages
from maci2_ros.odometry.easing import MAX_SPEED
from maci2_ros.odometry.fix import BIAS, ERRORS, GAIN, Fix, ImuErrors
from maci2_ros.pipeline.odometer import make_odometer
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG


class Flown:
    """A trial's run, with the odometry read at each sample."""

    def __init__(self, trial, settings=UNKNOWN_RIG):
        self.trial, self.odometry = trial, []
        self.pipeline = pipeline = maci2_ros.Pipeline(trial.rig, settings)
        add_imu = pipeline.add_imu

        def add_and_read(*sample):
            updates = add_imu(*sample)
            if (odometry := pipeline.odometer.read_new()) and sample[0] <= trial.frame_stamps_ns[-1]:
                self.odometry.append(odometry)
            return updates

        pipeline.add_imu = add_and_read
        self.states = [update.state for update in trial.run(pipeline=pipeline) if update.state]
        self.run = whole_run(self.odometry, self.states[0], trial.frame_stamps_ns[-1], trial.truth)
        self.seconds = trial.seconds(self.run.stamps_ns)

    @property
    def slips(self):
        """From each pose to the next: how fast the error moves, in m/s."""
        errors = (self.run.published - self.run.true)[:, :3, 3]
        return np.linalg.norm(np.diff(errors, axis=0), axis=1) / np.diff(self.seconds)

    def assert_honest(self):
        assert (self.run.errors < 3.5 * self.run.sigmas + 1e-3).all()


@pytest.fixture(scope="module")
def trial():
    return simulated(3, duration=8.0, agility=1.5)


@pytest.fixture(scope="module")
def flown(trial):
    return Flown(trial)


def test_each_sample_has_a_pose_and_a_twist_as_good_as_a_state(trial, flown):
    stamps_ns, truth = trial.samples.stamps_ns, trial.truth
    expected = stamps_ns[
        (stamps_ns > flown.odometry[0].stamp_ns - 1) & (stamps_ns <= trial.frame_stamps_ns[-1])
    ]
    assert flown.run.stamps_ns.tolist() == expected.tolist()
    assert 0 < expected[0] - flown.states[0].stamp_ns <= 1e7
    errors = np.array([odometry.velocity for odometry in flown.odometry]) - truth.velocity(expected)
    assert rms(np.linalg.norm(errors, axis=1)) < 2 * rms([s.velocity for s in trial.score(trial.run())])
    rates = truth.trajectory.imu(truth.trajectory.seconds(expected))[:, :3]
    errors = np.array([odometry.angular_velocity for odometry in flown.odometry]) - rates
    assert np.abs(errors[200:].mean(axis=0)).max() < 0.1 * np.abs(trial.true_imu.bias[:3]).max()
    flown.assert_honest()


def test_the_covariance_equals_the_spread_of_many_dead_reckonings():
    rng, times, runs = np.random.default_rng(0), np.linspace(0.0, 1.0, 101), 600
    true = np.sin(np.outer(times, [3, 4, 5, 2, 6, 3]) + np.arange(6)) * [2, 2, 2, 4, 4, 4] + [
        0,
        0,
        0,
        0,
        0,
        9.8,
    ]
    sigmas = np.repeat([0.01, 0.004, 0.02, 0.004, 0.04, 0.004, 0.004], [3, 3, 3, 3, 3, 9, 9])
    root = sigmas[:, None] * (np.eye(ERRORS) + 0.1 * rng.standard_normal((ERRORS, ERRORS)))
    densities, walk = np.repeat([2e-3, 2e-2], 3), np.repeat([6e-3, 6e-2], 3)
    imu = ImuErrors(False, np.zeros(6), np.eye(6), np.ones(6), walk**2)
    start = Fix(
        0, 1, np.zeros(3), exp(np.array([0.3, -1.0, 2.0])), np.array([2.0, -1.0, 0.5]), root @ root.T, imu
    )

    def reckon(fix, samples, step):
        for k in range(0, 100, step):
            part, noise = samples[k : k + step + 1], np.tile(densities**2, (step + 1, 1))
            fix = fix.carried(
                Signal(times[: step + 1], part, part, noise, np.zeros(9)), (k + step) * 10**7, 9.81
            )
        return fix

    end, errors = reckon(start, true, 1), []
    for error in rng.standard_normal((runs, ERRORS)) @ root.T:
        gains = error[GAIN:].reshape(2, 3, 3)
        spoilt = np.hstack([true[:, :3] @ gains[0].T, true[:, 3:] @ gains[1].T]) + error[BIAS:GAIN]
        spoilt += 10 * densities * rng.standard_normal(true.shape)
        spoilt += (0.1 * walk * rng.standard_normal(true.shape)).cumsum(axis=0)
        moved = error[:3], exp(error[3:6]) @ start.rotation, start.velocity + error[6:9]
        real = reckon(Fix(0, 1, *moved, start.covariance, imu), true - spoilt, 100)
        turn = log(real.rotation @ end.rotation.T)
        errors.append([*(real.position - end.position), *turn, *(real.velocity - end.velocity)])
    whitened = np.linalg.solve(np.linalg.cholesky(end.covariance[:9, :9]), np.transpose(errors))
    np.testing.assert_allclose(whitened @ whitened.T / runs, np.eye(9), atol=0.2)


@pytest.mark.parametrize("imu", ["none", "euroc"])
def test_dead_reckoning_is_the_estimators_own(imu):
    """Blind, both have the same data: so they must use the gains, the model and the noise alike."""
    gain = 0.02 * (imu == "none")
    trial = simulated(3, duration=5.0, agility=2.0, ordinary_errors=0.0, gyro_gain=gain, accel_gain=gain)
    if model := load_imu_model(imu):  # The sensor gets the errors that the model corrects.
        trial = with_samples(trial, lambda values, seconds: 2 * values - model(seconds, values).corrected)
    pipeline, poses = maci2_ros.Pipeline(trial.rig, replace(UNKNOWN_RIG, imu_model=imu)), trial.poses
    for sample in imu_messages(trial.samples):
        if sample.stamp_ns <= poses[-1].interval.end_ns + 5_000_000:
            pipeline.add_imu(*sample)
    seen = [update for pose in poses[:-4] for update in pipeline.add_pose(pose)][-1].state
    odometry = pipeline.odometry()
    bridged = [update for pose in poses[-4:] for update in pipeline.add_pose(lost(pose))][-1].state
    assert seen.fix.imu.learned == bool(model)
    ahead = from_xyzw(bridged.orientation) @ bridged.velocity * (odometry.stamp_ns - bridged.stamp_ns) / 1e9
    assert np.linalg.norm(odometry.position - bridged.position - ahead) < 1e-3
    sigmas = (np.sqrt(result.covariance.diagonal()[:9]) for result in (odometry, bridged))
    np.testing.assert_allclose(*sigmas, rtol=0.15)


def test_a_blackout_is_bridged_and_its_drift_eased_away(trial):
    flown = Flown(with_poses(trial, 3.0, 5.5, lost))
    assert flown.run.coverage == 1.0
    assert flown.run.sigmas[flown.seconds < 5.5][-1, 0] > 3 * flown.run.sigmas[flown.seconds < 3.0][-1, 0]
    assert flown.slips.max() < MAX_SPEED + 0.2
    flown.assert_honest()


def test_a_large_correction_comes_in_slowly_under_a_covariance_that_covers_it(trial, flown):
    pipeline, state = maci2_ros.Pipeline(trial.rig, UNKNOWN_RIG), flown.states[10]
    shift, lags, sigmas = np.array([0.0, 0.3, 0.0]), [], []
    plain = make_odometer(trial.rig, UNKNOWN_RIG, pipeline.preintegrator)
    for sample in imu_messages(trial.samples[trial.samples.stamps_ns < state.stamp_ns + 1e9]):
        pipeline.add_imu(*sample)
        if sample.stamp_ns < state.stamp_ns:
            for odometer in (plain, pipeline.odometer):
                odometer.add_fix(state.fix)
        elif odometry := pipeline.odometry():
            lags.append(np.linalg.norm(plain.read().position + shift - odometry.position))
            sigmas.append(np.sqrt(odometry.covariance[1, 1]))
            if len(lags) == 1:
                pipeline.odometer.add_fix(replace(state.fix, position=state.fix.position + shift))
    assert lags[0] == pytest.approx(0.3)
    assert lags[-1] < 1e-3
    assert np.abs(np.diff(lags)).max() <= MAX_SPEED / 200 + 1e-6
    assert (np.array(sigmas) >= lags)[1:].all()


def test_a_new_epoch_goes_on_in_the_same_world(trial):
    flown = Flown(with_poses(trial, 3.0, 3.6, lambda _: None))
    assert flown.states[-1].epoch > flown.states[0].epoch
    assert np.linalg.norm(flown.states[-1].position - flown.odometry[-1].position) > 0.5
    assert flown.run.coverage == 1.0
    assert flown.slips.max() < MAX_SPEED + 0.2
    assert flown.run.errors[-1, 0] < 0.1
    assert flown.run.sigmas[-1, 0] > flown.run.sigmas[flown.seconds < 3.6][-1, 0]
    flown.assert_honest()


def test_it_stops_when_too_uncertain_and_goes_on_from_where_it_stopped(trial):
    flown = Flown(with_poses(trial, 3.0, 6.0, lambda _: None), replace(UNKNOWN_RIG, max_velocity_sigma=0.05))
    last = np.diff(flown.seconds).argmax()
    assert 3.2 < flown.seconds[last] < 6.0 < flown.seconds[last + 1]
    before, after = flown.odometry[last : last + 2]
    assert np.sqrt(before.covariance.diagonal()[6:9].sum()) == pytest.approx(0.05, rel=0.02)
    np.testing.assert_allclose(after.position, before.position, atol=1e-9)
    flown.assert_honest()


def test_after_a_fault_of_the_imu_it_resumes_at_the_next_state(trial, flown):
    """What was dead-reckoned from the bad samples must not be eased from."""
    first, second = flown.states[10], flown.states[15]
    start, end = trial.seconds(np.array([first.stamp_ns, second.stamp_ns]))
    spoilt = with_samples(
        trial,
        lambda values, seconds: values + ((start + 0.1 < seconds) & (seconds < end - 0.3))[:, None],
    )
    pipeline, read = maci2_ros.Pipeline(trial.rig, UNKNOWN_RIG), []
    for sample in imu_messages(spoilt.samples[spoilt.samples.stamps_ns < second.stamp_ns + 1e7]):
        pipeline.add_imu(*sample)
        read.append(pipeline.odometry())
        if read[-1] and sample.stamp_ns < second.stamp_ns:
            pipeline.odometer.withdraw(Reason.SATURATED)
        for state in (first, second):
            if 0 <= sample.stamp_ns - state.stamp_ns < 5e6:
                pipeline.odometer.add_fix(replace(state.fix, epoch=0))
    before, after = filter(None, read)
    np.testing.assert_allclose(
        [before.position, after.position], [first.position, second.position], atol=0.03
    )


def test_a_gap_in_the_samples_widens_the_sigma_at_once(trial, flown):
    seconds = trial.seconds(trial.samples.stamps_ns)
    gapped = Flown(replace(trial, samples=trial.samples[(seconds < 3.02) | (seconds > 3.1)]))
    sigmas = [run.run.sigmas[run.seconds > 3.1][0, 1] for run in (flown, gapped)]
    assert sigmas[1] > 2 * sigmas[0]


def test_a_dead_accelerometer_stops_it(trial):
    def dead(values, seconds):
        values[seconds > 3.0, 3:] = 0.0
        return values

    assert Flown(with_samples(trial, dead)).seconds[-1] < 3.5


@pytest.mark.parametrize("event", ["reset", "back", "forward"])
def test_a_reset_or_a_jump_in_time_restarts_the_origin(event):
    trial = simulated(3, duration=2.0)
    flown = Flown(trial)
    pipeline, shift_ns = flown.pipeline, {"reset": 5, "back": 0, "forward": 3600}[event] * 10**9
    if event == "reset":
        pipeline.reset()
        assert pipeline.odometry() is None
    else:
        pipeline.initializer.reset()  # So that its states are those of the first run.
    first, count = flown.odometry[0], len(flown.odometry)
    flown.odometry.clear()
    poses = [
        replace(
            pose, interval=type(span)(span.track_id + 1, span.start_ns + shift_ns, span.end_ns + shift_ns)
        )
        for pose in trial.poses
        for span in [pose.interval]
    ]
    samples = replace(trial.samples, stamps_ns=trial.samples.stamps_ns + shift_ns)
    trial.frame_stamps_ns[-1] += shift_ns
    replace(trial, poses=poses, samples=samples).run(pipeline=pipeline)
    assert len(flown.odometry) == count
    np.testing.assert_allclose(flown.odometry[0].position, first.position, atol=1e-6)


def test_no_pose_depends_on_later_data(trial, flown):
    cut_ns = flown.states[12].stamp_ns
    cut = float(trial.seconds(cut_ns))

    def spoilt(values, seconds):
        return values + 0.05 * (seconds > cut)[:, None]

    other = Flown(with_samples(with_poses(trial, cut - 0.01, np.inf, lost), spoilt))
    same = [a.to_tum() == b.to_tum() for a, b in zip(flown.odometry, other.odometry, strict=False)]
    assert same == (flown.run.stamps_ns <= cut_ns).tolist()[: len(same)]


def test_the_base_has_the_lever_arms_velocity_and_covariance(flown):
    T_base_imu = transform(exp(np.array([0.4, -1.2, 2.0])), np.array([0.3, -0.2, 0.1]))
    imu = flown.odometry[700]
    base = imu.of_base(T_base_imu)

    def pose(dt):
        """The base's, when the IMU has kept its twist for so long."""
        T_world_imu = transform(from_xyzw(imu.orientation), imu.position)
        return T_world_imu @ transform(exp(dt * imu.angular_velocity), dt * imu.velocity) @ invert(T_base_imu)

    np.testing.assert_allclose(transform(from_xyzw(base.orientation), base.position), pose(0.0), atol=1e-12)
    step = invert(pose(0.0)) @ pose(1e-6)
    np.testing.assert_allclose(base.velocity, step[:3, 3] / 1e-6, atol=1e-5)
    np.testing.assert_allclose(base.angular_velocity, log(step[:3, :3].copy()) / 1e-6, atol=1e-5)

    def change(error):
        moved = transform(exp(error[3:6]) @ from_xyzw(imu.orientation), imu.position + error[:3])
        twist = np.append(imu.velocity, imu.angular_velocity) + error[6:]
        other = maci2_ros.Odometry.of(0, moved, twist, imu.covariance).of_base(T_base_imu)
        turn = (
            Rotation.from_quat(other.orientation) * Rotation.from_quat(base.orientation).inv()
        ).as_rotvec()
        twist = other.velocity - base.velocity, other.angular_velocity - base.angular_velocity
        return np.concatenate([other.position - base.position, turn, *twist])

    jacobian = np.transpose([change(error) / 1e-6 for error in 1e-6 * np.eye(12)])
    np.testing.assert_allclose(base.covariance, jacobian @ imu.covariance @ jacobian.T, rtol=1e-3, atol=1e-10)


def test_the_trajectory_file_holds_the_apis_poses(rendered, tmp_path):
    file, odometry = tmp_path / "poses.txt", []
    file.write_text("1.0 0 0 0 0 0 0 1\n")
    assert maci2("run", rendered, "--duration", 2, "--trajectory", file).returncode == 0
    list(maci2_ros.run(rendered, duration=2.0, on_odometry=odometry.append))
    poses = read_pose_list(file)
    assert 315 <= len(odometry) <= 320
    np.testing.assert_allclose(poses.stamps_ns - [pose.stamp_ns for pose in odometry], 0, atol=1e3)
    np.testing.assert_allclose(poses.positions, [pose.position for pose in odometry], atol=1e-9)
    np.testing.assert_allclose(poses.xyzw, [pose.orientation for pose in odometry], atol=1e-9)


def test_the_trajectory_replaces_no_other_file(rendered):
    calibration = rendered / "camchain.yaml"
    before = calibration.read_bytes()
    assert_refused(maci2("run", rendered, "--trajectory", calibration), "not an earlier trajectory")
    assert calibration.read_bytes() == before
