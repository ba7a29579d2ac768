"""Render a recording of one camera or two, and an IMU, with exact ground truth."""

import argparse
from dataclasses import fields, replace
from pathlib import Path

from maci2_ros.cli.options import add_excerpt, add_fields, given_fields, number
from maci2_ros.cli.printing import print_result
from maci2_ros.simulation.choices import EVENTS, MOTIONS, PLACES, SUITES, Faults


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "output", type=Path, metavar="FOLDER", help="Where to write. It must be new or empty."
    )
    parser.add_argument(
        "--trajectory",
        default="flight",
        metavar="NAME|PATH",
        help=(
            f"{', '.join(MOTIONS)}; a folder or zip with ground truth; "
            "or a file of `t x y z qx qy qz qw` rows."
        ),
    )
    parser.add_argument("--place", choices=PLACES, default="room")
    parser.add_argument("--seed", type=number(0, kind=int), default=0)
    add_excerpt(parser)
    parser.add_argument("--rate", type=number(1, 200), default=20.0, metavar="HZ", help="Of the cameras.")
    parser.add_argument(
        "--calibration", default="", metavar="NAME|FILE", help="Default: the recording's, or EuRoC's."
    )
    parser.add_argument(
        "--cameras", default="", metavar="TEXT", help="The calibration's one or two to render, as in cam0."
    )
    parser.add_argument(
        "--baseline", type=number(0.005, 5), default=0.0, metavar="M", help="Replaces a pair's own."
    )
    parser.add_argument(
        "--simulate-imu", action="store_true", help="Even if the trajectory has a recorded one."
    )
    parser.add_argument(
        "--event", choices=EVENTS, default="", help="What an object that fills the view does after 3 s."
    )
    parser.add_argument("--format", choices=("asl", "ros1", "mcap", "sqlite3"), default="asl")
    parser.add_argument(
        "--depth-and-flow", action="store_true", help="Also save the left camera's exact depth and flow."
    )
    parser.add_argument(
        "--suite", choices=SUITES, help="Render a fixed set of recordings, a folder each, instead of one."
    )
    parser.add_argument(
        "--data", type=Path, default=Path(), metavar="FOLDER", help="Where a suite finds EuRoC and VBR."
    )
    add_fields(parser, "faults", Faults)


def execute(options: argparse.Namespace) -> int:
    from maci2_ros.simulation.recorder import record
    from maci2_ros.simulation.scenario import Scenario
    from maci2_ros.simulation.suites import Member, suite

    if options.suite:
        members = suite(options.suite, options.data)
    else:
        options.faults = Faults(**given_fields(options, Faults))
        members = [
            Member("", Scenario(**{field.name: getattr(options, field.name) for field in fields(Scenario)}))
        ]
    for member in members:
        folder = (options.output / member.name).resolve()
        record(
            replace(member.scenario, cameras=options.cameras),
            folder,
            options.format,
            depth_and_flow=options.depth_and_flow,
        )
        print_result(str(folder))
    return 0
