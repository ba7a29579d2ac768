"""`maci2 run` and the Python API."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import cache, reduce
from io import StringIO

import command
import cv2
import numpy as np
import pytest
from command import MACI2, assert_refused, json_lines, maci2, maci2_here

import maci2_ros
from maci2_ros.evaluation.truth import load_truth
from maci2_ros.geometry.relative_pose import Interval, RelativePose
from maci2_ros.io.bag_writer import write_bag
from maci2_ros.io.messages import Image
from maci2_ros.io.recording import excerpt, open_recording


@pytest.fixture
def copy(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "a copy")


def test_json_has_the_documented_keys_and_equals_the_api(rendered):
    lines = json_lines("run", rendered)
    assert lines == [update.state.to_json() for update in maci2_ros.run(rendered) if update.state]
    assert set(lines[0]) == {
        "stamp_ns", "gravity", "velocity", "orientation", "position", "epoch", "gyro_bias", "accel_bias",
        "T_imu_cam", "time_offset", "gravity_sigma_deg", "velocity_sigma", "covariance",
    }  # fmt: skip


def test_start_and_duration_count_from_the_first_image(rendered, euroc):
    first_ns = open_recording(rendered, euroc.settings).span_ns[0]
    stamps = [
        (line["stamp_ns"] - first_ns) / 1e9
        for line in json_lines("run", rendered, "--start", 1, "--duration", 2, command=maci2_here)
    ]
    assert (stamps[0], stamps[-1]) == pytest.approx((1.4, 3.0))


def test_every_kind_of_recording_gives_the_same_states(rendered, euroc, tmp_path):
    def states(source):
        updates = maci2_ros.run(source, start=0.5, duration=1.0, calibration=rendered, imu_model="none")
        return [update.state.to_json() for update in updates if update.state]

    messages = [
        message._replace(decode=cache(message.decode)) if isinstance(message, Image) else message
        for message in excerpt(open_recording(rendered, euroc.settings), 0, 1.7)
    ]
    bags = {"ros1": tmp_path / "flight.bag", "mcap": tmp_path / "mcap", "sqlite3": tmp_path / "sqlite3"}
    for storage, path in bags.items():
        write_bag(path, storage, messages, euroc.settings)
    with zipfile.ZipFile(packed := tmp_path / "flight.zip", "w") as archive:
        for file in rendered.rglob("*"):
            archive.write(file, file.relative_to(rendered))
    assert len(expected := states(rendered)) == 5
    for path in (packed, *bags.values()):
        assert states(path) == expected, path


def test_no_state_exits_1_with_the_reason(rendered):
    result = maci2_here("run", rendered, "--duration", 1, "--max-gravity-sigma-deg", 0.01)
    assert (result.returncode, result.stdout) == (1, "")
    assert "tilt the rig" in result.stderr


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda folder: (folder / "mav0/imu0/data.csv").unlink(), "imu0/data.csv does not exist"),
        (lambda folder: (folder / "mav0/cam1/data.csv").unlink(), "cam1/data.csv does not exist"),
        (lambda folder: max((folder / "mav0/cam1/data").iterdir()).unlink(), "lacks 1 images"),
        (
            lambda folder: cv2.imwrite(
                str(min((folder / "mav0/cam0/data").iterdir())), np.zeros((480, 640), np.uint8)
            ),
            "640x480",
        ),
    ],
)
def test_a_damaged_folder_gets_one_message_and_no_state(copy, damage, words):
    damage(copy)
    assert_refused(maci2_here("run", copy, "--json"), words)


def test_damage_midway_exits_2_and_keeps_what_came_before(copy, tmp_path):
    cut(max((copy / "mav0/cam0/data").iterdir()))
    result = maci2("run", copy, "--start", 3, "--json", "--trajectory", tmp_path / "poses.txt")
    error, meaning = result.stderr.splitlines()
    assert (result.returncode, "cut short" in error, "the states so far hold" in meaning) == (2, True, True)
    states = [json.loads(line) for line in result.stdout.splitlines()]
    undamaged = maci2_ros.run(copy, start=3.0, duration=0.7)
    assert states[:3] == [update.state.to_json() for update in undamaged if update.state][:3] != []
    assert [file.name for file in tmp_path.glob("poses*")] == ["poses.partial.txt"]


def test_each_state_is_flushed_before_the_next_pose(rendered, monkeypatch):
    class Pipe(StringIO):
        def flush(self):
            events.append(len(self.getvalue().splitlines()))

    def add_pose(self, pose, original=maci2_ros.Pipeline.add_pose):
        events.append("pose")
        return original(self, pose)

    events = []
    monkeypatch.setattr(command, "StringIO", Pipe)
    monkeypatch.setattr(maci2_ros.Pipeline, "add_pose", add_pose)
    maci2_here("run", rendered, "--duration", 1, "--json")
    assert events[events.index(1) :][:5] == [1, "pose", 2, "pose", 3]


def test_the_bar_leaves_the_rows_whole_on_a_terminal(rendered, monkeypatch):
    def shown(line):
        return reduce(lambda under, over: over + under[len(over) :], line.split("\r")).rstrip()

    plain, terminal = maci2_here("run", rendered, "--duration", 1), StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(command, "StringIO", lambda: terminal)
    written = maci2_here("run", rendered, "--duration", 1).stdout
    assert ("of 1 s" in written, plain.stderr) == (True, "")
    assert list(map(shown, written.split("\n"))) == plain.stdout.split("\n")


@pytest.mark.parametrize("trajectory", [False, True])
def test_a_reader_that_leaves_ends_the_run_unless_a_file_is_wanted(copy, tmp_path, trajectory):
    cut(sorted((copy / "mav0/cam0/data").iterdir())[30])  # Only a run that goes on comes to it.
    reader, writer = os.pipe()
    os.close(reader)
    options = ["--trajectory", tmp_path / "poses.txt", "--duration", "1"] * trajectory
    result = subprocess.run(
        [*MACI2, "run", copy, *options], stdout=writer, stderr=subprocess.PIPE, check=False
    )
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")
    assert not trajectory or len((tmp_path / "poses.txt").read_text().splitlines()) > 100


@pytest.mark.parametrize("storage", ["ros1", "mcap", "sqlite3"])
def test_a_truncated_bag_gets_one_message(rendered, euroc, tmp_path, storage):
    path = tmp_path / ("flight.bag" if storage == "ros1" else "flight")
    write_bag(path, storage, excerpt(open_recording(rendered, euroc.settings), 0, 0.3), euroc.settings)
    cut(path if path.is_file() else max(path.iterdir(), key=lambda file: file.stat().st_size))
    assert_refused(maci2_here("run", path), "cut short")


@pytest.mark.parametrize(
    "name",
    ["ros1_imu_only.bag", "ros2_mcap_all_types", "ros2_no_sensors/talker.mcap", "ros2_sqlite_all_types"],
)
def test_a_bag_without_the_topic_names_it(data, name):
    assert_refused(maci2_here("run", data / "bags" / name), "has no sensor_msgs/msg/Image on /cam0/image_raw")


def test_a_closed_output_is_no_error(rendered, tmp_path):
    arguments = "run", rendered, "--duration", "1", "--trajectory", tmp_path / "poses.txt"
    subprocess.run(["sh", "-c", '"$@" >&-', "sh", *MACI2, *arguments], check=True)
    assert len(np.loadtxt(tmp_path / "poses.txt")) > 50


def test_a_start_past_the_end_is_refused(rendered):
    assert_refused(maci2_here("run", rendered, "--start", 99), "start must be from 0")


def test_the_library_imports_nothing_heavy():
    code = (
        "import sys, maci2_ros.cli.main, maci2_ros.pipeline.offline; "
        "print({'rclpy', 'torch', 'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_gravity_after_ten_seconds(mh01, euroc):
    state = list(maci2_ros.run(mh01, duration=10.0, imu_model="none"))[-1].state
    assert load_truth(mh01, euroc.settings).errors(state.stamp_ns, state.gravity, state.velocity)[0] < 0.35


def test_memory_stays_flat_on_a_long_track(euroc):
    pipeline, blocks = maci2_ros.Pipeline(euroc.rig, euroc.settings), np.zeros(960)
    for k in range(len(blocks)):  # At rest. Each third outlasts the minute of samples that is kept.
        for stamp in range(k * 200_000_000, (k + 1) * 200_000_000, 10_000_000):
            pipeline.add_imu(stamp, (0.0, 0.0, 0.0), (0.0, 0.0, 9.81))
        interval = Interval(0, (k - 2) * 200_000_000, (k - 1) * 200_000_000)
        updates = pipeline.add_pose(RelativePose(interval, match_covariance=1e-7 * np.eye(6)))
        blocks[k] = sys.getallocatedblocks()
    assert updates[0].state.epoch == 1
    assert max(blocks[-320:]) < max(blocks[:320]) + 320
