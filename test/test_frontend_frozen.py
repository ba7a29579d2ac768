"""Repeated images are a frozen camera, unless they may be a noiseless simulator's at rest."""

from itertools import pairwise

import numpy as np
import pytest
from floors import Ride, assert_all_lost, assert_all_right, film, gravel, track

from maci2_ros.base.reasons import Reason

CRUISE, REST = Ride(lambda t: 0.5 + 0 * t, seconds=3.0), Ride(np.zeros_like, seconds=1.5)


def freeze(frames, first, last=None, sides=(1, 2)):
    """Frame `first` is repeated up to frame `last`. Side 1 is the left one."""
    return [
        tuple(frames[first][n] if n in sides and first < k <= (last or k) else frame[n] for n in range(3))
        for k, frame in enumerate(frames)
    ]


@pytest.mark.parametrize("sides", [(1, 2), (1,), (2,)], ids=["both", "left", "right"])
@pytest.mark.parametrize("noise", [2.0, 0.0])
def test_a_camera_that_freezes_under_way_is_named_until_it_moves_again(noise, sides):
    frames, truth = film(gravel(), CRUISE, noise)
    scored = track(freeze(frames, 8, 22, sides), truth)
    assert_all_right([each for each in scored if each.end <= 0.8])
    assert_all_lost([each for each in scored if 0.8 < each.end <= 2.3], Reason.FROZEN_IMAGES)
    assert_all_right([each for each in scored if each.end > 2.5])
    assert all(later.pose.interval.follows(earlier.pose.interval) for earlier, later in pairwise(scored))


def test_it_stays_named_however_long_it_lasts():
    frames, truth = film(gravel(), Ride(seconds=0.5), noise=0.0)
    later = [(frames[-1].stamp_ns + k * 10**8, *frames[-1][1:]) for k in range(1, 600)]
    scored = track(frames + later, truth | {stamp: np.eye(4) for stamp, *_ in later})
    assert scored[-1].end > 60
    assert_all_lost([each for each in scored if each.end > 0.5], Reason.FROZEN_IMAGES)


def test_noise_that_repeats_from_the_first_frame_is_named():
    frames, truth = film(gravel(), REST)
    assert_all_lost(track(freeze(frames, 0), truth), Reason.FROZEN_IMAGES)


def test_noise_too_faint_for_one_image_is_missed_when_it_stops():
    frames, truth = film(gravel(), REST, noise=0.5)
    scored = track(freeze(frames, 6), truth)
    assert_all_right([each for each in scored if each.end <= 0.6])
    assert_all_lost([each for each in scored if each.end > 0.6], Reason.FROZEN_IMAGES)


@pytest.mark.parametrize("side", [1, 2])
def test_one_camera_that_never_changes_is_named_by_the_other(side):
    frames, truth = film(gravel(), Ride(seconds=1.0), noise=0.0)
    assert_all_lost(track(freeze(frames, 0, sides=(side,)), truth), Reason.FROZEN_IMAGES)


@pytest.mark.parametrize("first", [9, 10])
def test_a_single_repeated_pair_is_passed_over(first):
    frames, truth = film(gravel(), Ride(seconds=1.6))
    assert_all_right(track(freeze(frames, first, first + 1), truth))


@pytest.mark.parametrize("noise", [2.0, 0.0])
@pytest.mark.parametrize(
    "ride", [REST, Ride(lambda t: np.maximum(1.96 - 4 * t, 0), seconds=1.5)], ids=["at rest", "braking"]
)
def test_a_rig_at_rest_is_not_frozen(ride, noise):
    assert_all_right(track(*film(gravel(), ride, noise)))
