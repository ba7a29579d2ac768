"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from maci2_ros.configuration.settings import Settings, describe


def number(lowest: float, highest: float = math.inf, kind: type = float) -> Callable[[str], float]:
    """An argparse type that refuses values outside the range."""

    def number(text: str) -> float:
        value: float = kind(text)
        if not lowest <= value <= highest:
            limits = f"at least {lowest:g}" if highest == math.inf else f"from {lowest:g} to {highest:g}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    return number


def add_fields(parser: argparse.ArgumentParser, title: str, record: Any) -> None:
    """An option for each described field of a dataclass. Those not given are None."""
    group = parser.add_argument_group(title)
    for field in fields(record):
        how: dict[str, Any] = {"metavar": "TEXT"}
        if isinstance(field.default, bool):
            how = {"action": argparse.BooleanOptionalAction}
        elif field.metadata["limits"]:
            how = {"type": number(*field.metadata["limits"]), "metavar": "X"}
        group.add_argument(f"--{field.name.replace('_', '-')}", help=describe(field), **how)


def given_fields(options: argparse.Namespace, record: Any) -> dict[str, Any]:
    return {
        field.name: value for field in fields(record) if (value := getattr(options, field.name)) is not None
    }


def add_excerpt(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--start", type=number(0), default=0.0, metavar="S", help="Seconds to skip, from the first image."
    )
    parser.add_argument(
        "--duration", type=number(1e-3), default=math.inf, metavar="S", help="Seconds to use."
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", default="", metavar="NAME|FILE", help="A shipped rig's name, or a config file."
    )
    add_excerpt(parser)
    add_fields(parser, "settings (these override the config)", Settings)


def configuration_options(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `configure`."""
    return {"config": options.config} | given_fields(options, Settings)
