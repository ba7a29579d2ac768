import re
import shutil
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from command import assert_refused, json_lines, maci2, maci2_here
from scipy.spatial.transform import Rotation
from synthetic import simulated

import maci2_ros
from maci2_ros.evaluation.scoring import score, summarize
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.evaluation.whole_run import absolute_error, kitti_drift
from maci2_ros.geometry.rotations import exp, invert, transform
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.calibration_export import camchain
from maci2_ros.io.ground_truth import read_ground_truth
from maci2_ros.io.messages import imu_messages
from maci2_ros.io.recording import excerpt, open_recording
from maci2_ros.io.text import write_yaml
from maci2_ros.io.trajectory_file import write_lines
from maci2_ros.io.writers import write_asl, write_states
from maci2_ros.simulation.choices import EVENTS, Faults
from maci2_ros.simulation.recorder import record
from maci2_ros.simulation.rigs.trial import UNKNOWN_RIG
from maci2_ros.simulation.scenario import Scenario


def evaluate(*arguments):
    return json_lines("evaluate", *arguments, command=maci2_here)[0]


def test_real_euroc_with_the_raw_imu(mh01):
    result = evaluate(mh01, "--stride", 1, "--imu-model", "none")
    assert (result["segments"], result["success"], result["wrong_accepts"], result["images"]) == (
        10,
        1.0,
        0,
        "real",
    )
    assert result["gravity_deg"] <= 0.75
    assert result["velocity_rmse"] <= 0.014
    assert result["first_state_s"] <= 0.6


def test_real_euroc_with_the_learned_imu(mh01):
    result = evaluate(mh01, "--stride", 1)
    assert (result["success"], result["notices"]) == (1.0, [])
    assert result["gravity_deg"] <= 0.21
    assert max(result["gravity_over_sigma"], result["velocity_over_sigma"]) <= 2


def test_real_fisheye(tumvi):
    result = evaluate(tumvi, "--stride", 1.5, "--start", 2)
    assert (result["segments"], result["success"], result["wrong_accepts"]) == (14, 1.0, 0)
    assert 0.5 <= result["pose_position_over_sigma"] <= 2


@pytest.mark.parametrize("event", ["", *EVENTS])
def test_no_wrong_accept_under_a_covered_lens_or_an_object_that_fills_the_view(tmp_path, event):
    record(
        Scenario(
            "hover",
            seed=5,
            duration=8.0,
            rate=10.0,
            event=event,
            faults=Faults(covered_s=0.0 if event else 2.0),
        ),
        tmp_path,
    )
    result = evaluate(tmp_path, "--length", "inf")
    assert 10 < result["states"] < 40
    assert (result["wrong_accepts"], result["outside_thresholds"], result["notices"]) == (0, 0, [])


def test_scoring_counts_refusals_failures_and_wrong_accepts(rendered, euroc):
    truth, updates = load_truth(rendered, euroc.settings), list(maci2_ros.run(rendered, duration=2.5))
    state = updates[-1].state
    tilted = replace(state, gravity=exp(np.array([0.0, 0.1, 0.0])) @ state.gravity)
    honest = replace(tilted, covariance=1e4 * state.covariance)
    runs = updates, updates[:2], [replace(updates[-1], state=tilted)], [replace(updates[-1], state=honest)]
    segments = [score(0.0, state.stamp_ns, run, [], truth, euroc.rig) for run in runs]
    assert [(s.success, s.outside_thresholds, s.wrong_accepts) for s in segments] == [
        (True, 0, 0),
        (False, 0, 0),
        (False, 1, 1),
        (False, 1, 0),
    ]
    summary = summarize(segments)
    assert (summary["success"], summary["refused"]) == (0.25, 1)
    assert summary["gravity_deg"] == pytest.approx(
        np.mean([segments[k].errors.gravity_deg for k in (0, 2, 3)])
    )


