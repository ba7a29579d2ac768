"""A rig that stays before one scene is measured against one keyframe, so its errors do not add up."""

from functools import reduce

import numpy as np
import pytest
from floors import Ride, assert_all_right, assert_none_wrong, film, gravel, scored_against, track

from maci2_ros.frontend.pose.chain import joined

SETTLED = 17  # Poses.


@pytest.fixture(scope="module")
def swaying():
    return film(gravel(), Ride(lambda t: 0.1 * np.cos(2.3 * t), seconds=7.0), noise=4.0)


def rms(errors):
    return np.sqrt(np.square(errors).sum(axis=1).mean())


def test_the_error_of_many_poses_is_that_of_one(swaying):
    scored = track(*swaying)[SETTLED:]
    assert_all_right(scored)
    errors, poses = np.array([error for _, error in scored]), [pose for pose, _ in scored]
    sums = [scored_against(reduce(joined, poses[:n]), swaying[1]).error for n in range(10, len(poses))]
    assert rms(np.array(sums)[:, :3]) < 1.5 * rms(errors[:, :3])
    sigma = np.sqrt(np.mean([pose.match_covariance[:3, :3].trace() for pose in poses]))
    assert 0.4 < rms(errors[:, :3]) / sigma < 2


def test_poses_are_right_after_one_that_is_lost_while_the_reference_is_held(swaying):
    frames, truth = list(swaying[0][:60]), swaying[1]
    frames[46] = frames[46]._replace(right=frames[44].right)
    scored = track(frames, truth)
    assert not all(pose.valid for pose, _ in scored)
    assert_none_wrong(scored)
    assert_all_right(scored[-4:])
