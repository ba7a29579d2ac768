"""A vehicle that passes close by and fills the view is not taken for the scene."""

from dataclasses import replace

import numpy as np
import pytest
from floors import (
    CAMERA,
    RIG,
    TEXEL,
    TEXELS,
    Ride,
    assert_all_right,
    assert_none_wrong,
    film,
    gravel,
    reasons,
    track,
)
from test_frontend import observe

from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.matching.matcher import Lost, Matches
from maci2_ros.frontend.pose.scene_motion import SceneMotion
from maci2_ros.frontend.stereo.points import Points
from maci2_ros.geometry.relative_pose import Interval


def passing(arrives, speed, gap=0.0, length=4.5, seconds=2.4):
    """A walk at 0.5 m/s along a wall 3.5 m away, behind a vehicle at 1.5 m that enters the view after
    `arrives` seconds. It leaves the share `gap` of the image's width clear."""
    frames, truth = film(gravel(), Ride(lambda t: 0.5 + 0 * t, seconds, height=3.5), noise=0.0)
    along, across = np.meshgrid(*[TEXEL * np.arange(TEXELS)] * 2)
    front, across = 0.8 + arrives * speed, (across + 3.6) % 7.2 - 3.6
    side = np.where(((along - front) % 7.2 < length) & (across > 2.4 * gap - 1.2 - (not gap)), gravel(1), 0)
    vehicle, _ = film(side, Ride(lambda t: speed + 0 * t, seconds, height=1.5), noise=0.0)
    rng = np.random.default_rng(0)

    def mixed(far, near):
        return rng.normal(np.where(near > 30, near, far), 2).clip(0, 255).astype(np.uint8)

    return [(a[0], *map(mixed, a[1:], b[1:])) for a, b in zip(frames, vehicle, strict=True)], truth


def test_a_vehicle_that_comes_to_fill_the_view_gives_no_pose_until_it_has_passed():
    scored = track(*passing(0.4, 2.5, length=3.5, seconds=2.8))
    assert_none_wrong(scored)
    assert Reason.TWO_MOTIONS in reasons(scored)
    assert_all_right(scored[:3] + scored[-2:])


@pytest.mark.parametrize("gap", [0.06, 0.08, 0.1])
def test_a_glimpse_of_the_scene_outweighs_a_vehicle_from_the_start(gap):
    scored = track(*passing(-0.7, 2.5, gap, seconds=0.8))
    assert_none_wrong(scored)
    assert reasons(scored) <= {Reason.TWO_MOTIONS, Reason.TRACKING_LOST}


def test_a_view_that_is_replaced_at_once_by_one_too_fast_is_refused():
    walk, truth = film(gravel(), Ride(lambda t: 0.3 + 0 * t, seconds=2.0, height=3.5))
    vehicle, _ = film(gravel(1), Ride(lambda t: -3.5 + 0 * t, seconds=2.0, height=2.0))
    scored = track(walk[:4] + vehicle[4:], truth)
    assert_none_wrong(scored)
    assert scored[-1].pose.reason == Reason.TWO_MOTIONS


def test_a_nearer_wall_that_stands_still_is_the_scene():
    ride = {"speed": lambda t: 0.5 + 0 * t, "seconds": 1.6}
    far, truth = film(gravel(), Ride(**ride, height=3.5))
    near, _ = film(gravel(1), Ride(**ride, height=1.5))
    assert_all_right(track(far[:4] + near[4:], truth)[-4:])


def rigid_points(rng, count, metres, step):
    """Matches of points at this depth, which move by `step` metres along y."""
    rays = CAMERA.rays(rng.uniform((60, 40), (380, 200), (count, 2)))
    positions = rng.uniform(0.9, 1.1, (count, 1)) * metres * rays / rays[:, 2:]
    return [observe(RIG.stereo, points, rng, 0.05) for points in (positions, positions + (0, step, 0))]


def joined(*groups):
    start, end = (
        Points(
            *(
                np.concatenate([getattr(part, name) for part in parts])
                for name in ("coordinates", "covariance")
            )
        )
        for parts in zip(*groups, strict=True)
    )
    return Matches(np.arange(len(start)), start, end)


@pytest.mark.parametrize("matched", [True, False], ids=["matched", "only followed"])
def test_five_points_that_move_otherwise_behind_a_body_count_against_it(matched):
    rng, scene = np.random.default_rng(0), SceneMotion(SharedErrors(RIG.stereo))
    view = joined(rigid_points(rng, 100, 1.5, 0.3), rigid_points(rng, 5, 6.0, 0.0))
    body, interval = view[np.arange(100)], Interval(0, 0, 10**8)
    with pytest.raises(Lost) as lost:
        scene.solve(view if matched else replace(body, followed=view), interval)
    assert lost.value.reason == Reason.TWO_MOTIONS
    assert scene.solve(body, interval).inliers.all()


def test_new_points_do_not_vouch_for_a_jump_in_velocity():
    rng, scene = np.random.default_rng(0), SceneMotion(SharedErrors(RIG.stereo))
    scene.solve(joined(rigid_points(rng, 100, 2.0, 0.0)), Interval(0, 0, 10**8))
    moved, interval = joined(rigid_points(rng, 100, 2.0, 0.2)), Interval(0, 10**8, 2 * 10**8)
    with pytest.raises(Lost) as lost:
        scene.solve(replace(moved, ids=moved.ids + 100), interval)
    assert lost.value.reason == Reason.TWO_MOTIONS
    assert scene.solve(moved, interval).inliers.all()


@pytest.mark.parametrize(("ground", "metres"), [(6, 3.2), (14, 8.0)])
def test_far_points_that_fit_any_translation_do_not_make_a_vehicle_the_scene(ground, metres):
    rng, scene = np.random.default_rng(0), SceneMotion(SharedErrors(RIG.stereo))
    vehicle, horizon = rigid_points(rng, 80, 2.0, 0.3), rigid_points(rng, 15, 500.0, 0.0)
    try:
        motion = scene.solve(
            joined(vehicle, horizon, rigid_points(rng, ground, metres, 0.0)), Interval(0, 0, 10**8)
        )
    except Lost:
        assert ground < 12
    else:
        assert np.abs(motion.T_end_start[:3, 3]).max() < 0.01
