"""Run the real nodes over DDS on this host, and print each state beside the truth."""

import argparse
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from maci2_ros.base.errors import InputError
from maci2_ros.cli.run import vector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recording", nargs="?", type=Path, metavar="RECORDING", help="Default: 5 s of rendered flight."
    )


def execute(options: argparse.Namespace) -> int:
    from maci2_ros.nodes.main import require_ros

    require_ros()
    if options.recording:
        return _show(options.recording.expanduser().absolute())
    from maci2_ros.simulation.recorder import record
    from maci2_ros.simulation.scenario import Scenario

    with TemporaryDirectory() as scratch:
        record(Scenario(duration=5.0), Path(scratch, "rendering"))
        return _show(Path(scratch, "rendering"))


def _show(recording: Path) -> int:
    from maci2_ros.configuration.request import configure
    from maci2_ros.evaluation.truth import load_truth
    from maci2_ros.io.messages import xyzw
    from maci2_ros.io.recording import open_recording
    from maci2_ros.nodes.demo import play

    first_ns = open_recording(recording, (settings := configure(recording=recording).settings)).span_ns[0]
    truth, shown = None, list[int]()
    with suppress(InputError):  # Most recordings have none.
        truth = load_truth(recording, settings)

    def show(state: Any) -> None:
        if not shown:
            print(f"{'time, s':>8}  {'gravity, m/s²':>23} {'deg':>7}  {'velocity, m/s':>23} {'m/s':>8}")
        shown.append(state.stamp_ns)
        gravity, velocity = xyzw(state.gravity), xyzw(state.velocity)
        print(
            f"{(state.stamp_ns - first_ns) / 1e9:8.2f}  {vector(gravity)}  ± {state.gravity_sigma_deg:.2f}  "
            f"{vector(velocity)}  ± {state.velocity_sigma:.3f}",
            flush=True,
        )
        if truth is not None and not truth.flaw(state.stamp_ns, state.stamp_ns):
            errors = truth.errors(state.stamp_ns, gravity, velocity)
            print(
                f"{'truth':>8}  {vector(truth.gravity(state.stamp_ns))}  Δ {errors[0]:.2f}  "
                f"{vector(truth.velocity(state.stamp_ns))}  Δ {errors[1]:.3f}",
                flush=True,
            )

    return play(recording, show)
