"""Faults of IMUs, drivers and clocks, on a simulated rig and a real one: a right state or a named cause."""

import re
from dataclasses import replace

import numpy as np
import pytest
from real_clip import Clip, SimulatedClip
from synthetic import WAVED, notices, simulated

from maci2_ros import InputError, Pipeline, Reason, configure
from maci2_ros.estimator.faults.validity import Saturation
from maci2_ros.geometry.relative_pose import Interval
from maci2_ros.geometry.rig import ImuNoise
from maci2_ros.inertial.conventions import Conventions
from maci2_ros.inertial.glitches import GlitchFilter
from maci2_ros.inertial.imu_model import RawImu
from maci2_ros.inertial.preintegrator import preintegrate
from maci2_ros.inertial.samples import ImuSamples
from maci2_ros.io.layouts import open_folder
from maci2_ros.pipeline.imu import make_preintegrator


@pytest.fixture(scope="module", params=["simulated", "real"])
def clip(request):
    """Four seconds of hand-held motion."""
    if request.param == "real":
        return Clip(request.getfixturevalue("mh01"), start=2.0, duration=4.0)
    return SimulatedClip(simulated(1, duration=4.0, grade="industrial", **WAVED | {"agility": 2.5}))


def after(clip, updates, seconds):
    return [update for update in updates if update.stamp_ns > clip.start_ns + seconds * 1e9]


def assert_right_or_named(clip, samples, *causes):
    """Such samples may do for a state. Where they do not, the reason is theirs."""
    clip.right_states(clip.updates(samples=samples))
    clip.assert_named(clip.updates(samples=samples, max_velocity_sigma=1e-3), *causes)


def advised(update):
    """The settings that the sentence asks for."""
    cures = re.findall(r'(\w+) to (?:about )?(?:"([-xyz ]+)"|([\d.]+\d|\d))', update.waiting_for)
    return {name: axes or float(number) for name, axes, number in cures}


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
    ("gyro", "accel", "reason", "cure"),
    [
        (1, 1 / 9.81, Reason.ACCEL_UNITS, {"accel_scale": 9.81}),
        (1, 100, Reason.ACCEL_UNITS, {"accel_scale": 0.01}),
        (1, 4, Reason.ACCEL_UNITS, {"accel_scale": 0.25}),
        (180 / np.pi, 1, Reason.GYRO_UNITS, {"gyro_scale": 0.0174533}),
        (2, 1, Reason.GYRO_UNITS, {"gyro_scale": 0.5}),
        ((1, -1, 1), (1, -1, 1), Reason.GYRO_MIRRORED, {"imu_axes": "x -y z"}),
        (1, (1, 1, -1), Reason.ACCEL_MIRRORED, {"accel_axes": "x y -z"}),
        (1, -1, Reason.ACCEL_MIRRORED, {"accel_axes": "-x -y -z"}),
    ],
)
def test_wrong_units_and_axes_are_named_and_the_cure_works(clip, gyro, accel, reason, cure):
    samples = scaled(clip, gyro, accel)
    updates = clip.updates(samples=samples)
    clip.right_states(after(clip, updates, 1.0))  # A mirror passes for a tilt until the rig has turned.
    clip.assert_named(updates, reason)
    ((name, value),) = cure.items()
    assert advised(updates[-1]) == {name: value if isinstance(value, str) else pytest.approx(value, rel=0.1)}
    assert len(clip.right_states(clip.updates(samples=samples, **advised(updates[-1])))) > 15


@pytest.mark.parametrize(("gyro", "accel"), [(1.03, 1.03), (1.2, 1), (0.9, 1), (1, 0.9), (1, 1.2)])
def test_wrong_gains_are_estimated(clip, gyro, accel):
    updates = clip.updates(samples=scaled(clip, gyro, accel))
    states = clip.right_states(after(clip, updates, 1.0))
    assert len(states) > 10
    found = states[-1].imu_intrinsics.diagonal().reshape(2, 3).mean(axis=1)
    assert found * (gyro, accel) == pytest.approx([1, 1], abs=0.05)
    if gyro == 1.2:
        assert any("gyro's gains" in notice for notice in notices(updates))


def test_an_accelerometer_at_half_its_gain_is_estimated_or_named(clip):
    assert_right_or_named(clip, scaled(clip, 1, 0.5), Reason.ACCEL_UNITS)


def test_advice_builds_on_the_settings_in_force(clip):
    samples = scaled(clip, (1, -1, 1), 1)
    clip.assert_named(
        clip.updates(samples=samples, imu_axes="x -y z"), Reason.ACCEL_MIRRORED, 'set accel_axes to "x y z"'
    )
    assert_as_clean(clip, clip.updates(samples=samples, imu_axes="x -y z", accel_axes="x y z"))


def test_two_exchanged_axes_are_named_and_the_cure_works(clip):
    samples = clip.changed_samples(lambda values, _: values[:, [1, 0, 2, 4, 3, 5]])
    clip.assert_named(clip.updates(samples=samples), Reason.GYRO_MIRRORED, 'set imu_axes to "y x z"')
    assert_as_clean(clip, clip.updates(samples=samples, imu_axes="y x z"))


