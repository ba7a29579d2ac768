from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest

from maci2_ros.base.errors import InputError
from maci2_ros.configuration.request import configure
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.stereo.points import triangulate
from maci2_ros.frontend.tracking.alignment import Prediction, align
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import exp, invert, log, transform
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.scenario import Scenario, prepare

MOTION = transform(exp(np.array([0.03, -0.05, 0.02])), np.array([0.1, -0.03, 0.15]))


def observe(stereo, positions, rng, sigma=0.2, calibration=None):
    pixels = stereo.left.project(positions)
    right = stereo.right.project(positions @ stereo.T_right_left[:3, :3].T + stereo.T_right_left[:3, 3])
    shared = sigma * rng.standard_normal(pixels.shape)
    covariance = np.tile(max(sigma, 0.1) ** 2 * np.eye(2), (len(pixels), 1, 1))
    right += shared + sigma * rng.standard_normal(pixels.shape)
    return triangulate(calibration or stereo, pixels + shared, covariance, right, covariance)


def scatter(rng, count=150):
    return np.column_stack([rng.uniform(-0.45, 0.45, (count, 2)), np.ones(count)]) * rng.uniform(
        1.5, 12, (count, 1)
    )


def move(positions, T=MOTION):
    return positions @ T[:3, :3].T + T[:3, 3]


def pose_error(T_true, T_estimate):
    error = invert(T_estimate) @ T_true
    return np.concatenate([error[:3, 3], log(error[:3, :3].copy())])


@pytest.mark.parametrize("name", ["euroc", "tumvi"])
def test_point_covariance_matches_monte_carlo(name):
    stereo, position = configure(config=name).rig.stereo, np.array([0.3, -0.2, 1.2])
    positions, covariances = observe(
        stereo, np.tile(position, (4000, 1)), np.random.default_rng(0), 0.1
    ).cartesian()
    whitened = np.linalg.solve(np.linalg.cholesky(covariances.mean(axis=0)), (positions - position).T)
    np.testing.assert_allclose(np.cov(whitened), np.eye(3), atol=0.12)


def test_pose_covariance_matches_monte_carlo(euroc):
    stereo, rng, nees = euroc.rig.stereo, np.random.default_rng(0), []
    for _ in range(150):
        positions = scatter(rng)
        motion = two_frame.solve(
            observe(stereo, positions, rng),
            observe(stereo, move(positions), rng),
            MOTION,
            SharedErrors(stereo),
        )
        error = pose_error(invert(MOTION), invert(motion.T_end_start))
        nees.append(error @ np.linalg.solve(motion.covariance, error) / 6)
    assert 0.65 < np.mean(nees) < 1.3


def test_shared_jacobian_predicts_the_effect_of_a_wrong_baseline(euroc):
    stereo, rng = euroc.rig.stereo, np.random.default_rng(0)
    wrong = Stereo(
        stereo.left, stereo.right, transform(stereo.T_right_left[:3, :3], stereo.T_right_left[:3, 3] / 1.006)
    )
    positions = scatter(rng)
    seen = (observe(stereo, points, rng, 0.0, wrong) for points in (positions, move(positions)))
    motion = two_frame.solve(*seen, MOTION, SharedErrors(stereo))
    predicted = motion.shared_jacobian[:, 0]
    np.testing.assert_allclose(pose_error(invert(MOTION), invert(motion.T_end_start)), predicted, atol=5e-5)


def test_the_matches_say_nothing_of_the_baseline(euroc):
    stereo, rng = euroc.rig.stereo, np.random.default_rng(0)
    positions = scatter(rng)
    seen = (observe(stereo, points, rng) for points in (positions, move(positions)))
    motion = two_frame.solve(*seen, MOTION, SharedErrors(stereo))
    assert abs(motion.shared_gradient[0]) < 1e-4
    assert motion.shared_information[0, 0] < 1e-5


def test_the_matches_reveal_a_vergence_error_and_its_effect(euroc):
    stereo, rng = euroc.rig.stereo, np.random.default_rng(0)
    wrong = Stereo(stereo.left, replace(stereo.right, cx=stereo.right.cx + 0.5), stereo.T_right_left)
    positions = scatter(rng)
    seen = (observe(stereo, points, rng, 0.03, wrong) for points in (positions, move(positions)))
    motion = two_frame.solve(*seen, MOTION, SharedErrors(stereo))
    shared = -np.linalg.solve(
        motion.shared_information + np.eye(len(motion.shared_gradient)), motion.shared_gradient
    )
    error = pose_error(invert(MOTION), invert(motion.T_end_start))
    assert np.linalg.norm(error - motion.shared_jacobian @ shared) < 0.3 * np.linalg.norm(error)


def test_consensus_ignores_a_moving_minority(euroc):
    stereo, rng = euroc.rig.stereo, np.random.default_rng(0)
    positions = scatter(rng)
    moved = move(positions)
    moved[:60] += (0.2, 0.1, 0.0)
    start, end = observe(stereo, positions, rng), observe(stereo, moved, rng)
    motion = two_frame.solve(
        start, end, two_frame.dominant_motion(start, end, np.ones(150)), SharedErrors(stereo)
    )
    assert np.abs(pose_error(MOTION, motion.T_end_start)).max() < 3e-3
    assert not motion.inliers[:60].any()


