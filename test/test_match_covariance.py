import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from command import assert_refused, json_lines, maci2, maci2_here

from maci2_ros import InputError
from maci2_ros.frontend.covariance import match_covariance
from maci2_ros.frontend.matching.dense import DenseMatcher, Rectifier
from maci2_ros.frontend.odometry import Frontend
from maci2_ros.frontend.tracking.alignment import Prediction, align
from maci2_ros.geometry.rotations import invert, log
from maci2_ros.models.weights import MODELS
from maci2_ros.pipeline.frontend import make_frontend
from maci2_ros.simulation.choices import Faults
from maci2_ros.simulation.scenario import Scenario, prepare
from maci2_ros.training.match_scores import score
from maci2_ros.training.matches import LabelledMatches, from_tartanair, simulated

LEARNED = match_covariance.load("learned")


def assert_honest(result, low, high):
    """The last two bins hold good points of another surface than their pixel's, whose matches are off."""
    ratios = result["bin_rms_over_sigma"] + result["bin_median_over_sigma"][:3]
    assert all(low <= ratio <= high for ratio in ratios), result
    assert result["nll_learned"] < min(result["nll_analytic"], result["nll_constant"])


@pytest.fixture(scope="module")
def unseen():
    return LabelledMatches.join([simulated(seed) for seed in range(700_000, 700_005)])


def test_sigmas_equal_errors_on_unseen_scenes(unseen):
    assert_honest(score(LEARNED, unseen), 0.6, 1.5)


def test_its_poses_beat_the_analytic_ones_and_are_as_sure_as_they_say(unseen):
    pytest.importorskip("torch")
    from maci2_ros.training.matcher import score_poses

    result = score_poses(LEARNED, unseen)
    assert max(result["pose_over_analytic"]) < 0.95
    assert 0.8 < result["pose_median_over_sigma"] < 1.25


def test_sigmas_equal_errors_on_tartanair(data):
    """A bin has about 340 matches, so one mismatch moves its RMS by a few tenths."""
    assert_honest(score(LEARNED, from_tartanair(data / "tartanair2_sample")), 0.67, 1.5)


def predicted_sigmas(source, target=None, ambiguity=0.1):
    """Along x and y, and the chance of a mismatch, for the patch at the centre of a noisy 64x64 pair."""
    rng, results = np.random.default_rng(0), []
    for _ in range(20):
        pair = [
            cv2.GaussianBlur(
                np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8), (3, 3), 0
            )
            for image in (source, source if target is None else target)
        ]
        centre = np.array([[32.0, 32.0]])
        alignment = align(*pair, centre, Prediction(centre + 0.3, np.eye(2)[None], np.full((1, 2), 0.01)))
        inputs = match_covariance.features(
            match_covariance.Candidates(alignment, np.array([ambiguity]), is_stereo=True)
        )
        _, covariance, mismatch = LEARNED.predict(inputs, alignment.fit_covariance)
        if np.isfinite(alignment.pixels).all():
            results.append([*np.sqrt(covariance[0].diagonal()), mismatch[0]])
    return np.median(results, axis=0)


def test_it_reads_the_patch():
    texture = cv2.resize(
        np.random.default_rng(1).uniform(40, 200, (16, 16)), (64, 64), interpolation=cv2.INTER_CUBIC
    )
    edge = np.where(np.arange(64) < 32, 60.0, 180.0) + 0.05 * texture
    occluded = np.where(np.arange(64) < 35, texture, np.roll(texture, 3, axis=0))
    clean, on_edge = predicted_sigmas(texture), predicted_sigmas(edge)
    assert on_edge[1] > 3 * on_edge[0]
    for worse in (
        predicted_sigmas(0.1 * texture),
        predicted_sigmas(texture, cv2.blur(texture, (5, 5))),
        predicted_sigmas(texture, occluded),
    ):
        assert worse[:2].sum() > 1.5 * clean[:2].sum()
    assert predicted_sigmas(texture, ambiguity=0.55)[2] > 1.2 * clean[2]


@pytest.mark.parametrize("name", ["analytic", "constant", "identity"])
def test_the_ablations_run(rendered, name):
    result, learned = (
        json_lines(
            "evaluate", rendered, "--true-calibration", "--match-covariance", kind, command=maci2_here
        )[0]
        for kind in (name, "learned")
    )
    assert 0.8 * learned["pose_position_m"] < result["pose_position_m"] < 0.02


