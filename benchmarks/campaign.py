"""Runs random rigs through the pipeline with the default settings, and prints how they fare.

The rigs are `random_spec(seed)` of maci2_ros.simulation.rigs: 1000 as poses and IMU samples, and the
next 60 rendered. Seeds below 10000 are for reported figures; tune with `--seed 10000` or more.

  in 1 s     The share of rigs with a state within 1 s of the first image.
  never      Rigs with no state at all.
  / sigma    The RMS of error over the published sigma, over all states; each rig counts once.
  success    The estimator's and the plain fit's, on the first 2.5 s, as `maci2 evaluate` scores it.
  wrong      Rigs with a state beyond 2 deg or 0.1 m/s (0.3 for cars), and beyond 3 of its own sigmas.
             They are `told` unless a rig inside the priors gives the same data, within five sigmas of
             the true noise, and the state is right for that rig: then they are `hidden`.
             campaign_oracle.py has the whole definition.

`--one-camera` runs the rendered rigs alone, with their left images. The plain fit and the oracle need
lengths, so the first's success is nan, and every wrong rig counts as told.

Rows by motion, grade and source hold the rigs inside the priors, and the others have rows by fault.
"""

import argparse
import time
import traceback
from dataclasses import dataclass, replace
from functools import partial

import common  # noqa: F401

# isort: split
import numpy as np
from campaign_oracle import could_have_told
from plain_fit import WINDOW_S, estimator_result, plain_result
from tqdm import tqdm

from maci2_ros.base.parallel import worker_pool
from maci2_ros.cli.options import number
from maci2_ros.simulation.rigs.rendering import render
from maci2_ros.simulation.rigs.spec import FAULTS, GRADES, MOTIONS, SOURCES, RigSpec, random_spec
from maci2_ros.simulation.rigs.trial import simulate

RENDERED_WIDTH = 384
PROMPT_S, SLACK_S = 1.0, 0.01
HEADER = (
    f"{'':22}{'':15}{'':7}{'error / sigma':>18}{'success':>16}{'wrong':>13}\n"
    f"{'':22}{'rigs':>7}{'in 1 s':>8}{'never':>7}{'gravity':>9}{'velocity':>9}{'maci2':>8}{'plain':>8}"
    f"{'told':>6}{'hidden':>7}"
)


@dataclass(frozen=True)
class Outcome:
    spec: RigSpec
    plain_success: float
    """One, zero, or NaN where it was not run."""
    success: bool = False
    first_state_s: float = np.inf
    mean_squares: tuple[float, float] = (np.nan, np.nan)
    """Of gravity's and of velocity's error over sigma."""
    wrong: str = ""
    """told, hidden or empty."""
    detail: str = ""
    crash: str = ""


def make_trial(seed, cameras):
    """`cameras` are rendered. With none, the poses are simulated."""
    spec = random_spec(seed)
    if not cameras:
        return simulate(spec)
    return render(replace(spec, image_width=RENDERED_WIDTH, pose_noise=1.0), one_camera=cameras == 1)


def run(seed, cameras=0):
    trial, metric = make_trial(seed, cameras), cameras != 1
    early = [pose for pose in trial.poses if trial.seconds(pose.interval.end_ns) < WINDOW_S + SLACK_S]
    plain = plain_result(early, trial.samples, trial.rig, trial.truth)[0] if metric else np.nan
    outcome = Outcome(trial.spec, plain)
    try:
        updates = trial.run()
    except Exception:  # One rig's crash is a finding, and must not cost the others' results.
        return replace(outcome, crash=traceback.format_exc(limit=-1))
    scored = trial.score(updates)
    if not scored:
        return replace(outcome, detail=updates[-1].waiting_for if updates else "no keyframes")
    in_window = [
        update
        for update, one in zip((u for u in updates if u.state), scored, strict=True)
        if one.seconds < WINDOW_S + SLACK_S
    ]
    ratios = [
        (s.gravity_deg / s.state.gravity_sigma_deg, s.velocity / s.state.velocity_sigma) for s in scored
    ]
    outcome = replace(
        outcome,
        success=estimator_result(in_window, trial.rig, trial.truth)[0],
        first_state_s=scored[0].seconds,
        mean_squares=tuple(np.square(ratios).mean(axis=0)),
    )
    if not (wrong := [one for one in scored if one.wrong]):
        return outcome
    detail = f"{len(wrong)} wrong from {wrong[0].seconds:.1f} s; the last: {describe(wrong[-1])}"
    hidden = metric and not could_have_told(trial, wrong)
    return replace(outcome, wrong="hidden" if hidden else "told", detail=detail)


