"""Score cold starts against ground truth, by the paper's protocol, or the odometry of whole runs."""

import argparse
import json
import shlex
import sys
from dataclasses import fields
from pathlib import Path

from maci2_ros.base.errors import InputError
from maci2_ros.cli.interruption import collect, say_kept
from maci2_ros.cli.options import add_run_options, configuration_options, number
from maci2_ros.cli.printing import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recordings",
        nargs="+",
        type=Path,
        metavar="RECORDING",
        help="EuRoC, TUM-VI, KITTI, VBR or simulated.",
    )
    parser.add_argument(
        "--stride",
        type=number(0.01, 1e6),
        default=2.5,
        metavar="S",
        help="Between segments' starts. Default: 2.5.",
    )
    parser.add_argument(
        "--length",
        type=number(0.5),
        default=2.5,
        metavar="S",
        help="Of a segment; inf runs each recording whole, and scores its odometry too. Default: 2.5.",
    )
    parser.add_argument(
        "--keyframes",
        type=number(4, kind=int),
        default=0,
        metavar="N",
        help="Evenly spaced; 10 is the paper's.",
    )
    parser.add_argument(
        "--identity-covariance",
        choices=("vision", "imu", "both", "neither"),
        default="",
        help="The paper's ablation. It switches acceptance off; `neither` does only that.",
    )
    parser.add_argument(
        "--smooth-truth",
        action="store_true",
        help="Fit full-state ground truth with the IMU too, as poses always are.",
    )
    parser.add_argument(
        "--true-calibration",
        action="store_true",
        help="For rendered images: leave out the calibration errors.",
    )
    parser.add_argument(
        "--velocity-threshold",
        type=number(1e-3, 100.0),
        default=0.0,
        metavar="M/S",
        help="For success. Default: 0.1, and 0.3 on VBR and on rendered streets.",
    )
    parser.add_argument("--json", action="store_true", help="Print JSON in place of the table.")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="Also write a self-contained page.")
    add_run_options(parser)


def execute(options: argparse.Namespace) -> int:
    from maci2_ros.base.output import check_writable, partial_path, write_file
    from maci2_ros.evaluation import summary
    from maci2_ros.evaluation.protocol import Protocol, evaluate_in_parts, joined

    if options.report:
        if options.report.suffix not in (".html", ".htm"):
            raise InputError(f"the report must be an .html file, not {options.report}")
        check_writable(options.report, "the report")
    protocol = Protocol(**{field.name: getattr(options, field.name) for field in fields(Protocol)})
    parts, finished = collect(evaluate_in_parts(options.recordings, protocol, configuration_options(options)))
    if not (results := joined(parts)):
        say_kept("no segment was finished")
        return 1
    figures = summary.to_json(results) | {"interrupted": not finished}
    report = options.report and (options.report if finished else partial_path(options.report))
    try:
        if report:
            from maci2_ros.evaluation.report import render

            write_file(report, render(results, figures, shlex.join(["maci2", *sys.argv[1:]])))
    finally:
        print_result(json.dumps(figures) if options.json else summary.table(figures))
    if not finished:
        say_kept("these are the segments so far" + (f", and so are those in {report}" if report else ""))
    return 0
