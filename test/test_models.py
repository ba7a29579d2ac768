"""A doubt is a second model: weighing one must give what solving under it gives."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from synthetic import WAVED, over_sigma, right_states, simulated, smoothed

from maci2_ros.estimator.priors import Part
from maci2_ros.estimator.smoother.layout import NEWEST, difference


@pytest.fixture(scope="module")
def smoother():
    solved = smoothed(simulated(1, duration=2.0))
    solved.solve()
    return solved


@pytest.mark.parametrize("part", sorted(set(Part) - {Part.LENSES}), ids=lambda part: part.name.lower())
def test_evidence_and_posterior_equal_those_of_a_solve_under_the_other_model(smoother, part):
    models = smoother.models
    changes = np.abs(models.widths - smoother.model)
    near = np.flatnonzero((changes[:, part] == 1) & (changes.max(axis=1) == 1))
    for m in near[[0, -1]]:  # That part alone, and together with another.
        other = deepcopy(smoother)
        other.model = tuple(models.widths[m].tolist())
        other.solve()
        ours, theirs = (each.log_evidence - each.models.log_total for each in (smoother, other))
        assert models.log_odds[m] == pytest.approx(theirs - ours, abs=0.2, rel=0.1)  # To first order.

        shift = difference(other.unknowns[-NEWEST:], smoother.unknowns[-NEWEST:])
        expected = other.solution.covariance + np.outer(shift, shift)
        alone = replace(models, widths=models.widths[[0, m]], log_odds=np.array([-np.inf, 0.0]))
        scale = np.outer(*[np.sqrt(expected.diagonal())] * 2)
        np.testing.assert_allclose(alone.mixture_covariance() / scale, expected / scale, atol=0.1)


@pytest.mark.parametrize(
    ("fault", "part"),
    [
        ({"lever_arm_error": (0.15, -0.1, 0.1)}, Part.LEVER_ARM),
        ({"mounting_deg": (2.0, -2.0, 1.0)}, Part.MOUNTING),
        ({"lag": 0.02}, Part.TIME_OFFSET),
        ({"baseline_error": 0.15}, Part.BASELINE),
        ({"gyro_gain": 0.1}, Part.GYRO_GAIN),
    ],
)
def test_the_evidence_blames_the_part_that_is_wrong_and_no_other(fault, part):
    models = smoothed(simulated(grade="tactical", **WAVED, **fault)).models
    assert [each for each in Part if models.probability(each) > 0.9] == [part]


@pytest.mark.parametrize("axis", range(3))
def test_a_mounting_that_is_off_about_one_axis_keeps_its_claim_about_the_others(axis):
    smoother = smoothed(simulated(grade="tactical", mounting_deg=tuple(5 * np.eye(3)[axis]), **WAVED))
    variances = 1 / smoother.prior.information(smoother.model).diagonal()[3:6]
    assert np.flatnonzero(variances > np.radians(1.0) ** 2).tolist() == [axis]


def test_a_sound_rig_keeps_its_claims():
    models = smoothed(simulated(grade="tactical", **WAVED)).models
    assert max(models.probability(part) for part in Part) < 0.1
    assert models.fault < 1e-3


def test_the_sigma_covers_the_models_that_rest_cannot_tell_apart():
    """A well calibrated IMU explains the data best, but a poor one with its bias across gravity does too."""
    scored = []
    for seed in range(12):
        trial = simulated(seed, motion="rest", grade="industrial", duration=1.0)
        across = np.cross(trial.truth.gravity(trial.frame_stamps_ns[0]), (1.0, 0.0, 0.0))
        bias = tuple(0.5 * across / np.linalg.norm(across))
        trial = simulated(seed, motion="rest", grade="tactical", duration=1.0, accel_bias=bias)
        scored += right_states(trial, trial.run())
    assert 0.5 < over_sigma(scored)[0] < 2