def test_alignment_recovers_a_warp_under_gain_and_offset():
    rng = np.random.default_rng(0)
    source = cv2.resize(rng.integers(40, 200, (50, 50), np.uint8), (300, 300), interpolation=cv2.INTER_CUBIC)
    warp = np.array([[1.05, 0.04, -3.3], [-0.03, 0.98, 4.6]])
    target = cv2.convertScaleAbs(
        cv2.warpAffine(source, warp, (300, 300), flags=cv2.INTER_CUBIC), alpha=0.6, beta=30
    )
    pixels = rng.uniform(40, 240, (100, 2))
    expected = pixels @ warp[:, :2].T + warp[:, 2]
    guess = Prediction(
        expected + rng.uniform(-1, 1, (100, 2)), np.tile(np.eye(2), (100, 1, 1)), np.zeros((100, 2))
    )
    assert (
        np.quantile(np.linalg.norm(align(source, target, pixels, guess).pixels - expected, axis=1), 0.9)
        < 0.12
    )


def track(scenario, settings, skip=()):
    """Each relative pose, and its error."""
    simulation = prepare(scenario)
    simulator, results = simulation.simulator, []
    frontend = make_frontend(simulator.rig, settings)
    for k, stamp in enumerate(simulation.image_stamps_ns.tolist()):
        if k not in skip and (
            pose := frontend.add(stamp, *(simulator.shoot(stamp, side).image for side in ("left", "right")))
        ):
            times = (
                simulator.trajectory.seconds([pose.interval.start_ns, pose.interval.end_ns])
                + simulator.true_rig.time_offset
            )
            results.append(
                (
                    pose,
                    pose_error(
                        invert(simulator.camera_pose(times[0])) @ simulator.camera_pose(times[1]),
                        pose.T_start_end,
                    ),
                )
            )
    return results


@pytest.mark.parametrize(
    ("scenario", "skip"),
    [
        (Scenario(duration=1.5, faults=Faults(exposure_mismatch=1.2, exposure_steps=1.0)), ()),
        (Scenario("wave", duration=1.5, calibration="tumvi"), ()),
        (Scenario("wave", duration=1.5, rate=10.0), ()),
        (Scenario(duration=1.0, rate=60.0), ()),
        (Scenario(duration=2.0, seed=2), range(15, 21)),
    ],
    ids=["unequal exposure", "fisheye", "10 Hz", "60 Hz", "dropped frames"],
)
def test_poses_are_right_and_within_their_covariance(euroc, scenario, skip):
    results = track(scenario, euroc.settings, skip)
    assert len(results) >= 7
    for pose, error in results:
        assert pose.valid
        assert np.linalg.norm(error[:3]) < 0.01
        assert np.linalg.norm(error[:3]) < 5 * np.sqrt(pose.covariance[:3, :3].trace())
        assert np.linalg.norm(error[3:]) < 5 * np.sqrt(pose.covariance[3:, 3:].trace())


def test_a_covered_lens_gives_invalid_intervals_without_a_break(euroc):
    poses = [
        pose
        for pose, _ in track(Scenario(start=4.5, duration=2.5, faults=Faults(covered_s=1.0)), euroc.settings)
    ]
    assert [poses[0].valid, poses[len(poses) // 2].valid, poses[-1].valid] == [True, False, True]
    assert all(later.interval.follows(earlier.interval) for earlier, later in pairwise(poses))


def test_a_clock_jump_starts_a_new_track(euroc):
    frontend, image = make_frontend(euroc.rig, euroc.settings), np.zeros((480, 752), np.uint8)
    poses = [frontend.add(int(time * 1e9), image, image) for time in (10.0, 10.2, 3.0, 3.2, 19.0, 19.2)]
    assert [pose and pose.interval.track_id for pose in poses] == [None, 0, None, 1, None, 2]


def test_large_images_are_halved(euroc):
    simulation = prepare(Scenario(duration=0.2, faults=Faults(calibration_error=0.0)))
    rig = simulation.simulator.rig
    cameras = [
        replace(c, width=1504, height=960, fx=2 * c.fx, fy=2 * c.fy, cx=2 * c.cx + 0.5, cy=2 * c.cy + 0.5)
        for c in (rig.stereo.left, rig.stereo.right)
    ]
    frontends = {
        1: make_frontend(rig, euroc.settings),
        2: make_frontend(replace(rig, stereo=Stereo(*cameras, rig.stereo.T_right_left)), euroc.settings),
    }
    for stamp in simulation.image_stamps_ns[:3].tolist():
        images = [simulation.simulator.shoot(stamp, side).image for side in ("left", "right")]
        small, large = (
            f.add(stamp, *(cv2.resize(image, None, fx=k, fy=k) for image in images))
            for k, f in frontends.items()
        )
    assert np.abs(pose_error(small.T_start_end, large.T_start_end)).max() < 1e-3


@pytest.mark.parametrize(
    ("shape", "words"),
    [((480, 640), "640x480, but the calibration is for 752x480"), ((480, 752, 3), "8-bit grey")],
)
def test_images_that_do_not_fit_are_refused(euroc, shape, words):
    with pytest.raises(InputError, match=words):
        make_frontend(euroc.rig, euroc.settings).add(0, np.zeros(shape, np.uint8), np.zeros(shape, np.uint8))
