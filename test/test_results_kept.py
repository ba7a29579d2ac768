"""No result is lost or left half-written, and no exit code lies."""

import itertools
import json
import os
import resource
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from command import MACI2, assert_refused, maci2_here

from maci2_ros import InputError, Pipeline, State, configure
from maci2_ros.base.output import new_folder, write_file, write_files
from maci2_ros.evaluation import calibration_report, protocol, report
from maci2_ros.io import trajectory_file
from maci2_ros.io.ground_truth import read_pose_list
from maci2_ros.io.trajectory_file import write_lines
from maci2_ros.pipeline import online
from maci2_ros.pipeline.initializer import make_initializer


@contextmanager
def full_disk():
    """No file may pass 100 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def test_a_failed_write_leaves_every_old_file(tmp_path):
    write_files({tmp_path / "a": "old", tmp_path / "b": "old"})
    with pytest.raises(InputError, match="b cannot be written: File too large"), full_disk():
        write_files({tmp_path / "a": "new", tmp_path / "b": "new" * 100})
    with pytest.raises(InputError, match="a cannot be written"), full_disk():
        write_lines(tmp_path / "a", ["new"] * 100)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old", "b": "old"}


def test_a_link_a_mode_and_a_pipe_survive(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_file(tmp_path / "link", "new")
    assert ((tmp_path / "file").read_text(), (tmp_path / "file").stat().st_mode & 0o777) == ("new", 0o600)
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file(tmp_path / "pipe", "new")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_folder(tmp_path) as folder:
        (folder / "mav0").mkdir(parents=True)
        assert not os.path.exists("mav0")
    assert os.listdir() == ["mav0"]


@pytest.fixture
def interrupt(monkeypatch):
    """Sends a real signal at a chosen call of a function, so that no test depends on timing."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def at_call(count, owner, name, number):
        original, calls = getattr(owner, name), itertools.count(1)

        def counted(*arguments):
            if next(calls) == count:
                signal.raise_signal(number)
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    yield at_call
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_run_keeps_its_states_and_the_old_trajectory(
    rendered, tmp_path, interrupt, number, code
):
    (tmp_path / "poses.txt").write_text(old := "1 0 0 0 0 0 0 1\n")
    interrupt(8, Pipeline, "add_pose", number)
    result = maci2_here("run", rendered, "--json", "--trajectory", tmp_path / "poses.txt")
    states = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, len(states) > 1, (tmp_path / "poses.txt").read_text()) == (code, True, old)
    assert "interrupted" in result.stderr
    assert read_pose_list(tmp_path / "poses.partial.txt").stamps_ns[-1] > states[-1]["stamp_ns"]


def test_a_signal_waits_for_the_line_that_is_being_printed(rendered, interrupt):
    interrupt(2, State, "to_json", signal.SIGINT)
    result = maci2_here("run", rendered, "--json")
    assert (result.returncode, len(list(map(json.loads, result.stdout.splitlines())))) == (130, 2)


@pytest.mark.parametrize("name", ["poses.txt", "poses.partial.txt"], ids=["finished", "interrupted before"])
def test_a_signal_waits_for_the_result_to_be_saved(rendered, tmp_path, interrupt, name):
    interrupt(6 if "partial" in name else 0, Pipeline, "add_pose", signal.SIGTERM)
    interrupt(1, trajectory_file, "write_lines", signal.SIGTERM)
    result = maci2_here("run", rendered, "--duration", 0.7, "--json", "--trajectory", tmp_path / "poses.txt")
    assert (result.returncode, names(tmp_path)) == (143, [name])
    assert json.loads(result.stdout.splitlines()[0])["epoch"] == 1


