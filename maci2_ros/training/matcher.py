"""Trains the match covariance network by negative log-likelihood, on synthetic images only."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from maci2_ros.base.parallel import worker_pool
from maci2_ros.frontend.covariance.match_covariance import KIND, WIDTHS, Learned, interpret
from maci2_ros.io.tartanair import find_trajectories
from maci2_ros.models.weights import Weights, save_weights
from maci2_ros.training.match_scores import negative_log_likelihood, score
from maci2_ros.training.matches import LabelledMatches, from_tartanair, simulated

HELD_OUT_SEEDS = range(900_000, 900_024)
_FIRST_SEED = 100_000
_BATCH = 1024


def train_matcher(output: Path, scenes: int, epochs: int, tartanair: Sequence[Path]) -> dict[str, Any]:
    """Returns the scores on scenes that training never saw."""
    folders = [folder for root in tartanair for folder in find_trajectories(root)]
    parts = _gather(simulated, range(_FIRST_SEED, _FIRST_SEED + scenes), "scenes") + _gather(
        from_tartanair, folders, "TartanAir"
    )
    held_out = LabelledMatches.join(_gather(simulated, HELD_OUT_SEEDS[:scenes], "held-out scenes"))
    tensors = fit(LabelledMatches.join(parts), epochs)
    save_weights(
        output,
        KIND,
        Weights(tensors, {"scenes": scenes, "epochs": epochs, "tartanair_trajectories": len(folders)}),
    )
    return score(Learned(output), held_out)


def _gather(
    label: Callable[[Any], LabelledMatches], sources: Sequence[Any], title: str
) -> list[LabelledMatches]:
    first = [label(source) for source in sources[:1]]  # Compiles once, before the fork.
    with worker_pool(len(sources) - 1) as pool:
        return first + list(
            tqdm(pool.imap(label, sources[1:]), title, len(sources[1:]), leave=False, disable=None)
        )


def fit(matches: LabelledMatches, epochs: int) -> dict[str, Any]:
    torch.manual_seed(0)
    inputs, fit_covariance, errors = map(
        torch.from_numpy, (matches.features, matches.fit_covariance, matches.errors)
    )
    mean, scale = inputs.mean(0), inputs.std(0) + 1e-3
    inputs = ((inputs - mean) / scale).clamp(-5, 5)
    layers = torch.nn.ModuleList(torch.nn.Linear(*widths) for widths in pairwise(WIDTHS))
    network = torch.nn.Sequential(*[module for layer in layers for module in (torch.nn.ReLU(), layer)][1:])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    batches = -(-len(inputs) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 3e-3, total_steps=epochs * batches, pct_start=0.1
    )
    for _ in (progress := tqdm(range(epochs), "epochs", leave=False, disable=None)):
        for batch in torch.randperm(len(inputs)).chunk(batches):
            shifts, covariance, mismatch = interpret(network(inputs[batch]), fit_covariance[batch], torch)
            loss = negative_log_likelihood(errors[batch] - shifts, covariance, mismatch, torch).mean()
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimizer.step()
            schedule.step()
        progress.set_postfix(loss=f"{loss.item():.2f}")
    return {
        name: tensor.numpy()
        for name, tensor in (layers.state_dict() | {"mean": mean, "scale": scale}).items()
    }
