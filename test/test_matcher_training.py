from dataclasses import replace

import cv2
import numpy as np
import pytest

from maci2_ros import configure
from maci2_ros.frontend.covariance.match_covariance import Candidates, features
from maci2_ros.frontend.covariance.shared_errors import SharedErrors
from maci2_ros.frontend.pose import two_frame
from maci2_ros.frontend.stereo.points import predict, triangulate
from maci2_ros.frontend.tracking.alignment import Prediction, align
from maci2_ros.geometry.rotations import exp, invert, log, transform
from maci2_ros.training.mirrors import mirror
from maci2_ros.training.scenes import RandomScene
from maci2_ros.training.tracks import linearize


@pytest.mark.parametrize("axis", [0, 1])
def test_mirrored_features_are_those_of_mirrored_images(axis):
    rng, centre = np.random.default_rng(0), np.array([[32.0, 32.0]])
    source = cv2.resize(rng.uniform(40, 200, (16, 16)), (65, 65), interpolation=cv2.INTER_CUBIC)
    target = cv2.warpAffine(source, np.array([[1.02, 0.02, -1], [0.01, 0.97, 0.5]]), (65, 65))
    pair = source, target + rng.normal(0, 4, source.shape)

    def described(images):
        predicted = Prediction(centre, np.eye(2)[None], np.array([[0.03, 0.0]]))
        alignment = align(*(np.array(image, np.uint8, order="C") for image in images), centre, predicted)
        return features(Candidates(alignment, np.array([0.1]), is_stereo=True))[0]

    order, signs, _ = mirror(axis)
    differences = np.abs(described(pair)[order] * signs - described(np.flip(pair, 2 - axis)))
    assert np.sort(differences)[-8] < 1e-3  # The sums over the whole patch leave out its last row.
    assert differences.max() < 0.1


def test_the_trainers_solve_is_the_frontends():
    torch = pytest.importorskip("torch")
    from maci2_ros.training.two_frame import Intervals, solve

    rng, stereo, count = np.random.default_rng(0), configure().rig.stereo, 150
    T = transform(exp(np.array([0.02, -0.03, 0.01])), np.array([0.05, 0.02, -0.1]))
    origins, inverse_range = rng.uniform((100, 80), (650, 400), (count, 2)), rng.uniform(0.15, 0.8, count)
    views = (stereo.right, stereo.T_right_left), (stereo.left, T), (stereo.right, stereo.T_right_left @ T)
    sigmas = rng.uniform(0.05, 0.3, (count, 3, 1))
    noise, covariance = sigmas * rng.standard_normal((count, 3, 2)), sigmas[..., None] ** 2 * np.eye(2)
    noise[:, 2] += noise[:, 1]
    pixels = noise + np.stack(
        [predict(stereo.left, *view, origins, inverse_range).pixels for view in views], 1
    )

    tracks = linearize(stereo, T, origins, np.zeros((count, 3), int), pixels, covariance, 0 * covariance)
    outputs = (torch.from_numpy(part[None]) for part in (0 * pixels, covariance))
    errors, spread = (part[0].numpy() for part in solve(Intervals.of([tracks]), *outputs))

    by_match, spreads = (np.ascontiguousarray(part.swapaxes(0, 1)) for part in (pixels, covariance))
    start = triangulate(stereo, origins, 0 * spreads[0], by_match[0], spreads[0])
    end = triangulate(stereo, by_match[1], spreads[1], by_match[2], spreads[2])
    motion = two_frame.solve(start, end, T, SharedErrors(stereo))
    step, sigmas = motion.T_end_start @ invert(T), np.sqrt(motion.covariance.diagonal())
    assert np.abs(errors / sigmas).max() > 0.5
    np.testing.assert_allclose(errors / sigmas, [*step[:3, 3], *log(step[:3, :3].copy())] / sigmas, atol=0.2)
    np.testing.assert_allclose(np.sqrt(spread.diagonal()), sigmas, rtol=0.15)


def test_the_labels_follow_a_rolling_shutter():
    scene = RandomScene(5)
    scene._readout = 0.1
    left, _ = next(scene.frames())
    scene._readout = 0.0
    still, _ = next(scene.frames())
    origins = np.random.default_rng(0).uniform(100, 400, (100, 2))
    guess = origins + scene.errors(left, still, origins, origins)
    predicted = Prediction(guess, np.tile(np.eye(2), (100, 1, 1)), np.zeros((100, 2)))
    found = align(left.image, still.image, origins, predicted).pixels
    labelled, unlabelled = (
        np.nanmedian(np.linalg.norm(scene.errors(photo, still, origins, found), axis=1))
        for photo in (left, replace(left, skew=None))
    )
    assert labelled < 0.25 * unlabelled
