"""Faults of IMUs, drivers and clocks, made on real data: each gives the right state or a named cause."""

from dataclasses import replace

import numpy as np
import pytest
from real_clip import Clip

from maci2_ros import InputError, Pipeline, configure
from maci2_ros.estimator.imu_faults import Saturation
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.io.asl import AslRecording, find_sensors


def scaled(clip, gyro, accel):
    return clip.changed_samples(lambda values, _: values * np.hstack([np.ones(3) * gyro, np.ones(3) * accel]))


def assert_as_clean(clip, updates, least=15):
    clean = {update.stamp_ns: update.state for update in clip.updates()}
    states = clip.right_states(updates)
    assert len(states) > least
    for state in states:
        other = clean[state.stamp_ns]
        assert np.linalg.norm(state.velocity - other.velocity) < 3 * state.velocity_sigma
        assert np.degrees(np.linalg.norm(state.gravity - other.gravity) / 9.81) < 3 * state.gravity_sigma_deg


@pytest.mark.parametrize(
    ("gyro", "accel", "words", "cure"),
    [
        (1, 1 / 9.81, "set accel_scale to 9.81", {"accel_scale": 9.81}),
        (1, 100, "set accel_scale to about 0.0", {"accel_scale": 0.01}),
        (180 / np.pi, 1, "set gyro_scale to 0.0174533", {"gyro_scale": 0.0174533}),
        (1, 0.5, "gain is wrong; set accel_scale to about", {"accel_scale": 2.0}),
        (1.2, 1, "set gyro_scale to about 0.8", {"gyro_scale": 1 / 1.2}),
        (2, 1, "set gyro_scale to about 0.", {"gyro_scale": 0.5}),
        ((1, -1, 1), (1, -1, 1), 'set imu_axes to "x -y z"', {"imu_axes": "x -y z"}),
        (1, (1, 1, -1), 'set accel_axes to "x y -z"', {"accel_axes": "x y -z"}),
        (1, -1, 'set accel_axes to "-x -y -z"', {"accel_axes": "-x -y -z"}),
    ],
)
def test_wrong_units_and_axes_are_named_and_the_cure_works(clip, gyro, accel, words, cure):
    samples = scaled(clip, gyro, accel)
    updates = clip.updates(samples=samples)
    assert not any(update.state for update in updates)
    clip.assert_named(updates, words)
    assert_as_clean(clip, clip.updates(samples=samples, **cure))


def test_advice_builds_on_the_settings_in_force(clip):
    samples = scaled(clip, (1, -1, 1), 1)
    clip.assert_named(clip.updates(samples=samples, imu_axes="x -y z"), 'set accel_axes to "x y z"')
    assert_as_clean(clip, clip.updates(samples=samples, imu_axes="x -y z", accel_axes="x y z"))


def test_two_exchanged_axes_are_named_and_the_cure_works(clip):
    samples = clip.changed_samples(lambda values, _: values[:, [1, 0, 2, 4, 3, 5]])
    clip.assert_named(clip.updates(samples=samples), 'set imu_axes to "y x z"')
    assert_as_clean(clip, clip.updates(samples=samples, imu_axes="y x z"))


def test_imu_axes_must_be_a_permutation():
    with pytest.raises(InputError, match="x, y and z once each"):
        configure(imu_axes="x x z")


def test_an_accelerometer_with_gravity_removed_is_named(clip):
    def remove(values, _):
        level = [values[max(k - 40, 0) : k + 40].mean(axis=0) for k in range(len(values))]
        return values - np.array(level) * (0, 0, 0, 1, 1, 1)

    clip.assert_named(clip.updates(samples=clip.changed_samples(remove)), "does not feel gravity", within=0)


@pytest.mark.parametrize(("gyro", "accel"), [(0, 1), (1, 0)])
def test_a_topic_with_one_sensor_names_the_drivers_setting(clip, gyro, accel):
    clip.assert_named(clip.updates(samples=scaled(clip, gyro, accel)), "unite_imu_method:=2", within=0)


