"""One camera's window, on made-up points whose motion is known."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import rms

from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.frontend.structure.window import Structure
from maci2_ros.geometry.relative_pose import SHARED_ERRORS, Interval
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import exp, invert, log, transform

SIGMA, COUNT, LIFE = 0.3 / 458, 120, 6
STEP_NS = 200_000_000


def room(rays, _, rng):
    return rng.uniform(2.0, 8.0, len(rays))


def wall(rays, T_world_camera, _):
    """It is 4 m ahead of the first camera, and slanted."""
    normal = np.array([0.3, 0.1, 1.0])
    return (4.0 - normal @ T_world_camera[:3, 3]) / (rays @ T_world_camera[:3, :3].T @ normal)


def chart(points):
    rays = points / np.linalg.norm(points, axis=1, keepdims=True)
    return 2 * rays[:, :2] / (1 + rays[:, 2:])


def motions(travel, count, turn=0.04):
    """`T_start_end`s that sway about a mean `travel`."""
    sway = np.sin(np.arange(count)[:, None] * [0.7, 0.5, 0.9] + [0.0, 1.0, 2.0])
    return np.array([transform(exp(turn * s), travel + 0.3 * np.linalg.norm(travel) * s) for s in sway])


@pytest.fixture(scope="module")
def shared(euroc):
    return SharedErrors(Stereo.single(euroc.rig.stereo.left))


def track(shared, steps, scene=room, seed=0, noise=1.0, spoil=lambda matches: matches):
    """The poses. In each interval, one point in `LIFE` is new."""
    rng, structure, camera = np.random.default_rng(seed), Structure(), np.eye(4)
    points, ids, poses = np.empty((0, 3)), np.empty(0, int), []
    covariance = np.tile(np.diag([SIGMA**2, SIGMA**2, 0.0]), (COUNT, 1, 1))
    for k, step in enumerate(steps):
        new = COUNT - len(points)
        rays = np.column_stack([rng.uniform(-1, 1, (new, 2)) * [0.8, 0.5], np.ones(new)])
        points = np.vstack([points, rays * scene(rays, camera, rng)[:, None]])
        ids, start = np.concatenate([ids, k * COUNT + np.arange(new)]), chart(points)
        points, camera = (points - step[:3, 3]) @ step[:3, :3], camera @ step
        end = chart(points) + noise * SIGMA * rng.standard_normal((COUNT, 2))
        seen = (
            Points(np.column_stack([start, structure.inverse_ranges(ids)]), 0 * covariance),
            Points(np.column_stack([end, np.zeros(COUNT)]), covariance),
        )
        interval = Interval(0, k * STEP_NS, (k + 1) * STEP_NS)
        structure.add(spoil(Matches(ids, *seen)), interval, shared)
        poses.append(structure.pose(interval, COUNT, np.zeros((6, 6))))
        points, ids = points[COUNT // LIFE :], ids[COUNT // LIFE :]
    return poses


def window(pose):
    return np.concatenate([pose.revision.T_start_end, [pose.T_start_end]])


def errors(found, true):
    """The (N, 6) errors in the found unit, and that unit in metres."""
    unit = np.square(true[:, :3, 3]).sum() / np.sum(found[:, :3, 3] * true[:, :3, 3])
    apart = [
        invert(a) @ transform(b[:3, :3].copy(), b[:3, 3] / unit) for a, b in zip(found, true, strict=True)
    ]
    return np.array([[*T[:3, 3], *log(T[:3, :3].copy())] for T in apart]), unit


@pytest.mark.parametrize("scene", [room, wall])
@pytest.mark.parametrize("travel", [(0.1, 0, 0), (0, 0, 0.1), (0.06, 0.03, -0.06), (0.01, 0, 0.005)])
def test_the_errors_are_of_the_size_of_their_sigmas(shared, scene, travel):
    """Sideways, forward, back and with little parallax. A wall's flow has a second motion."""
    steps, found, variances = motions(np.array(travel, float), 8), [], []
    for seed in range(4):
        pose = track(shared, steps, scene, seed)[-1]
        own, unit = errors(window(pose), steps)
        assert unit > 0
        found.append(own)
        variances.append(
            np.concatenate([pose.revision.match_covariance, [pose.match_covariance]]).diagonal(0, 1, 2)
        )
    sizes, sigmas = (
        np.reshape(x, (-1, 2, 3)).mean(axis=(0, 2)) ** 0.5 for x in (np.square(found), variances)
    )
    assert np.degrees(sizes[1]) < (0.12 if scene is wall else 0.02)
    assert (sizes / sigmas).tolist() == pytest.approx([0.9, 0.9], abs=0.6)


@pytest.mark.parametrize("turn", [0.0, 0.1])
def test_a_camera_that_stands_or_only_turns_makes_up_no_translation(shared, turn):
    for pose in track(shared, motions(np.zeros(3), 16, turn)):
        variance = pose.match_covariance[:3, :3].trace()
        assert np.linalg.norm(pose.T_start_end[:3, 3]) < 3 * np.sqrt(variance) < 0.015


def test_the_unit_outlasts_the_points_that_began_it_and_drifts_as_stated(shared):
    steps = motions(np.array([0.1, 0.0, 0.05]), 50)
    poses = track(shared, steps)
    first, last = (errors(window(poses[k]), steps[k - 11 : k + 1])[1] for k in (13, 49))
    stated = np.sqrt(sum(pose.revision.unit_variance for pose in poses[14:]))
    assert np.isinf(poses[0].revision.unit_variance)
    assert abs(np.log(last / first)) < min(stated, 0.03)


def test_the_jacobians_by_the_lens_errors_match_a_changed_lens(shared):
    steps, amounts = motions(np.array([0.1, 0.02, 0.05]), 6, turn=0.1), np.zeros(SHARED_ERRORS)
    amounts[1:8] = 0.5, -1.0, 0.5, 1.0, -0.5, 1.0, -1.0

    def bent(matches):
        return replace(
            matches, **{end: shared.remove(getattr(matches, end), -amounts) for end in ("start", "end")}
        )

    true, seen = track(shared, steps, noise=0.0)[-1], track(shared, steps, noise=0.0, spoil=bent)[-1]
    change, _ = errors(window(seen), window(true))
    predicted = np.concatenate([seen.revision.shared_jacobian, [seen.shared_jacobian]]) @ amounts
    assert rms(change - predicted) < 0.2 * rms(change)


def test_matches_of_no_one_motion_give_no_pose(shared):
    def scattered(matches):
        moved = matches.end.coordinates + np.random.default_rng(1).normal(0, 0.05, (COUNT, 3)) * [1, 1, 0]
        return replace(matches, end=replace(matches.end, coordinates=moved))

    with pytest.raises(Lost, match="fit no one motion"):
        track(shared, motions(np.array([0.1, 0, 0]), 1), spoil=scattered)