def test_the_papers_keyframes_and_its_ablation(rendered):
    assert evaluate(rendered, "--keyframes", 10)["states"] == 7
    results = {
        sides: evaluate(rendered, "--identity-covariance", sides)
        for sides in ("neither", "vision", "imu", "both")
    }
    assert len({result["body_rotation_deg"] for result in results.values()}) == 4
    assert all(result["success"] == 1.0 for result in results.values())


@pytest.fixture
def as_if_real(rendered, tmp_path):
    folder = shutil.copytree(rendered, tmp_path / "flight")
    (folder / "simulation.yaml").unlink()
    return folder


def test_segments_over_a_jump_or_a_gap_are_listed_and_left_out(as_if_real):
    poses = read_ground_truth(as_if_real)
    jumped = replace(poses, positions=poses.positions + np.outer(poses.times > 0.8, (0.1, 0, 0)))
    write_states(as_if_real / "mav0", jumped[(poses.times < 3.3) | (poses.times > 3.9)])
    result = evaluate(as_if_real, "--length", 1, "--stride", 1)
    assert result["sequences"][0]["left_out"] == [
        {"start": 0, "why": "a jump in the ground truth"},
        {"start": 3, "why": "a gap in the ground truth"},
    ]
    assert (result["segments"], result["success"]) == (2, 1.0)
    odometry = evaluate(as_if_real, "--length", "inf")["sequences"][0]["odometry"]
    assert 570 < odometry["poses"] < 610
    assert odometry["ate_m"] < 0.01
    assert 0.1 < odometry["position_over_sigma"] < 3