@pytest.mark.parametrize(("write", "code"), [("print_result('done')", 0), ("print('0 %', flush=True)", 141)])
def test_a_reader_that_leaves_is_a_success_only_once_the_work_is_done(write, code):
    program = f"""
from maci2_ros.cli import main, run
from maci2_ros.cli.printing import print_result
run.execute = lambda _: {write} or 0
raise SystemExit(main.main(["run", "it"]))
"""
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([MACI2[0], "-c", program], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (code, b"")


def test_a_run_that_is_interrupted_before_any_state_does_not_exit_0(rendered, interrupt):
    interrupt(1, Pipeline, "add_pose", signal.SIGTERM)
    result = maci2_here("run", rendered)
    assert (result.returncode, result.stdout) == (143, "")


@pytest.fixture
def calibrate(rendered, euroc, tmp_path, monkeypatch):
    """The given mounting spares the seconds of waving that a first state would take."""
    monkeypatch.setattr(online, "make_initializer", lambda rig, _: make_initializer(rig, euroc.settings))
    monkeypatch.setattr(calibration_report, "render", lambda *_: "page")
    return lambda: maci2_here(
        "calibrate", rendered, "--duration", 1.2, "--json", "--output", tmp_path / "rig"
    )


def test_a_calibration_that_cannot_be_written_is_printed(calibrate, euroc):
    with full_disk():
        result = calibrate()
    assert (result.returncode, "cannot be written" in result.stderr) == (2, True)
    assert json.loads(result.stdout)["T_imu_cam"][0] == pytest.approx(euroc.rig.T_imu_cam[0], abs=0.02)


def test_an_interrupted_calibration_is_kept_apart(calibrate, tmp_path, interrupt):
    interrupt(8, Pipeline, "add_pose", signal.SIGINT)
    assert calibrate().returncode == 130
    assert names(tmp_path) == ["rig.partial"]
    assert configure(calibration=tmp_path / "rig.partial").rig.accel_bias is not None


def test_calibrate_checks_its_folder_before_it_starts(tmp_path):
    (tmp_path / "file").touch()
    assert_refused(maci2_here("calibrate", "missing", "--output", tmp_path / "file/rig"), "cannot be written")


@pytest.fixture
def evaluate(rendered, tmp_path, monkeypatch):
    """Three short segments, one after another in this process, with an earlier report in place."""

    class Serial:
        imap = map

    @contextmanager
    def pool(_jobs, prepare):
        prepare()
        yield Serial

    monkeypatch.setattr(protocol, "worker_pool", pool)
    monkeypatch.setattr(report, "render", lambda results, *_: f"{len(results)} recordings" * 20)
    (tmp_path / "report.html").write_text("old")
    options = "--length", 0.5, "--duration", 0.6, "--json", "--report", tmp_path / "report.html"
    return lambda: maci2_here("evaluate", rendered, rendered, rendered, *options)


def test_an_interrupted_evaluation_keeps_what_was_finished(evaluate, tmp_path, interrupt):
    interrupt(3, protocol, "_run_batch", signal.SIGTERM)
    result = evaluate()
    figures = json.loads(result.stdout)
    assert (result.returncode, figures["segments"], figures["interrupted"]) == (143, 2, True)
    assert (tmp_path / "report.html").read_text() == "old"
    assert (tmp_path / "report.partial.html").read_text().startswith("2 recordings")


def test_a_report_that_cannot_be_written_costs_neither_the_old_one_nor_the_figures(
    evaluate, tmp_path, monkeypatch
):
    def refuse(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    result = evaluate()
    assert (result.returncode, json.loads(result.stdout)["segments"]) == (2, 3)
    assert "report.html cannot be written: No space" in result.stderr
    assert (names(tmp_path), (tmp_path / "report.html").read_text()) == (["report.html"], "old")


def test_an_interrupted_simulation_leaves_nothing_behind(tmp_path):
    command = [*MACI2, "simulate", tmp_path / "long", "--duration", "60"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not any(tmp_path.rglob("*.png")):
            assert process.poll() is None
            time.sleep(0.1)
        process.terminate()
        assert (process.wait(30), process.stderr.read()) == (143, b"")
    assert names(tmp_path) == []


def test_a_signal_to_the_whole_group_leaves_the_workers_to_their_parent():
    code = """
import os, signal, time
from maci2_ros.base.parallel import worker_pool
signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    with worker_pool(2) as pool:
        pool.apply(os.getpid)
        os.killpg(0, signal.SIGTERM)
        time.sleep(20)
except KeyboardInterrupt:
    print("stopped")
"""
    output = subprocess.check_output([MACI2[0], "-c", code], text=True, timeout=15, start_new_session=True)
    assert output == "stopped\n"