def test_imu_axes_must_be_a_permutation():
    with pytest.raises(InputError, match="x, y and z once each"):
        configure(imu_axes="x x z")


def test_an_accelerometer_with_gravity_removed_is_named(clip):
    def remove(values, _):
        level = [values[max(k - 40, 0) : k + 40].mean(axis=0) for k in range(len(values))]
        return values - np.array(level) * (0, 0, 0, 1, 1, 1)

    clip.assert_named(
        clip.updates(samples=clip.changed_samples(remove)), Reason.ACCEL_UNITS, "gravity removed", within=0
    )


@pytest.mark.parametrize(("gyro", "accel"), [(0, 1), (1, 0)])
def test_a_topic_with_one_sensor_names_the_drivers_setting(clip, gyro, accel):
    clip.assert_named(
        clip.updates(samples=scaled(clip, gyro, accel)),
        Reason.MISSING_SENSOR,
        "unite_imu_method:=2",
        within=0,
    )


def test_an_accelerometer_that_is_repeated_between_its_samples_works(clip):
    held = clip.changed_samples(lambda v, _: np.hstack([v[:, :3], v[np.arange(len(v)) // 2 * 2, 3:]]))
    assert len(clip.right_states(clip.updates(samples=held))) > 15


@pytest.mark.parametrize(("channels", "sensor"), [(slice(3), "gyro"), (slice(3, 6), "accelerometer")])
def test_saturation_is_named_and_gives_no_state(clip, channels, sensor):
    rail = round(np.quantile([np.abs([*s.gyro, *s.accel])[channels].max() for s in clip.samples], 0.7), 2)

    def saturate(values, _):
        values[:, channels] = np.clip(values[:, channels], -rail, rail)
        return values

    samples = clip.changed_samples(saturate)
    updates = clip.updates(samples=samples)
    assert sum(f"the {sensor} saturates at {rail:.3g}" in update.notice for update in updates) == 1
    assert any(update.reason is Reason.SATURATED for update in updates)
    clipped = np.array([s.stamp_ns for s in samples if np.abs([*s.gyro, *s.accel])[channels].max() == rail])
    for state in clip.right_states(updates):
        used = (clipped >= state.keyframe_stamps_ns[0]) & (clipped <= state.stamp_ns)
        assert np.count_nonzero(used) < 10  # It takes a few to tell a rail from a peak.


def saturates(samples):
    saturation, model, stamps = Saturation(), RawImu(ImuNoise(), 9.81), samples.stamps_ns.tolist()
    return any(
        saturation.check(preintegrate(model, samples[k : k + 22], Interval(0, stamps[k], stamps[k + 20]), 0))
        for k in range(0, len(stamps) - 22, 20)
    )


def test_real_peaks_are_not_taken_for_saturation(data):
    for folder in (data / "euroc_imu/V2_03_difficult", data / "tumvi_raw_imu/room5"):
        assert not saturates(open_folder(folder).imu)


@pytest.mark.parametrize("rate", [50.0, 200.0, 1000.0])
def test_a_coarse_sensors_peaks_are_not_taken_for_saturation(rate):
    assert not saturates(simulated(grade="phone", imu_rate=rate, **WAVED).samples)


def test_a_peak_that_comes_again_is_not_taken_for_saturation():
    """As when stamps repeat, so that intervals do, or a driver sends a packet once more."""
    seconds = np.arange(22) / 200
    values = np.tile([0.0, 0.0, 0.0, 0.0, 0.0, 9.81], (22, 1))
    values[:, :2] = np.column_stack([1.5 * np.exp(-(((seconds - 0.05) / 0.005) ** 2)), seconds])
    samples, saturation = ImuSamples(np.arange(22) * 5_000_000, values), Saturation()
    imu = preintegrate(RawImu(ImuNoise(), 9.81), samples, Interval(0, 0, 10**8), 0)
    peak = preintegrate(RawImu(ImuNoise(), 9.81), samples[8:11], Interval(0, 4 * 10**7, 5 * 10**7), 0)
    assert not any(saturation.check(each) for each in [imu, *[peak] * 10])


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("sigma", [0.6, 0.1], ids=["unknown", "narrow"])
def test_a_large_accelerometer_offset_is_found_once_the_rig_turns(clip, axis, sigma):
    samples = clip.changed_samples(lambda v, _: v + 1.5 * np.eye(6)[3 + axis])
    updates, unknown = clip.updates(samples=samples, accel_bias_sigma=sigma), sigma == 0.6
    # Against a narrow prior, the offset passes for tilt until the rig has turned.
    last = clip.right_states(after(clip, updates, 0.0 if unknown else 2.0))[-1]
    assert last.accel_bias[axis] == pytest.approx(1.5, abs=0.3)
    assert unknown != any("bias prior does not fit" in notice for notice in notices(updates))


@pytest.mark.parametrize("axis", range(3))
def test_gentle_turns_widen_the_sigmas_of_a_prior_that_they_cannot_yet_refute(fisheye, axis):
    updates = fisheye.updates(samples=fisheye.changed_samples(lambda v, _: v + 1.5 * np.eye(6)[3 + axis]))
    assert len(fisheye.right_states(after(fisheye, updates, 1.7))) > 10


def test_an_accelerometers_gain_is_not_taken_for_its_offset(fisheye):
    last = fisheye.right_states(after(fisheye, fisheye.updates(samples=scaled(fisheye, 1, 0.9)), 1.1))[-1]
    assert last.imu_intrinsics.diagonal()[3:].mean() == pytest.approx(1.11, abs=0.03)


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
    assert_right_or_named(clip, in_packets_of(10), Reason.SPARSE_SAMPLES, "50 ms apart")


def test_imu_rates_past_the_limits_are_named(clip):
    assert_right_or_named(clip, clip.resampled(10), Reason.SPARSE_SAMPLES, "10 Hz")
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
    "glitch",
    [
        lambda s: s._replace(gyro=(0.0,) * 3, accel=(0.0,) * 3),
        lambda s: s._replace(accel=(0.0,) * 3),
        lambda s: s._replace(gyro=(35.0, *s.gyro[1:])),
        lambda s: s._replace(accel=(*s.accel[:2], -157.0)),
        lambda s: s._replace(stamp_ns=s.stamp_ns - 10**9),
        lambda s: s._replace(stamp_ns=s.stamp_ns + 10**12),
    ],
    ids=["zeros", "no accelerometer", "gyro spike", "accelerometer spike", "early stamp", "late stamp"],
)
@pytest.mark.parametrize("first", [0, 50])
def test_single_bad_samples_count_as_lost_ones(clip, glitch, first):
    def taken(samples):
        preintegrator = make_preintegrator(clip.setup.rig, clip.setup.settings)
        for stamp_ns, gyro, accel in samples:
            preintegrator.add_sample(stamp_ns, (*gyro, *accel))
        return preintegrator.buffer.spanning(0, 2**62).stamps_ns.tolist()

    spoilt = [glitch(s) if k % 97 == first else s for k, s in enumerate(clip.samples)]
    assert taken(spoilt) == [s.stamp_ns for k, s in enumerate(clip.samples) if k % 97 != first]


@pytest.mark.parametrize("read", [0.0, 1e300])
def test_a_failed_read_leaves_the_states_and_their_epoch(clip, read):
    samples = clip.changed_samples(lambda v, t: np.where((np.abs(t - 2.2) > 0.006)[:, None], v, read))
    updates = clip.updates(samples=samples)
    assert_as_clean(clip, updates)
    assert ({update.state.epoch for update in updates if update.state}, notices(updates)) == ({1}, [])


@pytest.mark.parametrize(
    "force",
    [
        lambda k: 80 * np.exp(-k / 3) * np.cos(k) * (k >= 0),
        lambda k: 40.0 * (k >= 0),
        lambda k: 30.0 * (-1.0) ** k * np.clip(k / 10, 0, 1),
    ],
    ids=["a knock", "a launch", "motors start"],
)
def test_violent_motion_is_no_glitch(force):
    sift = GlitchFilter(Conventions.of(configure().settings)).sift
    samples = [(k * 5_000_000, (0.0, 0.1, 0.2, force(k - 100), 0.0, 9.81)) for k in range(200)]
    assert [sound for sample in samples for sound in sift(*sample)] == samples


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda s: s._replace(stamp_ns=s.stamp_ns % 10**11), "on different clocks"),
        (lambda s: s._replace(stamp_ns=s.stamp_ns + 10**17), "on different clocks"),
        (lambda s: s._replace(stamp_ns=0), "the IMU's stamps stay at 0.000 s"),
        (lambda s: s._replace(accel=(np.nan,) * 3), "NaN"),
        (lambda s: s._replace(gyro=(0.0,) * 3, accel=(0.0,) * 3), "all zero"),
    ],
)
def test_samples_that_cannot_be_used_are_named(clip, spoil, words):
    clip.assert_named(clip.updates(samples=list(map(spoil, clip.samples))), Reason.NO_IMU, words, within=0)


def test_an_imu_whose_clock_is_far_off_is_named(clip):
    """Not by half a second, after which a gait repeats."""
    updates = clip.updates(samples=[s._replace(stamp_ns=s.stamp_ns - 75 * 10**7) for s in clip.samples])
    clip.assert_named(updates, Reason.GYRO_UNRELATED)


def test_a_recording_that_loops_starts_afresh(rendered):
    short = Clip(rendered, duration=2.0)
    pipeline, messages = Pipeline(short.setup.rig, short.setup.settings), short.messages()
    first, second = list(pipeline.run(messages)), list(pipeline.run(messages))
    assert second[0].state is None
    assert [u.state.to_json() | {"epoch": 2} for u in first if u.state] == [
        u.state.to_json() for u in second if u.state
    ]
    assert second[-1].state