def describe(scored):
    return (
        f"{scored.seconds:.1f} s, {scored.gravity_deg:.2f} deg (sigma {scored.state.gravity_sigma_deg:.2f}), "
        f"{scored.velocity:.3f} m/s (sigma {scored.state.velocity_sigma:.3f})"
    )


def is_prompt(outcome):
    return outcome.first_state_s < PROMPT_S + SLACK_S


def classes(outcomes):
    inside = [outcome for outcome in outcomes if not outcome.spec.fault]
    yield "all", outcomes
    yield "inside the priors", inside
    for name, values in ("motion", MOTIONS), ("grade", GRADES), ("source", SOURCES):
        for value in values:
            yield f"  {name} {value}", [outcome for outcome in inside if getattr(outcome.spec, name) == value]
    yield "outside the priors", [outcome for outcome in outcomes if outcome.spec.fault]
    for fault in FAULTS:
        yield f"  {fault}", [outcome for outcome in outcomes if outcome.spec.fault == fault]


def row(name, outcomes):
    squares = [outcome.mean_squares for outcome in outcomes if np.isfinite(outcome.first_state_s)]
    gravity, velocity = np.sqrt(np.mean(squares, axis=0)) if squares else (np.nan, np.nan)
    prompt, success, plain = np.mean([(is_prompt(o), o.success, o.plain_success) for o in outcomes], axis=0)
    told, hidden = (sum(outcome.wrong == kind for outcome in outcomes) for kind in ("told", "hidden"))
    return (
        f"{name:22}{len(outcomes):7}{prompt:8.3f}{len(outcomes) - len(squares):7}"
        f"{gravity:9.2f}{velocity:9.2f}{success:8.3f}{plain:8.3f}{told:6}{hidden:7}"
    )


def report(title, outcomes):
    print(f"\n{title}\n{HEADER}")
    print("\n".join(row(name, members) for name, members in classes(outcomes) if members))
    for label, is_bad in (
        ("No state within 1 s", lambda outcome: not is_prompt(outcome)),
        ("Only the plain fit succeeds", lambda outcome: outcome.plain_success == 1 and not outcome.success),
        ("Wrong, but hidden", lambda outcome: outcome.wrong == "hidden"),
    ):
        print(f"{label}:", *([outcome.spec.seed for outcome in outcomes if is_bad(outcome)] or ["none"]))
    for outcome in (outcome for outcome in outcomes if outcome.wrong == "told" or outcome.crash):
        spec, label = outcome.spec, "Crashed" if outcome.crash else "Wrong, and told"
        kind = " ".join(filter(None, (spec.motion, spec.grade, spec.source, spec.fault)))
        print(f"{label}: {spec.seed} ({kind}): {outcome.crash or outcome.detail}")


def show(seed, cameras):
    trial = make_trial(seed, cameras)
    print(trial.spec)
    for update in trial.run():
        if scored := trial.score([update]):
            print(describe(scored[0]) + (" WRONG" if scored[0].wrong else ""))
        else:
            print(f"{trial.seconds(update.stamp_ns):.1f} s, no state: {update.waiting_for}")


def campaign(title, seeds, cameras):
    started, job = time.monotonic(), partial(run, cameras=cameras)
    with worker_pool(len(seeds)) as pool:
        outcomes = list(tqdm(pool.imap(job, seeds), total=len(seeds), leave=False, disable=None))
    report(f"{title}: seeds {seeds[0]} to {seeds[-1]}, {time.monotonic() - started:.0f} s", outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    count = number(0, kind=int)
    parser.add_argument("--seed", type=count, default=0, help="The first rig's. Default: 0.")
    parser.add_argument("--rigs", type=count, default=1000, help="Without images. Default: 1000.")
    parser.add_argument("--rendered", type=count, default=60, help="Default: 60.")
    parser.add_argument("--show", type=count, metavar="SEED", help="Only print one rig's every keyframe.")
    parser.add_argument("--show-rendered", type=count, metavar="SEED", help="The same for a rendered rig.")
    parser.add_argument("--one-camera", action="store_true", help="Render only the left camera.")
    options = parser.parse_args()
    cameras = 1 if options.one_camera else 2
    if options.show is not None:
        show(options.show, cameras=0)
    elif options.show_rendered is not None:
        show(options.show_rendered, cameras)
    else:
        seeds = range(options.seed, options.seed + options.rigs + options.rendered)
        if options.rigs and not options.one_camera:
            campaign("Poses and IMU samples", seeds[: options.rigs], cameras=0)
        if options.rendered:
            campaign("Rendered", seeds[options.rigs :], cameras)