def test_training_writes_a_model_that_runs(rendered, tmp_path):
    pytest.importorskip("torch")
    output = tmp_path / "matcher.safetensors"
    result = maci2("train", "matcher", "--scenes", 2, "--epochs", 40, "--output", output)
    scores = json.loads(result.stdout)
    assert scores["nll_learned"] < scores["nll_constant"]
    assert (
        json_lines("evaluate", rendered, "--match-covariance", output, command=maci2_here)[0]["success"]
        == 1.0
    )
    assert_refused(maci2_here("train", "matcher", "--output", output), "exists")


def test_the_shipped_model_is_small():
    assert (MODELS / "matcher.safetensors").stat().st_size < 2e6


@pytest.mark.parametrize("calibration", ["euroc", "tumvi"])
def test_the_dense_path_with_true_flow_and_known_noise(calibration):
    simulation = prepare(
        Scenario(duration=1.0, rate=5.0, calibration=calibration, faults=Faults(calibration_error=0.0))
    )
    simulator, rng, shots = simulation.simulator, np.random.default_rng(0), {}
    rectifier = Rectifier(simulator.rig.stereo)
    grid, shape = rectifier.view.pixel_grid(), (rectifier.view.height, rectifier.view.width, 2)
    camera = simulator.cameras["left"]
    in_left = np.clip(rectifier.to_camera("left", grid), 0, (camera.width - 1, camera.height - 1))

    def oracle(first, second):
        source, target = shots[first.tobytes()], shots[second.tobytes()]
        found, _ = simulator.correspond(source, target, in_left)
        flow = (
            rectifier.view.project(
                simulator.cameras[target.side].rays(found) @ rectifier.R_camera_view[target.side]
            )
            - grid
        )
        sigmas = rng.uniform(0.2, 1.0, flow.shape)
        return (flow + sigmas * rng.standard_normal(flow.shape)).reshape(shape), (sigmas**2).reshape(shape)

    frontend = Frontend(simulator.rig.stereo, lambda stereo: DenseMatcher(stereo, oracle), 0.2)
    nees = []
    before = None
    for stamp in simulation.image_stamps_ns.tolist():
        left, right = (simulator.shoot(stamp, side) for side in ("left", "right"))
        shots |= {rectifier.rectify(shot.side, shot.image).tobytes(): shot for shot in (left, right)}
        if pose := frontend.add(stamp, left.image, right.image):
            error = (
                invert(pose.T_start_end)
                @ invert(simulator.camera_pose(before))
                @ simulator.camera_pose(left.time)
            )
            error = np.concatenate([error[:3, 3], log(error[:3, :3].copy())])
            assert pose.inliers > 100
            assert np.abs(error).max() < 2e-3
            nees.append(error @ np.linalg.solve(pose.match_covariance, error) / 6)
        before = left.time
    assert 0.2 < np.mean(nees) < 2


def test_macvo_needs_a_checkout(euroc, tmp_path):
    with pytest.raises(InputError, match="must be a checkout of MAC-VO"):
        make_frontend(euroc.rig, replace(euroc.settings, matcher="macvo", macvo_path=str(tmp_path)))


@pytest.mark.skipif("MACI2_MACVO" not in os.environ, reason="set MACI2_MACVO to a checkout of MAC-VO")
def test_the_adapter_runs_upstreams_network_and_refuses_a_checkpoint_that_does_not_fit(tmp_path):
    import torch

    from maci2_ros.frontend.matching.macvo import MacvoNetwork, build_network

    checkout, file = Path(os.environ["MACI2_MACVO"]), tmp_path / "random.pth"
    weights = {f"module.{name}": tensor for name, tensor in build_network(checkout).state_dict().items()}
    torch.save(weights, file)
    image = np.random.default_rng(0).integers(0, 255, (130, 170), np.uint8)
    flow, variance = MacvoNetwork(checkout, file)(image, image)
    assert flow.shape == variance.shape == (130, 170, 2)
    assert np.isfinite(flow).all()
    assert (variance > 0).all()
    torch.save({name: tensor for name, tensor in weights.items() if "cov_update" not in name}, file)
    with pytest.raises(InputError, match=r"does not fit.*cov_update"):
        MacvoNetwork(checkout, file)