def test_an_accelerometer_that_is_repeated_between_its_samples_works(clip):
    held = clip.changed_samples(lambda v, _: np.hstack([v[:, :3], v[np.arange(len(v)) // 2 * 2, 3:]]))
    assert len(clip.right_states(clip.updates(samples=held))) > 15


@pytest.mark.parametrize(
    ("channels", "rail", "sensor"), [(slice(3), 0.3, "gyro"), (slice(3, 6), 8.5, "accelerometer")]
)
def test_saturation_is_named_and_gives_no_state(clip, channels, rail, sensor):
    def saturate(values, _):
        values[:, channels] = np.clip(values[:, channels], -rail, rail)
        return values

    samples = clip.changed_samples(saturate)
    updates = clip.updates(samples=samples)
    assert sum(f"the {sensor} saturates at {rail}" in update.notice for update in updates) == 1
    clipped = np.array([s.stamp_ns for s in samples if np.abs([*s.gyro, *s.accel])[channels].max() == rail])
    for state in clip.right_states(updates):
        used = (clipped >= state.keyframe_stamps_ns[0]) & (clipped <= state.stamp_ns)
        assert np.count_nonzero(used) < 10  # It takes a few to tell a rail from a peak.


def test_real_peaks_are_not_taken_for_saturation(data):
    for folder in (data / "euroc_imu/V2_03_difficult", data / "tumvi_raw_imu/room5"):
        values, saturation = AslRecording(find_sensors(folder)).imu.values, Saturation()
        assert not any(saturation.check(values[k : k + 22], 0.005) for k in range(0, len(values) - 22, 20))


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    "assumed", [{"accel_bias_sigma": 0.6}, {}, {"imu_model": "euroc"}], ids=["unknown", "narrow", "learned"]
)
def test_a_large_accelerometer_offset_is_found_once_the_rig_turns(clip, axis, assumed):
    updates = clip.updates(
        samples=clip.changed_samples(lambda v, _: v + 1.5 * np.eye(6)[3 + axis]), **assumed
    )
    unknown = "accel_bias_sigma" in assumed  # Otherwise the offset passes for tilt until the rig has turned.
    states = clip.right_states([u for u in updates if unknown or u.stamp_ns > updates[0].stamp_ns + 2e9])
    assert states[-1].accel_bias[axis] == pytest.approx(1.5, abs=0.3)
    assert unknown != any("bias prior does not fit" in update.notice for update in updates)


@pytest.mark.parametrize("axis", range(3))
def test_gentle_turns_withdraw_the_states_of_a_prior_that_they_cannot_yet_refute(fisheye, axis):
    updates = fisheye.updates(samples=fisheye.changed_samples(lambda v, _: v + 1.5 * np.eye(6)[3 + axis]))
    fisheye.right_states([u for u in updates if u.stamp_ns > updates[0].stamp_ns + 1e9])
    assert any("tilt the rig" in update.waiting_for for update in updates[:10])


def test_an_accelerometers_gain_is_not_taken_for_its_bias(fisheye):
    updates = fisheye.updates(samples=scaled(fisheye, 1, 0.9))
    assert not any(update.state for update in updates)
    assert float(updates[-1].waiting_for.split("set accel_scale to about")[1]) == pytest.approx(
        1.11, abs=0.03
    )


@pytest.mark.parametrize("factor", [0, 1, 50])
def test_stated_noise_hardly_matters(clip, factor):
    stated = ImuNoise(*(factor * value for value in vars(clip.setup.rig.imu_noise).values()))
    assert_as_clean(clip, clip.updates(rig=replace(clip.setup.rig, imu_noise=stated)))


@pytest.mark.parametrize(
    "shake",
    [
        lambda seconds: 2.5 * np.sin(2 * np.pi * 83 * seconds[:, None] + np.arange(6)),
        lambda seconds: 2.5 * np.sin(2 * np.pi * 143 * seconds[:, None] + np.arange(6)),
        lambda seconds: np.random.default_rng(0).standard_normal((len(seconds), 6)),
    ],
    ids=["83 Hz", "143 Hz", "aliased"],
)
def test_motor_vibration_widens_the_sigmas(clip, shake):
    samples = clip.changed_samples(lambda values, seconds: values + shake(seconds) * np.repeat([0.05, 1], 3))
    updates = clip.updates(samples=samples)
    assert_as_clean(clip, updates, least=8)
    assert updates[-1].state.velocity_sigma > 2 * clip.updates()[-1].state.velocity_sigma


@pytest.mark.parametrize("model", ["none", "euroc"])
@pytest.mark.parametrize("rate", [100, 400, 1000])
def test_imu_rates(clip, rate, model):
    assert len(clip.right_states(clip.updates(samples=clip.resampled(rate), imu_model=model))) > 15


def test_samples_stamped_as_their_packets_arrive(clip):
    def in_packets_of(size):
        first_ns = [sample.stamp_ns for sample in clip.samples[::size]]
        return [
            s._replace(stamp_ns=first_ns[k // size] + k % size * 20_000) for k, s in enumerate(clip.samples)
        ]

    assert clip.right_states(clip.updates(samples=in_packets_of(4)))
    clip.assert_named(clip.updates(samples=in_packets_of(10)), "come in bursts, 50 ms apart")


def test_imu_rates_past_the_limits_are_named(clip):
    clip.assert_named(clip.updates(samples=clip.resampled(10)), "the IMU runs at 10 Hz")
    with pytest.raises(InputError, match="the limit is 20000 Hz"):
        clip.updates(samples=clip.resampled(25_000))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda samples: [s for k, s in enumerate(samples) for _ in range(1 + (k % 50 == 0))],
        lambda samples: [
            s._replace(stamp_ns=samples[k - (k % 50 == 9)].stamp_ns) for k, s in enumerate(samples)
        ],
        lambda samples: [samples[min(k ^ 1, len(samples) - 1)] for k in range(len(samples))],
        lambda samples: [
            samples[k] for k in np.flatnonzero(np.random.default_rng(0).random(len(samples)) > 1 / 3)
        ],
        lambda samples: samples[:390] + samples[430:],
        lambda samples: [s._replace(gyro=(np.nan,) * 3) if k % 70 == 9 else s for k, s in enumerate(samples)],
    ],
    ids=["sent twice", "stamp repeated", "swapped", "a third lost", "200 ms gap", "NaN"],
)
def test_faulty_stamps_and_samples_leave_the_state_within_its_sigmas(clip, spoil):
    assert_as_clean(clip, clip.updates(samples=spoil(clip.samples)))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda s: s._replace(stamp_ns=s.stamp_ns % 10**11), "on different clocks"),
        (lambda s: s._replace(stamp_ns=s.stamp_ns + 10**17), "on different clocks"),
        (lambda s: s._replace(stamp_ns=0), "the IMU's stamps stay at 0.000 s"),
        (lambda s: s._replace(accel=(np.nan,) * 3), "NaN"),
    ],
)
def test_samples_that_cannot_be_used_are_named(clip, spoil, words):
    clip.assert_named(clip.updates(samples=list(map(spoil, clip.samples))), words, within=0)


def test_an_imu_half_a_second_late_is_named(clip):
    updates = clip.updates(samples=[s._replace(stamp_ns=s.stamp_ns - 5 * 10**8) for s in clip.samples])
    assert not any(update.state for update in updates)
    clip.assert_named(updates, "its clock is within 0.2 s")


def test_a_recording_that_loops_starts_afresh(mh01):
    short = Clip(mh01, start=2.0, duration=2.0)
    pipeline, messages = Pipeline(short.setup.rig, short.setup.settings), short.messages()
    first, second = list(pipeline.run(messages)), list(pipeline.run(messages))
    assert second[0].state is None
    assert [u.state.to_json() | {"epoch": 2} for u in first if u.state] == [
        u.state.to_json() for u in second if u.state
    ]
    assert second[-1].state