def test_the_odometrys_figures_equal_evos(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there.
    files = pytest.importorskip("evo.tools.file_interface", reason="evo is not installed")
    from evo.core import metrics

    rng, count = np.random.default_rng(0), 400
    steps = np.array(
        [transform(exp(turn), np.array([0.7, 0, 0])) for turn in rng.normal(0, 0.03, (count, 3))]
    )
    slips = np.array([transform(exp(error[:3]), error[3:]) for error in rng.normal(0, 2e-3, (count, 6))])
    true, poses = (np.array(list(accumulate(motions, np.matmul))) for motions in (steps, steps @ slips))

    def through_a_file(matrices):
        rows = (maci2_ros.Odometry.of(k * 10**8, T, np.zeros(6), np.eye(12)) for k, T in enumerate(matrices))
        write_lines(tmp_path / "poses.txt", (row.to_tum() for row in rows))
        return files.read_tum_trajectory_file(tmp_path / "poses.txt")

    reference, estimate = through_a_file(true), through_a_file(poses)
    drift = []
    for relation in (metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_rad):
        rpe = metrics.RPE(relation, 143, metrics.Unit.frames, all_pairs=True)  # The first beyond 100 m.
        rpe.process_data((reference, estimate))
        drift.append(rpe.error[::10].mean() / 100)
    assert kitti_drift(poses, true, np.array([100.0])) == pytest.approx(drift, rel=1e-5)
    estimate.align(reference)
    ape = metrics.APE()
    ape.process_data((reference, estimate))
    assert absolute_error(poses[:, :3, 3], true[:, :3, 3]) == pytest.approx(ape.get_all_statistics()["rmse"])


@pytest.mark.parametrize(("tilt_deg", "overridden"), [(0.0, False), (30.0, True)])
def test_on_a_straight_road_a_bias_does_not_tilt_the_ground_truth(tmp_path, tilt_deg, overridden):
    trial = simulated(motion="car", agility=0.0, accel_bias=(0.7, -0.7, 0.7), ordinary_errors=0.0)
    poses, tilt = trial.truth.poses, Rotation.from_rotvec([tilt_deg, 0, 0], degrees=True)
    xyzw = (tilt * Rotation.from_quat(poses.xyzw)).as_quat()
    write_asl(tmp_path / "mav0", imu_messages(trial.samples))
    write_states(tmp_path / "mav0", replace(poses, positions=tilt.apply(poses.positions), xyzw=xyzw))
    truth = load_truth(tmp_path, UNKNOWN_RIG)
    assert (truth.world_gravity[:2].any(), bool(truth.notes)) == (overridden, overridden)


def test_ground_truth_that_disagrees_with_the_accelerometer_is_named(data, euroc, tmp_path):
    source = data / "euroc_imu/V1_02_medium"
    assert not load_truth(source, euroc.settings).notes
    shutil.copytree(source / "mav0/imu0", tmp_path / "mav0/imu0")
    poses = read_ground_truth(source)
    write_states(tmp_path / "mav0", poses.moved_to(transform(exp(np.radians([0.0, 0.0, 2.4])), np.zeros(3))))
    assert "disagrees with the accelerometer" in " ".join(load_truth(tmp_path, euroc.settings).notes)


def test_a_sequence_laid_out_as_vbr(euroc, tmp_path):
    """Split bags, a calibration relative to the lidar, and lidar poses whose z is not up."""
    source, folder = tmp_path / "source", tmp_path / "campus_train9"
    record(Scenario("wave", duration=5.0, rate=10.0), source)
    folder.mkdir()
    settings = maci2_ros.configure(config="vbr").settings
    messages = list(excerpt(open_recording(source, settings)))
    for k, part in enumerate((messages[:500], messages[500:])):
        write_bag(folder / f"campus_train9_0{k}.bag", "ros1", part, settings)
    T_body_imu = transform(exp(np.array([0.3, 1.0, -0.2])), np.array([0.1, -0.05, 0.2]))
    chain = camchain(euroc.rig, settings)
    cameras = {
        new: chain[old] | {"T_b": (T_body_imu @ invert(np.array(chain[old]["T_cam_imu"]))).tolist()}
        for new, old in (("cam_l", "cam0"), ("cam_r", "cam1"))
    }
    write_yaml(folder / "vbr_calib.yaml", cameras | {"imu": chain["imu0"] | {"T_b": T_body_imu.tolist()}})
    body = read_ground_truth(source)[::10].moved_to(invert(T_body_imu))
    tilt = Rotation.from_rotvec([0.06, 0.0, 0.0])
    rows = np.column_stack(
        [body.stamps_ns / 1e9, tilt.apply(body.positions), (tilt * Rotation.from_quat(body.xyzw)).as_quat()]
    )
    np.savetxt(folder / "campus_train9_gt.txt", rows, "%.7f", header="timestamp tx ty tz qx qy qz qw")
    result = evaluate(folder, "--stride", 1, "--imu-model", "none")
    assert result["success"] == 1.0
    assert result["gravity_deg"] < 0.7
    assert result["velocity_rmse"] < 0.03


def test_the_report_is_self_contained_and_keeps_names_as_text(rendered, tmp_path):
    folder = shutil.copytree(rendered, tmp_path / "<script>$x_$")
    options = "--length", "inf", "--velocity-threshold", 0.001, "--report", tmp_path / "report.html"
    result = maci2("evaluate", folder, *options)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "ATE" in result.stdout
    assert re.search(r"overall +rendered +1 +0.000 ", result.stdout)
    assert "within 0.001 m/s" in page
    assert "<script>" not in page
    assert "&lt;script&gt;$x_$" in page
    assert page.count('src="') == page.count('src="data:image/') == 7


def test_a_recording_without_ground_truth_is_refused(as_if_real):
    shutil.rmtree(as_if_real / "mav0/state_groundtruth_estimate0")
    assert_refused(maci2_here("evaluate", as_if_real), "has no ground truth")


def test_real_whole_runs(mh01, data):
    indoors, road = evaluate(mh01, data / "kitti_0039_clip", "--length", "inf")["sequences"]
    assert indoors["odometry"]["ate_m"] < 0.0045
    assert road["odometry"]["ate_percent"] < 0.5
    assert not road["notes"]
