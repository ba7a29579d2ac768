"""When vision returns, the frontend gives the motion since the last good keyframe, or nothing."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from floors import RIG, Ride, film, gravel, scored_against, tiles, track

from maci2_ros.base.reasons import Reason
from maci2_ros.estimator.synchronizer import Synchronizer
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.pipeline.imu import make_preintegrator


def blacked(frames, first, last):
    black = np.zeros_like(frames[0].left)
    return [(f.stamp_ns, black, black) if first <= k < last else f for k, f in enumerate(frames)]


def bridges(scored, truth):
    return [scored_against(pose.bridge, truth) for pose, _ in scored if pose.bridge]


def assert_one_right_bridge(scored, truth):
    (bridge,) = bridges(scored, truth)
    first_lost = next(pose for pose, _ in scored if not pose.valid)
    carrier = next(pose for pose, _ in scored if pose.bridge)
    assert bridge.pose.interval == replace(carrier.interval, start_ns=first_lost.interval.start_ns)
    assert np.linalg.norm(bridge.error[:3]) < 0.005
    assert bridge.sigmas_off < 3
    return bridge


@pytest.fixture(scope="module")
def curve():
    return film(gravel(), Ride(lambda t: 0.3 + 0 * t, seconds=2.2, turn=0.7))


def test_the_first_keyframe_after_black_images_has_the_bridge(curve):
    frames, truth = curve
    assert assert_one_right_bridge(track(blacked(frames, 3, 16), truth), truth).end <= 1.7


def test_a_pause_in_the_images_is_lost_vision_on_the_same_track(curve):
    frames, truth = curve
    scored = track(frames[:3] + frames[17:], truth)
    assert all(later.pose.interval.follows(earlier.pose.interval) for earlier, later in pairwise(scored))
    assert [pose.reason for pose, _ in scored if not pose.valid] == [Reason.NO_IMAGES]
    assert_one_right_bridge(scored, truth)


def test_a_frozen_camera_is_bridged_only_once_it_thaws(curve):
    frames, truth = curve
    held = [(frame.stamp_ns, *frames[3][1:]) for frame in frames[4:18]]
    assert assert_one_right_bridge(track(frames[:4] + held + frames[18:], truth), truth).end >= 1.8


def test_a_view_that_only_an_older_keyframe_had_is_bridged_from_the_last_one():
    frames, truth = film(gravel(), Ride(lambda t: 1.7 * np.sin(np.pi * t / 1.4), seconds=2.6, height=0.9))
    assert_one_right_bridge(track(blacked(frames, 14, 25), truth), truth)


def test_another_place_gives_no_bridge(curve):
    frames, truth = curve
    other, _ = film(gravel(1), Ride(seconds=1.0))
    scored = track(blacked(frames[:7] + other[7:], 3, 7), truth)
    assert not bridges(scored, truth)


@pytest.mark.parametrize(("texels", "stains", "down"), [(96, 8.0, 90.0), (160, 2.0, 50.0)])
def test_no_bridge_leads_to_another_tile(texels, stains, down):
    ride = Ride(lambda t: np.where((t > 0.3) & (t < 0.7), 6.0, 0.1), seconds=1.0, down=down, heading=0.4)
    frames, truth = film(tiles(texels, stains), ride)
    scored = track(blacked(frames, 4, 8), truth)
    assert scored[0].pose.valid
    assert not bridges(scored, truth)


def test_a_bridge_that_comes_as_a_message_of_its_own_rejoins_its_pose(euroc):
    """The IMU runs behind, so the intervals that the bridge spans are still waiting for their samples."""
    preintegrator = make_preintegrator(RIG, euroc.settings)
    synchronizer = Synchronizer(SimpleNamespace(step=lambda pose, _: pose))
    spans = (0, 1), (1, 2), (2, 3), (1, 4), (3, 4), (4, 5)
    poses = [RelativePose(Interval(0, start * 10**8, end * 10**8)) for start, end in spans]
    for pose in poses:
        synchronizer.add_pose(pose)
        preintegrator.add_interval(pose.interval)
    done = [p for k in range(61) for p in preintegrator.add_sample(k * 10**7, (0, 0, 0, 0, 0, 9.8))]
    taken, bridge = [pose for p in done for pose in synchronizer.add_preintegration(p)], poses.pop(3)
    assert [pose.interval for pose in taken] == [pose.interval for pose in poses]
    assert [pose.bridge for pose in taken] == [None, None, None, bridge, None]
