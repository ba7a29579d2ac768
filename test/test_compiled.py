"""The machine code against the same source in the interpreter, and what guards the calls into it."""

import copy
import importlib.util
import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from real_clip import Clip

from maci2_ros import InputError, Pipeline
from maci2_ros.base.numerics import Singles, inverse_positive, principal_axes
from maci2_ros.compiled import kernels, processor
from maci2_ros.estimator.smoother import elimination, factors, layout, solver
from maci2_ros.frontend.structure.adjustment import move, reduced
from maci2_ros.frontend.tracking.patches import halve
from maci2_ros.geometry import rotations


@pytest.mark.parametrize(
    ("module", "name"),
    [(factors, "whitened"), (elimination, "eliminate"), (elimination, "residuals"), (solver, "_about")],
)
def test_the_smoothers_kernels_agree_with_numpy(module, name, rendered, monkeypatch):
    compiled, calls = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *given: calls.append(copy.deepcopy(given)) or compiled(*given))
    clip = Clip(rendered, duration=0.8)
    list(Pipeline(clip.setup.rig, clip.setup.settings).run(clip.messages()))
    for ours, numpys in zip(compiled(*calls[-1]), inspect.unwrap(compiled)(*calls[-1]), strict=True):
        np.testing.assert_allclose(ours, numpys, atol=1e-4 * np.abs(numpys).max())


@pytest.mark.parametrize("points", range(1, 10))
def test_products_of_any_size_agree_with_numpy(points):
    rng = np.random.default_rng(points)
    coupling = rng.standard_normal((points, 12)) * (rng.random((points, 12)) < 0.4)
    expected = np.eye(12) - coupling.T @ coupling
    np.testing.assert_allclose(reduced(np.zeros((2, 6, 6)), coupling, np.ones(points)), expected, atol=1e-13)
    matrix = np.eye(points) + coupling @ coupling.T
    np.testing.assert_allclose(inverse_positive(matrix), np.linalg.inv(matrix), atol=1e-13)


def test_the_gains_inverse_and_the_principal_axes_agree_with_lapack():
    rng = np.random.default_rng(0)
    rig = 0.3 * rng.standard_normal(layout.RIG)
    np.testing.assert_allclose(layout.inverse_gain(rig), np.linalg.inv(layout.gain(rig)), atol=1e-12)
    for sizes in [(1, 1, 1), (1, 1e-4, 1e-8), (1, 1, 0), (0, 0, 0)] * 10:
        turn = rotations.exp(rng.standard_normal(3))
        scatter = turn * sizes @ turn.T
        amounts, axes = principal_axes(scatter)
        np.testing.assert_allclose(sorted(amounts), np.linalg.eigvalsh(scatter), atol=1e-14)
        np.testing.assert_allclose(axes * amounts @ axes.T, scatter, atol=1e-14)


@pytest.mark.parametrize("shape", [(480, 752), (37, 101), (1, 1), (2, 3), (3, 2), (5, 64)])
def test_halving_is_opencvs(shape):
    for image in np.random.default_rng(0).integers(0, 256, shape, np.uint8), np.full(shape, 255, np.uint8):
        np.testing.assert_array_equal(halve(image), cv2.pyrDown(image))


def test_an_input_of_any_layout_or_type_gives_the_same():
    R = rotations.exp([0, 0, 1])
    for given in (np.asfortranarray(R), np.pad(R, 1)[1:4, 1:4], R.astype(">f8"), R.tolist()):
        np.testing.assert_allclose(rotations.log(given), [0, 0, 1], atol=1e-14)
    with pytest.raises(TypeError, match="expected 2 dimensions"):
        rotations.log(R[None])


def test_an_array_that_is_changed_in_place_is_never_copied():
    poses = np.tile(np.eye(4), (2, 1, 1))
    for unfit in (poses[::-1], poses.astype(np.float32), np.broadcast_to(poses, poses.shape)):
        with pytest.raises(TypeError):
            move(unfit, np.ones((2, 6)))


@pytest.mark.parametrize(
    ("before", "after", "stale"),
    [
        ("", "", False),
        ("def level(", "# Outside any kernel.\ndef level(", False),
        ("np.sin(angle) / angle, 2.0", "np.sin(angle) / angle, 3.0", True),
        ("1e-9)", "1e-8)", True),  # In a kernel that it calls.
    ],
)
def test_code_of_other_source_is_never_called(tmp_path, monkeypatch, before, after, stale):
    monkeypatch.setattr(kernels, "_BINDERS", [])
    source = inspect.getsource(rotations)
    assert before in source
    (tmp_path / "rotations.py").write_text(source.replace(before, after))
    spec = importlib.util.spec_from_file_location(rotations.__name__, tmp_path / "rotations.py")
    spec.loader.exec_module(edited := importlib.util.module_from_spec(spec))
    if stale:
        with pytest.raises(InputError, match="make setup"):
            edited.exp(np.ones(3))
    else:
        np.testing.assert_array_equal(edited.exp(np.ones(3)), rotations.exp(np.ones(3)))


def test_a_changed_constant_changes_the_symbol(monkeypatch):
    function = inspect.unwrap(layout.inverse_gain)
    before = kernels.symbol_of(function)
    monkeypatch.setattr(layout, "GAINS", layout.GAINS[::-1])
    monkeypatch.setattr(kernels, "_checksum", inspect.unwrap(kernels._checksum))
    assert kernels.symbol_of(function) != before


def test_the_symbol_follows_the_layouts_and_not_numpys_spelling_of_types(monkeypatch):
    function = inspect.unwrap(rotations.exp)
    before = kernels.symbol_of(function)
    monkeypatch.setattr(kernels, "_checksum", inspect.unwrap(kernels._checksum))
    monkeypatch.setitem(rotations._series.__annotations__, "v", np.ndarray)
    assert kernels.symbol_of(function) == before
    monkeypatch.setitem(function.__annotations__, "v", Singles)
    assert kernels.symbol_of(function) != before


def test_a_processor_without_the_builds_instructions_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": {"baseline": ["NEON", "ASIMD"]}})
    monkeypatch.delenv("MACI2_CPU", raising=False)
    assert processor.wanted() == "generic"
    (tmp_path / processor.BUILT_FOR).write_text("generic")
    processor.require_suitable(tmp_path)
    (tmp_path / processor.BUILT_FOR).write_text("x86-64-v3")
    with pytest.raises(InputError, match="MACI2_CPU=generic"):
        processor.require_suitable(tmp_path)


def test_a_checkout_that_shadows_the_installed_package_uses_its_libraries(tmp_path):
    package = Path(kernels.__file__).parents[1]
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("*.so", "*.txt", "*.pyc"))
    code = "import maci2_ros.geometry.rotations as r; print(r.__file__, r.exp([0, 0, 0]).trace())"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert said.split() == [str(tmp_path / "maci2_ros/geometry/rotations.py"), "3.0"]
