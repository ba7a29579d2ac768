"""Train a model. This needs torch and pypose."""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path

from maci2_ros.base.errors import InputError
from maci2_ros.cli.options import number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(required=True, metavar="MODEL")
    imu = _add_model(models, "imu", "An IMU model for one sensor. Run it again to resume.")
    imu.add_argument(
        "recordings",
        nargs="+",
        type=Path,
        metavar="RECORDING",
        help="With ground truth, or else with stereo images.",
    )
    imu.add_argument(
        "--held-out",
        nargs="+",
        type=Path,
        default=[],
        metavar="RECORDING",
        help="To fine-tune the uncertainty. Default: each recording's last quarter.",
    )
    imu.add_argument(
        "--test",
        nargs="+",
        type=Path,
        default=[],
        metavar="RECORDING",
        help="Only for the report. Default: the held-out data.",
    )
    imu.add_argument(
        "--sensor", default="", metavar="NAME", help="Stored in the model. Default: the output's name."
    )
    imu.add_argument("--steps", type=number(3, kind=int), default=1500, help="Default: 1500.")
    imu.add_argument("--device", choices=("cpu", "cuda"), help="Default: cuda if there is one.")
    imu.add_argument(
        "--ablations",
        action="store_true",
        help="Also write the baseline and the paper's ablations, beside the output.",
    )
    imu.add_argument("--json", action="store_true", help="Print the report as JSON.")
    imu.add_argument(
        "--config",
        default="",
        metavar="NAME|FILE",
        help="For a bag's topics, and for the images' calibration.",
    )
    imu.add_argument("--calibration", default="", metavar="FILE")
    imu.set_defaults(train=_train_imu)
    matcher = _add_model(models, "matcher", "The match covariance network, from simulated scenes.")
    matcher.add_argument("--scenes", type=number(1, 100_000, int), default=400, help="Default: 400.")
    matcher.add_argument("--epochs", type=number(1, kind=int), default=25, help="Default: 25.")
    matcher.add_argument(
        "--tartanair", type=Path, nargs="+", default=[], metavar="FOLDER", help="Also train on TartanAir v2."
    )
    matcher.set_defaults(train=_train_matcher)


def _add_model(
    models: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, description: str
) -> argparse.ArgumentParser:
    parser = models.add_parser(name, help=description, description=description)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(f"{name}.safetensors"),
        metavar="FILE",
        help="Default: %(default)s.",
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace the output if it exists.")
    return parser


def execute(options: argparse.Namespace) -> int:
    if missing := [name for name in ("torch", "pypose") if not find_spec(name)]:
        raise InputError(f"training needs more libraries: pip install {' '.join(missing)}")
    if options.output.is_dir() or not options.output.parent.is_dir():
        raise InputError(f"the output must be a file in a folder that exists, not {options.output}")
    if options.output.exists() and not options.overwrite:
        raise InputError(f"{options.output} exists: give another --output, or --overwrite")
    options.train(options)
    return 0


def _train_imu(options: argparse.Namespace) -> None:
    from maci2_ros.training.imu_job import train_imu
    from maci2_ros.training.imu_report import table

    reading = {"config": options.config} | (
        {"calibration": options.calibration} if options.calibration else {}
    )
    splits = options.recordings, options.held_out, options.test
    results = train_imu(
        options.output,
        splits,
        reading,
        options.sensor or options.output.stem,
        options.steps,
        options.device,
        options.ablations,
    )
    print(json.dumps(results) if options.json else table(results))


def _train_matcher(options: argparse.Namespace) -> None:
    from maci2_ros.training.matcher import train_matcher

    print(
        json.dumps(train_matcher(options.output, options.scenes, options.epochs, options.tartanair), indent=1)
    )
