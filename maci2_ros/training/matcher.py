"""Trains the match covariance network through the two-frame solve, on synthetic images only."""

import gc
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from maci2_ros.base.parallel import worker_pool
from maci2_ros.frontend.covariance.match_covariance import KIND, WIDTHS, Learned, interpret
from maci2_ros.io.tartanair import find_trajectories
from maci2_ros.models.weights import Weights, save_weights
from maci2_ros.training.match_scores import negative_log_likelihood, score
from maci2_ros.training.matches import LabelledMatches, from_tartanair, simulated
from maci2_ros.training.mirrors import mirror
from maci2_ros.training.two_frame import Intervals, solve, track_nll

HELD_OUT_SEEDS = range(900_000, 900_024)
_FIRST_SEED = 100_000
_INTERVALS, _MATCHES = 12, 1024  # In one step.
_MATCH_WEIGHT = 0.6  # The tracks decide the weights. Single matches teach the chance of a mismatch.
_MEDIAN_POSE_CHI2 = 5.35


def train_matcher(output: Path, scenes: int, epochs: int, tartanair: Sequence[Path]) -> dict[str, Any]:
    """Returns the scores on scenes that training never saw."""
    folders = [folder for root in tartanair for folder in find_trajectories(root)]
    parts = _gather(simulated, range(_FIRST_SEED, _FIRST_SEED + scenes), "scenes") + _gather(
        from_tartanair, folders, "TartanAir"
    )
    held_out = LabelledMatches.join(_gather(simulated, HELD_OUT_SEEDS[:scenes], "held-out scenes"))
    tensors = fit(LabelledMatches.join(parts), epochs, "cuda" if torch.cuda.is_available() else "cpu")
    save_weights(
        output,
        KIND,
        Weights(tensors, {"scenes": scenes, "epochs": epochs, "tartanair_trajectories": len(folders)}),
    )
    model = Learned(output)
    return score(model, held_out) | score_poses(model, held_out)


def _gather(
    label: Callable[[Any], LabelledMatches], sources: Sequence[Any], title: str
) -> list[LabelledMatches]:
    first = [label(source) for source in sources[:1]]  # Compiles once, before the fork.
    gc.freeze()  # So that the workers' collections are quick.
    with worker_pool(len(sources) - 1) as pool:
        return first + list(
            tqdm(
                pool.imap(partial(_label_and_free, label), sources[1:]),
                title,
                len(sources[1:]),
                leave=False,
                disable=None,
            )
        )


def _label_and_free(label: Callable[[Any], LabelledMatches], source: Any) -> LabelledMatches:
    matches = label(source)
    gc.collect()  # A scene is 50 MB in a cycle of too few objects to wake the collector.
    return matches


def fit(matches: LabelledMatches, epochs: int, device: str) -> dict[str, Any]:
    torch.manual_seed(0)
    inputs, fit_covariance, errors = (
        torch.from_numpy(column).to(device)
        for column in (matches.features, matches.fit_covariance, matches.errors)
    )
    intervals, mean, scale = Intervals.of(matches.intervals, device), inputs.mean(0), inputs.std(0) + 1e-3
    across, down = ([torch.from_numpy(part).to(device) for part in mirror(axis)] for axis in range(2))
    layers = torch.nn.ModuleList(torch.nn.Linear(*widths) for widths in pairwise(WIDTHS)).to(device)
    network = torch.nn.Sequential(*[module for layer in layers for module in (torch.nn.ReLU(), layer)][1:])

    def predict(rows: Tensor, mirrors: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        values, back = inputs[rows.flatten()], torch.ones(1, device=device)
        for order, signs, output_signs in mirrors:
            values, back = values[:, order] * signs, back * output_signs
        outputs = back * network(((values - mean) / scale).clamp(-5, 5))
        return [
            part.unflatten(0, rows.shape)
            for part in interpret(outputs, fit_covariance[rows.flatten()], torch)
        ]

    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    batches = -(-len(matches.intervals) // _INTERVALS)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-3, total_steps=epochs * batches, pct_start=0.1
    )
    for _ in (progress := tqdm(range(epochs), "epochs", leave=False, disable=None)):
        for which in torch.randperm(len(matches.intervals), device=device).chunk(batches):
            mirrors = [reflection for reflection in (across, down) if torch.rand(()) < 0.5]
            tracks, rows = intervals.tracks(which), torch.randint(len(inputs), (_MATCHES,), device=device)
            shifts, covariance, mismatch = predict(rows, mirrors)
            loss = (
                _MATCH_WEIGHT
                * negative_log_likelihood(errors[rows] - shifts, covariance, mismatch, torch).mean()
            )
            loss += track_nll(tracks, *predict(tracks.matches, mirrors)[:2]).mean()
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimizer.step()
            schedule.step()
        progress.set_postfix(loss=f"{loss.item():.2f}")
    return {
        name: tensor.cpu().numpy()
        for name, tensor in (layers.state_dict() | {"mean": mean, "scale": scale}).items()
    }


def score_poses(model: Learned, matches: LabelledMatches) -> dict[str, Any]:
    """docs/training.md defines the figures."""
    batch = Intervals.of(matches.intervals)
    (errors, covariance), (analytic, _) = (
        solve(batch, *(torch.from_numpy(part)[batch.matches] for part in outputs))
        for outputs in (
            model.predict(matches.features, matches.fit_covariance)[:2],
            (0 * matches.errors, matches.analytic_covariance),
        )
    )
    sizes, baseline = (part.unflatten(1, (2, 3)).norm(dim=2) for part in (errors, analytic))
    chi2 = (errors * torch.linalg.solve(covariance, errors)).sum(1)
    return {
        "pose_over_analytic": (sizes / baseline).log().mean(0).exp().tolist(),
        "pose_median_over_sigma": float((chi2.median() / _MEDIAN_POSE_CHI2).sqrt()),
    }
