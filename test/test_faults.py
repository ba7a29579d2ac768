"""Mistakes of drivers and users, made on real data: each gives the right state or a named cause."""

from dataclasses import replace

import numpy as np
import pytest
from real_clip import Clip

from maci2_ros import InputError, Pipeline, configure


@pytest.fixture(scope="module")
def clip(mh01):
    return Clip(mh01, start=2.0, duration=4.0)


def run(clip, samples=None, gains=(1,) * 6, **settings):
    pipeline = Pipeline(clip.setup.rig, replace(clip.setup.settings, **settings))
    for stamp, gyro, accel in samples or clip.samples:
        values = np.multiply(gains, (*gyro, *accel))
        pipeline.add_imu(stamp, values[:3], values[3:])
    return [update for pose in clip.poses for update in pipeline.add_pose(pose)]


@pytest.mark.parametrize(
    ("gains", "words", "cure"),
    [
        ((1, 1, 1, *[1 / 9.81] * 3), "set accel_scale to 9.81", {"accel_scale": 9.81}),
        ((*[180 / np.pi] * 3, 1, 1, 1), "set gyro_scale to 0.0174533", {"gyro_scale": 0.0174533}),
        ((1, -1, 1, 1, -1, 1), 'set imu_axes to "x -y z"', {"imu_axes": "x -y z"}),
    ],
)
def test_wrong_units_and_axes_are_named_within_two_seconds_and_the_cure_works(clip, gains, words, cure):
    updates = run(clip, gains=gains)
    assert not any(update.state for update in updates)
    assert all(words in update.waiting_for for update in updates[12:])
    np.testing.assert_allclose(
        run(clip, gains=gains, **cure)[-1].state.gravity, run(clip)[-1].state.gravity, atol=1e-3
    )


def test_an_accelerometer_with_gravity_removed_is_named(clip):
    forces = np.array([sample.accel for sample in clip.samples])
    level = [forces[max(k - 40, 0) : k + 40].mean(axis=0) for k in range(len(forces))]
    updates = run(
        clip,
        [sample._replace(accel=force) for sample, force in zip(clip.samples, forces - level, strict=True)],
    )
    assert not any(update.state for update in updates)
    assert "does not feel gravity" in updates[-1].waiting_for


def test_imu_axes_must_be_a_permutation():
    with pytest.raises(InputError, match="x, y and z once each"):
        configure(imu_axes="x x z")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda samples: [s for k, s in enumerate(samples) for _ in range(1 + (k % 50 == 0))],
        lambda samples: [samples[min(k ^ 1, len(samples) - 1)] for k in range(len(samples))],
        lambda samples: [
            s
            for s, lot in zip(samples, np.random.default_rng(0).random(len(samples)), strict=True)
            if lot > 1 / 3
        ],
        lambda samples: samples[:390] + samples[430:],
        lambda samples: [s._replace(gyro=(np.nan,) * 3) if k % 70 == 9 else s for k, s in enumerate(samples)],
    ],
    ids=["repeated", "swapped", "a third lost", "200 ms gap", "NaN"],
)
def test_faulty_stamps_and_samples_leave_the_state_within_its_sigmas(clip, spoil):
    clean = {update.stamp_ns: update.state for update in run(clip)}
    states = [update.state for update in run(clip, spoil(clip.samples)) if update.state]
    assert len(states) > 15
    for state in states:
        assert np.linalg.norm(state.velocity - clean[state.stamp_ns].velocity) < 3 * state.velocity_sigma
        assert (
            np.degrees(np.linalg.norm(state.gravity - clean[state.stamp_ns].gravity) / 9.81)
            < 3 * state.gravity_sigma_deg
        )
