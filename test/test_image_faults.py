"""Faults of cameras and calibrations, made on real images: each gives the right state or a named cause."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from real_clip import Clip, resized
from spoil import with_body, with_dots, with_rolling_shutter

from maci2_ros import InputError
from maci2_ros.frontend.matching.dense import Rectifier
from maci2_ros.geometry.rig import Stereo
from maci2_ros.geometry.rotations import exp, transform
from maci2_ros.io.messages import StereoFrame
from maci2_ros.simulation.recorder import record
from maci2_ros.simulation.scenario import Scenario


@pytest.fixture(scope="module")
def cruise(mh01):
    """An IMU at rest, which is also what constant velocity feels like, with images that move."""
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


def with_stereo(clip, stereo):
    return clip.updates(clip.frames, rig=replace(clip.setup.rig, stereo=stereo))


def with_baseline(clip, factor):
    stereo = clip.setup.rig.stereo
    T = transform(stereo.T_right_left[:3, :3], factor * stereo.T_right_left[:3, 3])
    return with_stereo(clip, replace(stereo, T_right_left=T))


@pytest.mark.parametrize("name", ["clip", "fisheye"])
def test_swapped_cameras_a_reversed_baseline_and_the_same_image_twice(request, name):
    clip = request.getfixturevalue(name)
    for updates, words in (
        (clip.updates([(t, right, left) for t, left, right in clip.frames[:30]]), "the cameras are swapped"),
        (clip.updates([(t, left, left) for t, left, _ in clip.frames[:30]]), "images are identical"),
        (with_baseline(clip, -1), "the baseline has the wrong sign"),
    ):
        clip.assert_named(updates, words, within=0)


@pytest.mark.parametrize("factor", [0.5, 2.0])
def test_a_baseline_of_another_rig_is_named(clip, factor):
    updates = with_baseline(clip, factor)
    assert not any(update.state for update in updates)
    clip.assert_named(updates, "the stereo baseline is wrong")
    assert float(updates[-1].waiting_for.split()[3]) == pytest.approx(factor, rel=0.05)


@pytest.mark.parametrize("factor", [0.8, 0.9, 1.1, 1.2])
def test_a_baseline_that_tilt_and_bias_could_hide_is_named(fisheye, factor):
    updates = with_baseline(fisheye, factor)
    fisheye.right_states(updates)
    fisheye.assert_named(updates, "the stereo baseline is wrong")
    assert float(updates[-1].waiting_for.split()[3]) == pytest.approx(factor, abs=0.03)
    assert not any("contradicts" in update.notice for update in updates)


def test_lenses_of_another_rig_are_named(clip):
    stereo = clip.setup.rig.stereo
    for other in (
        replace(stereo, right=stereo.left),
        replace(
            stereo, T_right_left=transform(exp(np.array([0.02, 0, 0])), np.zeros(3)) @ stereo.T_right_left
        ),
    ):
        clip.assert_named(with_stereo(clip, other), "do not fit the stereo calibration", within=0)


def test_rectified_images_work_with_their_calibration_and_are_named_with_the_raw_one(clip):
    rig, rectifier = clip.setup.rig, Rectifier(clip.setup.rig.stereo)
    frames = clip.changed_frames(lambda image, side: rectifier.rectify(("left", "right")[side], image))
    stereo = Stereo(
        rectifier.view, rectifier.view, transform(np.eye(3), np.array([-rig.stereo.baseline, 0, 0]))
    )
    turn = transform(rectifier.R_camera_view["left"], np.zeros(3))
    assert (
        len(
            clip.right_states(
                clip.updates(frames, rig=replace(rig, stereo=stereo, T_imu_cam=rig.T_imu_cam @ turn))
            )
        )
        > 15
    )
    clip.assert_named(clip.updates(frames), "the driver has rectified them", within=0)


@pytest.mark.parametrize("size", [(320, 240), (1920, 1200)])
def test_image_sizes(clip, size):
    how = cv2.INTER_AREA if size[0] < 752 else cv2.INTER_CUBIC
    frames = clip.changed_frames(lambda image, _: cv2.resize(image, size, interpolation=how))
    assert len(clip.right_states(clip.updates(frames, rig=resized(clip.setup.rig, size)))) > 15


def test_60_hz(tmp_path):
    """Rendered, since the real clips have 20 Hz."""
    record(Scenario(duration=1.2, rate=60.0), tmp_path / "fast")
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
def test_faulty_frame_stamps(clip, spoil):
    assert len(clip.right_states(clip.updates(spoil(clip.frames)))) > 12


@pytest.mark.parametrize("name", ["clip", "fisheye"])
def test_stamps_that_jitter_widen_the_sigmas(request, name):
    clip, errors_ns = (
        request.getfixturevalue(name),
        np.random.default_rng(0).integers(-3e6, 3e6, 100).tolist(),
    )
    frames = [f._replace(stamp_ns=f.stamp_ns + ns) for f, ns in zip(clip.frames, errors_ns, strict=False)]
    states = clip.right_states(clip.updates(frames))
    assert len(states) > 15
    assert states[-1].velocity_sigma > clip.updates()[-1].state.velocity_sigma


@pytest.mark.parametrize(
    ("step_ns", "words"), [(0, "stamps stay at 0.000 s"), (50_000, "the limit is 1000 Hz")]
)
def test_stamps_that_hardly_advance_are_named(clip, step_ns, words):
    with pytest.raises(InputError, match=words):
        clip.updates([frame._replace(stamp_ns=k * step_ns) for k, frame in enumerate(clip.frames[:12])])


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
    cruise.assert_named(
        cruise.updates(with_dots(cruise, scene=0.1, **pattern)), "infrared projector", within=0
    )


def test_dots_on_a_well_lit_scene_give_no_wrong_state(clip):
    updates = clip.updates(with_dots(clip))
    assert clip.right_states(updates) or "infrared projector" in updates[-1].waiting_for


def test_the_robots_body_alone_never_passes_for_rest(cruise):
    frames, _ = with_body(cruise, share=0.4, scene=0.0)
    cruise.assert_named(cruise.updates(frames), "it may be the robot itself", within=0)


@pytest.mark.parametrize(("share", "metres"), [(0.4, 0.4), (0.75, 0.9), (0.75, 1.5), (0.4, 2.5)])
def test_a_body_at_constant_velocity_never_passes_for_rest(steady, share, metres):
    updates = steady.updates(with_body(steady, share, metres)[0])
    assert steady.right_states(updates) or any("robot" in update.waiting_for for update in updates)


def test_a_near_body_is_left_out_by_itself(clip):
    assert len(clip.right_states(clip.updates(with_body(clip)[0]))) > 15


def test_frozen_images_are_named(clip):
    updates = clip.updates([StereoFrame(frame.stamp_ns, *clip.frames[0][1:]) for frame in clip.frames])
    assert not any(update.state for update in updates)
    clip.assert_named(updates, "the view stands still while the gyro turns")


def test_a_far_body_is_named_and_a_mask_removes_it(clip, tmp_path):
    frames, mask = with_body(clip, metres=3.0)
    updates = clip.updates(frames)
    clip.right_states(updates)
    clip.assert_named(updates, "give a mask", within=3.0)
    cv2.imwrite(file := str(tmp_path / "mask.png"), mask)
    assert len(clip.right_states(clip.updates(frames, mask=file))) > 15
    for wrong, words in ((mask[:-1], "the mask is 752x479"), (0 * mask, "all black")):
        cv2.imwrite(file, wrong)
        with pytest.raises(InputError, match=words):
            clip.updates(frames, mask=file)


@pytest.mark.parametrize("name", ["clip", "fisheye"])
def test_a_rolling_shutter_is_named_and_corrected(request, name):
    clip = request.getfixturevalue(name)
    assert not any("rolling" in pose.lost for pose in clip.poses)
    updates = clip.updates(with_rolling_shutter(clip, 0.03))
    assert any("rolling shutter" in update.waiting_for for update in updates[:14])
    assert len(clip.right_states(updates)) > 3
