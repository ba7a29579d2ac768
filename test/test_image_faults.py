"""Faults of cameras and calibrations, on rendered and real images: a right state, or a reason code."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from real_clip import Clip, resized
from spoil import with_body, with_dots, with_rolling_shutter

from maci2_ros import InputError
from maci2_ros.base.reasons import Reason
from maci2_ros.frontend.faults.lens_check import LensCheck
from maci2_ros.frontend.matching.dense import Rectifier
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.io.messages import StereoFrame
from maci2_ros.simulation.recorder import record
from maci2_ros.simulation.scenario import Scenario


@pytest.fixture(scope="module")
def flight(rendered):
    return Clip(rendered)


@pytest.fixture(params=["flight", "clip"])
def pinhole(request):
    """Rendered images, and then real ones where they are at hand."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["flight", "clip", "fisheye"])
def any_lens(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["steady", "spliced"])
def cruise(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def spliced(mh01):
    """An IMU at rest, which is also what constant velocity feels like, with real images that move."""
    resting = Clip(mh01, start=10.7, duration=1.0)
    moving = Clip(mh01, start=4.0, duration=1.0).frames
    resting.frames = [
        StereoFrame(own[0], *other[1:]) for own, other in zip(resting.frames, moving, strict=True)
    ]
    return resting


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """Rendered, since neither real clip has constant velocity."""
    record(
        Scenario(trajectory="cruise", duration=1.5, seed=5), path := tmp_path_factory.mktemp("steady") / "it"
    )
    return Clip(path)


@pytest.fixture(scope="module")
def waving(tmp_path_factory):
    """Rendered, with the quick changes of rotation that show a shutter."""
    record(Scenario(trajectory="wave", duration=3.0), path := tmp_path_factory.mktemp("waving") / "it")
    return Clip(path)


def assert_refused(clip, updates, reason, within=0.0):
    """From `within` seconds on there is no state, for this reason."""
    late = [update for update in updates if update.stamp_ns > clip.frames[0].stamp_ns + within * 1e9]
    assert {(update.state, update.reason) for update in late} == {(None, reason)}


def with_stereo(clip, stereo, frames=None):
    return clip.updates(clip.frames[:frames], rig=replace(clip.setup.rig, stereo=stereo))


def with_baseline(clip, factor, frames=None):
    stereo = clip.setup.rig.stereo
    T = transform(stereo.T_right_left[:3, :3], factor * stereo.T_right_left[:3, 3])
    return with_stereo(clip, replace(stereo, T_right_left=T), frames)


def test_swapped_cameras_a_reversed_baseline_and_the_same_image_twice(any_lens):
    for updates, reason in (
        (
            any_lens.updates([(t, right, left) for t, left, right in any_lens.frames[:30]]),
            Reason.SWAPPED_CAMERAS,
        ),
        (any_lens.updates([(t, left, left) for t, left, _ in any_lens.frames[:30]]), Reason.IDENTICAL_IMAGES),
        (with_baseline(any_lens, -1, 30), Reason.SWAPPED_CAMERAS),
    ):
        assert_refused(any_lens, updates, reason)


@pytest.mark.parametrize("factor", [0.5, 2.0])
def test_a_baseline_of_another_rig_is_named(pinhole, factor):
    updates = with_baseline(pinhole, factor)
    assert not any(update.state for update in updates[8:])
    assert updates[-1].reason == Reason.WRONG_SCALE
    assert float(updates[-1].waiting_for.split()[3]) == pytest.approx(factor, rel=0.15)


def test_a_baseline_of_another_rig_gives_no_wrong_state(clip):
    clip.right_states(with_baseline(clip, 2.0))


@pytest.mark.parametrize("factor", [0.8, 0.9, 1.1, 1.2])
def test_a_baseline_that_tilt_and_bias_could_hide_is_estimated(fisheye, factor):
    updates = with_baseline(fisheye, factor)
    fisheye.right_states(updates)
    assert updates[-1].state.baseline_scale * factor == pytest.approx(1.0, abs=0.02)
    assert not any("contradicts" in update.notice for update in updates)


def test_lenses_of_another_rig_are_named(pinhole):
    stereo = pinhole.setup.rig.stereo
    for other in (
        replace(stereo, right=stereo.left),
        replace(
            stereo, T_right_left=transform(exp(np.array([0.02, 0, 0])), np.zeros(3)) @ stereo.T_right_left
        ),
    ):
        assert_refused(pinhole, with_stereo(pinhole, other, 45), Reason.STEREO_MISFIT)


@pytest.mark.parametrize(("factor", "word"), [(0.0, "more"), (0.7, "more"), (1.3, "less")])
def test_a_wrong_distortion_is_named_and_gives_no_state(pinhole, factor, word):
    stereo = pinhole.setup.rig.stereo
    lenses = (
        replace(lens, distortion=tuple(factor * k for k in lens.distortion))
        for lens in (stereo.left, stereo.right)
    )
    rig = replace(pinhole.setup.rig, stereo=Stereo(*lenses, stereo.T_right_left))
    updates = pinhole.updates(pinhole.frames[:13], rig=rig)
    assert_refused(pinhole, updates, Reason.LENS_MISFIT, within=0.35)
    assert f"have {word} barrel distortion" in updates[-1].waiting_for


def test_the_lens_check_rests_once_it_is_decided_or_learns_nothing(pinhole, monkeypatch):
    weigh, calls = LensCheck._weigh, []
    for told in (weigh, lambda *_: False):
        calls.clear()
        monkeypatch.setattr(LensCheck, "_weigh", lambda *given, told=told: calls.append(1) or told(*given))
        poses = pinhole.track(pinhole.frames[:21], pinhole.setup.rig, pinhole.setup.settings)
        assert [pose.valid for pose in poses] == [True] * 8
        assert 0 < len(calls) <= 4


@pytest.mark.parametrize("side", ["left", "right"])
def test_one_lens_with_zeros_for_its_distortion_is_named(pinhole, side):
    stereo = pinhole.setup.rig.stereo
    stereo = replace(stereo, **{side: replace(getattr(stereo, side), distortion=())})
    updates = pinhole.updates(pinhole.frames[:7], rig=replace(pinhole.setup.rig, stereo=stereo))
    assert_refused(pinhole, updates, Reason.LENS_MISFIT)


def test_fisheyes_given_as_pinholes_are_blamed_on_the_lenses(tumvi):
    clip = Clip(tumvi, start=2.0, duration=1.4)
    stereo = clip.setup.rig.stereo
    lenses = (replace(lens, model="radtan", distortion=()) for lens in (stereo.left, stereo.right))
    updates = with_stereo(clip, Stereo(*lenses, stereo.T_right_left))
    assert {update.reason for update in updates} == {Reason.LENS_MISFIT}


def test_rectified_images_work_with_their_calibration_and_are_named_with_the_raw_one(pinhole):
    rig, rectifier = pinhole.setup.rig, Rectifier(pinhole.setup.rig.stereo)
    frames = pinhole.changed_frames(lambda image, side: rectifier.rectify(("left", "right")[side], image))
    stereo = Stereo(
        rectifier.view, rectifier.view, transform(np.eye(3), np.array([-rig.stereo.baseline, 0, 0]))
    )
    turn = transform(rectifier.R_camera_view["left"], np.zeros(3))
    assert (
        len(
            pinhole.right_states(
                pinhole.updates(frames, rig=replace(rig, stereo=stereo, T_imu_cam=rig.T_imu_cam @ turn))
            )
        )
        > 15
    )
    assert_refused(pinhole, pinhole.updates(frames[:45]), Reason.STEREO_MISFIT)


@pytest.mark.parametrize("size", [(320, 240), (1920, 1200)])
def test_image_sizes(pinhole, size):
    how = cv2.INTER_AREA if size[0] < 752 else cv2.INTER_CUBIC
    frames = pinhole.changed_frames(lambda image, _: cv2.resize(image, size, interpolation=how))
    assert len(pinhole.right_states(pinhole.updates(frames, rig=resized(pinhole.setup.rig, size)))) > 15


def test_60_hz(tmp_path):
    """Rendered, since the real clips have 20 Hz."""
    record(Scenario(duration=0.85, rate=60.0), tmp_path / "fast")
    fast = Clip(tmp_path / "fast")
    assert len(fast.right_states(fast.updates())) > 3


@pytest.mark.parametrize(
    "spoil",
    [
        lambda frames: frames[::2],
        lambda frames: [
            frames[k] for k in np.flatnonzero(np.random.default_rng(0).random(len(frames)) > 1 / 3)
        ],
        lambda frames: frames[:40] + frames[44:],
        lambda frames: [frame for k, frame in enumerate(frames) for _ in range(1 + (k % 25 == 9))],
        lambda frames: [frames[k ^ 1 if k in (30, 31) else k] for k in range(len(frames))],
    ],
    ids=["10 Hz", "a third lost", "200 ms gap", "repeated", "swapped"],
)
def test_faulty_frame_stamps(pinhole, spoil):
    assert len(pinhole.right_states(pinhole.updates(spoil(pinhole.frames)))) > 12


def test_stamps_that_jitter_widen_the_sigmas(any_lens):
    errors_ns = np.random.default_rng(0).integers(-3e6, 3e6, 100).tolist()
    frames = [f._replace(stamp_ns=f.stamp_ns + ns) for f, ns in zip(any_lens.frames, errors_ns, strict=False)]
    states = any_lens.right_states(any_lens.updates(frames))
    assert len(states) > 15
    assert states[-1].velocity_sigma > any_lens.updates()[-1].state.velocity_sigma


@pytest.mark.parametrize(
    ("step_ns", "words"), [(0, "stamps stay at 0.000 s"), (50_000, "the limit is 1000 Hz")]
)
def test_stamps_that_hardly_advance_are_named(pinhole, step_ns, words):
    with pytest.raises(InputError, match=words):
        pinhole.updates([frame._replace(stamp_ns=k * step_ns) for k, frame in enumerate(pinhole.frames[:12])])


@pytest.mark.parametrize(
    "pattern",
    [
        {},
        {"count": 400},
        {"count": 8000, "brightness": 60},
        {"count": 1500, "sigma": 2.5},
        {"count": 1000, "brightness": 5000},
    ],
    ids=str,
)
def test_a_projectors_dots_never_pass_for_rest(cruise, pattern):
    assert_refused(cruise, cruise.updates(with_dots(cruise, scene=0.1, **pattern)), Reason.PROJECTOR)


def test_dots_on_a_well_lit_scene_give_no_wrong_state(pinhole):
    updates = pinhole.updates(with_dots(pinhole))
    assert pinhole.right_states(updates) or Reason.PROJECTOR in {update.reason for update in updates}


def test_the_robots_body_alone_never_passes_for_rest(cruise):
    frames, _ = with_body(cruise, share=0.4, scene=0.0)
    assert_refused(cruise, cruise.updates(frames), Reason.EGO_BODY)


@pytest.mark.parametrize(("share", "metres"), [(0.4, 0.4), (0.75, 0.9), (0.75, 1.5), (0.4, 2.5)])
def test_a_body_at_constant_velocity_never_passes_for_rest(steady, share, metres):
    updates = steady.updates(with_body(steady, share, metres)[0])
    assert steady.right_states(updates) or {Reason.EGO_BODY, Reason.TWO_MOTIONS} & {
        update.reason for update in updates
    }


def test_a_near_body_is_left_out_by_itself(pinhole):
    assert len(pinhole.right_states(pinhole.updates(with_body(pinhole)[0]))) > 15


def test_images_that_are_frozen_from_the_start_are_named(pinhole):
    updates = pinhole.updates(
        [StereoFrame(frame.stamp_ns, *pinhole.frames[0][1:]) for frame in pinhole.frames]
    )
    assert not any(update.state for update in updates)
    # Compression has taken the real images' noise, so one of them alone may be a rendering.
    assert updates[-1].reason in (Reason.FROZEN_IMAGES, Reason.VIEW_FIXED)


def test_images_that_freeze_under_way_are_named(any_lens):
    last = any_lens.frames[30]
    updates = any_lens.updates(
        any_lens.frames[:30] + [last._replace(stamp_ns=f.stamp_ns) for f in any_lens.frames[30:]]
    )
    assert any_lens.right_states(updates)
    assert updates[-1].state is None
    assert {update.reason for update in updates if update.stamp_ns > last.stamp_ns + 1.5e9} == {
        Reason.FROZEN_IMAGES
    }


def test_a_far_body_is_named_and_a_mask_removes_it(pinhole, tmp_path):
    frames, mask = with_body(pinhole, metres=3.0)
    updates = pinhole.updates(frames)
    pinhole.right_states(updates)
    assert updates[-1].state is None
    assert updates[-1].reason in (Reason.TWO_MOTIONS, Reason.VIEW_FIXED)
    cv2.imwrite(file := str(tmp_path / "mask.png"), mask)
    assert len(pinhole.right_states(pinhole.updates(frames, mask=file))) > 15
    for wrong, words in ((mask[:-1], "the mask is 752x479"), (0 * mask, "all black")):
        cv2.imwrite(file, wrong)
        with pytest.raises(InputError, match=words):
            pinhole.updates(frames, mask=file)


@pytest.mark.parametrize("name", ["waving", "clip", "fisheye"])
def test_a_rolling_shutter_is_named_and_corrected(request, name):
    clip = request.getfixturevalue(name)
    assert not any(pose.reason == Reason.ROLLING_SHUTTER for pose in clip.poses)
    frames = with_rolling_shutter(clip, 0.03)
    poses = clip.track(frames, clip.setup.rig, clip.setup.settings)
    assert any(pose.reason == Reason.ROLLING_SHUTTER for pose in poses[:14])
    assert len(clip.right_states(clip.updates(frames))) > 3
