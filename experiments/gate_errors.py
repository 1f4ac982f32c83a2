"""How often `gate` errs, on the predictions of real models whose true losses are known from 30,000 further samples.

An MLP that knows MNIST is updated on batches that are turned ever further. Each trial draws a test set of 2,000 afresh.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from art_cl import gate
from art_cl.data.split import Split
from experiments.resumable import kept_in
from experiments.worlds import World, answers, world

TRIALS, TEST_SAMPLES, SMALL = 400, 2000, 30


def updates(place: World, batch: Split, population: Split) -> Iterator[np.ndarray]:
    for seed, angle in enumerate(np.linspace(4, 32, 15)):
        turned = batch.with_x(partial(ndimage.rotate, angle=angle, axes=(2, 3), reshape=False, order=1))
        yield answers(place.updated(turned, seed, epochs=2), population.x)


def beyond_the_tolerance(y: np.ndarray, before: np.ndarray, afters: list[np.ndarray]) -> dict[str, Any]:
    """Each update is judged at a tolerance just below its own true loss, which is the hardest case."""
    harmful, errors = [after for after in afters if np.mean(before == y) - np.mean(after == y) > 0.005], 0
    for trial in range(TRIALS):
        after, drawn = harmful[trial % len(harmful)], np.random.default_rng(trial).choice(len(y), TEST_SAMPLES)
        tolerance = 100 * (np.mean(before == y) - np.mean(after == y)) - 1e-6
        errors += gate(before[drawn], after[drawn], None, y[drawn], tolerance=tolerance, group_tolerance=99).accepted
    return {"count": errors, "trials": TRIALS}


def within_both(y: np.ndarray, before: np.ndarray, afters: list[np.ndarray], sites: np.ndarray) -> dict[str, Any]:
    """Each is judged at a group tolerance just above its worst group's true loss."""
    errors = 0
    for trial in range(TRIALS):
        after, drawn = afters[trial % len(afters)], np.random.default_rng(trial).choice(len(y), TEST_SAMPLES)
        lost = (before == y).astype(float) - (after == y)
        worst = max(np.max(np.bincount(groups, lost) / np.bincount(groups)) for groups in (y, sites))
        settings = {"slices": {"site": sites[drawn]}, "tolerance": 99, "group_tolerance": max(0.5, 100 * worst + 1e-6)}
        errors += not gate(before[drawn], after[drawn], None, y[drawn], **settings).accepted
    return {"count": errors, "trials": TRIALS}


def small_group(
    y: np.ndarray, before: np.ndarray, harmless: np.ndarray, ruined: np.ndarray, others: int
) -> dict[str, Any]:
    """30 samples come from a slice that loses 50 points, beside the ten classes and so many other slices."""
    lost, caught = (before == y).astype(float) - (ruined == y), 0
    weights = np.where(lost > 0, (0.5 * np.sum(lost <= 0) - lost[lost <= 0].sum()) / (0.5 * np.sum(lost > 0)), 1)
    assert abs(np.average(lost, weights=weights) - 0.5) < 1e-9
    for trial in range(TRIALS):
        rng = np.random.default_rng(trial)
        own, rest = rng.choice(len(y), SMALL, p=weights / weights.sum()), rng.choice(len(y), TEST_SAMPLES - SMALL)
        drawn, sites = np.concatenate([own, rest]), np.concatenate([[-1] * SMALL, rng.integers(others, size=len(rest))])
        found = gate(
            before[drawn], np.concatenate([ruined[own], harmless[rest]]), None, y[drawn], slices={"site": sites}
        )
        caught += any(group["name"] == "site=-1" and group["status"] == "failed" for group in found.groups)
    return {"count": caught, "trials": TRIALS}


def main() -> None:
    torch.set_num_threads(1)
    place, kept = world("mnist"), kept_in("gate_errors")
    population = place.pool
    before, afters = answers(place.model, population.x), list(updates(place, place.old.take(slice(2000)), population))
    ink = population.x.mean((1, 2, 3))
    sites, y = np.searchsorted(np.quantile(ink, np.linspace(0, 1, 11)[1:-1]), ink), population.y
    kept({"kind": "accepted, just beyond the tolerance"}, partial(beyond_the_tolerance, y, before, afters))
    kept(
        {"kind": "rejected, every group just within the group tolerance"},
        partial(within_both, y, before, afters, sites),
    )
    for others in (1, 10, 30):
        kind = f"caught, a slice of 30 that loses 50 points, among {11 + others} groups"
        kept({"kind": kind}, partial(small_group, y, before, afters[0], afters[-1], others))


if __name__ == "__main__":
    main()
