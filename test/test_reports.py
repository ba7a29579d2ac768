"""What the reports of `maci2 evaluate` and `maci2 calibrate` tell their reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import maci2_ros
from maci2_ros.estimator.state import CALIBRATION
from maci2_ros.evaluation import calibration_summary, plots, protocol, report, summary
from maci2_ros.evaluation.protocol import Evaluated
from maci2_ros.evaluation.scoring import Segment, score
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.rig import TARGET_SIGMAS
from maci2_ros.geometry.rotations import exp, invert, transform
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.text import write_yaml


@pytest.fixture(scope="module")
def updates(rendered):
    return list(maci2_ros.run(rendered, duration=1.0))


@pytest.fixture(scope="module")
def result(rendered, euroc, updates):
    truth = load_truth(rendered, euroc.settings)
    segment = score(0.0, updates[0].stamp_ns, updates, [], truth, euroc.rig)
    return Evaluated(rendered, "flight", euroc, truth, 1.0, False, segments=[segment])


def test_the_truths_own_misfit_explains_real_position_errors_and_hides_no_wrong_pose(mh01, clip, euroc):
    truth = load_truth(mh01, euroc.settings)

    def positions(poses):
        segment = score(0.0, clip.start_ns, [], poses, truth, euroc.rig)
        found = Evaluated(mh01, "", euroc, truth, 4.0, False, segments=[segment])
        return summary.to_json([found]), plots.scatters([found])["relative position, mm"]

    figures, scatter = positions(clip.poses)
    assert figures["pose_position_over_sigma"] > 2
    assert 0.001 < figures["truth_position_m"] < 0.003
    assert scatter.beyond < 0.1 * len(scatter.errors)
    slip = transform(np.eye(3), np.array([0.02, 0.0, 0.0]))
    _, scatter = positions([replace(pose, T_start_end=pose.T_start_end @ slip) for pose in clip.poses])
    assert scatter.beyond == len(scatter.errors)


def test_the_worst_segments_do_not_overlap(result):
    (one,) = result.segments
    segments = [
        replace(
            one, start=start, errors=replace(one.errors, gravity_deg=1.9 - abs(start - 2) / 10 + start / 99)
        )
        for start in np.arange(0, 5, 0.25)
    ]
    worst = report.worst_segments([replace(result, segments=segments)] * 2)
    assert [segment.start for _, segment in worst] == [2, 3, 1, 4]


def test_only_a_failure_gets_a_warning_box(result, monkeypatch):
    monkeypatch.setattr(plots, "figure_uri", lambda _: "picture")
    refused = replace(result, segments=[Segment(0.0, refusal="it is <dark>")])
    good, bad = (report.render([each], summary.to_json([each]), "") for each in (result, refused))
    assert ('class="good"' in good, 'class="remark"' in good) == (True, False)
    assert ('class="good"' in bad, "flight: no state: it is &lt;dark&gt;" in bad) == (False, True)


def test_recordings_of_one_name_are_told_apart():
    paths = map(Path, ["/data/day/run/mav0", "/data/night/run", "/other/walk.bag"])
    assert protocol.names(list(paths)) == ["day/run", "night/run", "walk.bag"]


def calibrated(updates, rig, sigmas=TARGET_SIGMAS / 2):
    """The last update, as if it had found this rig."""
    covariance = updates[-1].state.covariance.copy()
    covariance[CALIBRATION, CALIBRATION] = np.diag(sigmas**2)
    state = replace(updates[-1].state, T_imu_cam=rig.T_imu_cam, time_offset=0.0, covariance=covariance)
    return replace(updates[-1], state=state)


def moved(metres):
    return lambda T: transform(np.eye(3), np.array([metres, 0.0, 0.0])) @ T


@pytest.mark.parametrize(
    ("change", "words", "good"),
    [
        (moved(0.003), "agrees with it, within 3 sigmas: 0.00 deg, 3.0 mm and 0.00 ms apart", True),
        (moved(0.018), "doubtful: it is off by 4.0 sigmas in lever arm x", False),
        (invert, "its transform is inverted", False),
    ],
)
def test_a_calibration_is_compared_with_the_given_one(updates, euroc, change, words, good):
    given = replace(euroc.rig, T_imu_cam=change(euroc.rig.T_imu_cam))
    given = replace(given, calibration_covariance=np.diag(TARGET_SIGMAS**2))
    own, comparison = calibration_summary.findings(
        [calibrated(updates, euroc.rig)], replace(euroc, rig=given)
    )
    assert (own.good, comparison.good) == (True, good)
    assert words in comparison.sentence


def test_a_calibration_that_saw_nothing_confirms_nothing(updates, euroc):
    found = calibration_summary.findings([calibrated(updates, euroc.rig, np.ones(7))], euroc)
    assert [finding.good for finding in found] == [False, False]


def test_a_placeholder_is_not_shown_as_a_given_calibration(updates, euroc, tmp_path):
    chain = camchain(euroc.rig, euroc.settings)
    del chain["cam0"]["T_cam_imu"], chain["cam1"]["T_cam_imu"]
    write_yaml(tmp_path / "camchain.yaml", chain)
    setup = maci2_ros.configure(calibration=tmp_path / "camchain.yaml")
    assert "given" not in calibration_summary.table(updates[-1].state, setup)
    assert len(calibration_summary.findings(updates, setup)) == 1


def test_rotations_on_either_side_of_half_a_turn_read_alike(updates, euroc):
    found, given = (
        replace(euroc.rig, T_imu_cam=transform(exp(np.radians([angle, 0.0, 0.0])), np.zeros(3)))
        for angle in (179.9, 180.1)
    )
    row = calibration_summary.rows(calibrated(updates, found).state, replace(euroc, rig=given))[4]
    assert (row[1], row[3], row[4]) == ("179.90 deg", "180.10 deg", "-0.20 deg")
