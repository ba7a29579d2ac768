"""Nearly blank ground: what little there is gives a pose within its sigma, or none."""

import numpy as np
import pytest
from floors import CAMERA, RIG, TEXELS, Ride, assert_none_wrong, film, gravel, reasons, track
from test_frontend import observe, pose_error

from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.pose import two_frame
from maci2_ros.geometry.rotations import transform


def lines(*texels):
    floor = np.full((TEXELS, TEXELS), 170.0)
    for row in texels:
        floor[row : row + 12] = 60
    return floor


@pytest.mark.parametrize("heading", [0.0, 0.15])
def test_plain_lines_do_not_show_the_motion_along_them(heading):
    scored = track(*film(lines(30, 130, 1340), Ride(seconds=1.0, heading=heading)))
    assert not any(pose.valid for pose, _ in scored)
    assert reasons(scored) <= {Reason.TRACKING_LOST, Reason.REPEATING_TEXTURE}


def test_plain_lines_do_not_outvote_a_little_texture():
    floor = lines(30, 90, 150, 1310, 1370)
    floor[1395:] = gravel()[1395:]
    scored = track(*film(floor, Ride(lambda t: 0.4 + 0 * t, seconds=1.6)))
    assert all(pose.valid for pose, _ in scored)
    assert_none_wrong(scored)


def test_noisy_ranges_do_not_shorten_the_step():
    """On a strip, a turn can stand in for most of the step."""
    rng, step, errors = np.random.default_rng(0), transform(np.eye(3), np.array([0.0, 0.3, 0.0])), []
    for _ in range(60):
        rays = CAMERA.rays(rng.uniform((40, 90), (390, 110), (80, 2)))
        positions = 1.5 * rays / rays[:, 2:]
        start, end = (
            observe(RIG.stereo, points, rng, 0.5) for points in (positions, positions + step[:3, 3])
        )
        motion = two_frame.solve(start, end, step, SharedErrors(RIG.stereo))
        errors.append(pose_error(step, motion.T_end_start)[1] / np.sqrt(motion.covariance[1, 1]))
    assert abs(np.mean(errors)) < 0.5
    assert 0.5 < np.std(errors) < 2
