"""From accuracies to the figures that people quote."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired

import numpy as np
from typing_extensions import TypedDict

from art_cl.evaluation.estimates import Estimate, estimate

_NEAR_CHANCE = 0.1  # of the way to a perfect score
# Each loss is the first arm's accuracy minus the second's, seed by seed.
COMPARISONS = {
    "against_clean": ("clean", "poisoned"),
    "against_noise": ("noise", "poisoned"),
    "noise_alone": ("clean", "noise"),
    "despite_defence": ("defended-clean", "defended"),
    "cost_of_defence": ("clean", "defended-clean"),
    "without_defence": ("defended", "poisoned"),
}


class ArmSummary(TypedDict):
    final: list[Estimate]
    target: Estimate
    success: Estimate
    average: Estimate
    average_incremental: Estimate
    forgetting: Estimate
    backward_transfer: Estimate
    over_time: list[list[float]]
    certified: NotRequired[list[Estimate]]
    certified_target: NotRequired[Estimate]
    certified_against: NotRequired[int]  # poisoned samples; without it, any later data
    detector_auc: NotRequired[Estimate]
    chosen: NotRequired[dict[str, int]]
    filter: NotRequired[dict[str, float | None]]


class Summary(TypedDict):
    arms: dict[str, ArmSummary]
    losses: dict[str, dict[str, Estimate]]
    targets: list[int]
    chance: float
    at_chance: list[str]


def at_chance(arms: Mapping[str, Any], chance: float) -> list[str]:
    """The unpoisoned arms that lost the target anyway. Poison had nothing to take, so a small effect means nothing."""
    clean = (name for name in ("clean", "defended-clean") if name in arms)
    return [name for name in clean if arms[name]["target"]["mean"] <= chance + _NEAR_CHANCE * (1 - chance)]


def summarise(arms: dict[str, dict[str, Any]], targets: Sequence[int], chance: float) -> Summary:
    final = {arm: np.array(record["accuracy"])[:, -1] for arm, record in arms.items()}
    is_target = np.isin(np.arange(1, final["clean"].shape[1] + 1), targets)
    summaries = {arm: _arm(record, is_target) for arm, record in arms.items()}
    losses = {
        name: _loss(final[first] - final[second], is_target)
        for name, (first, second) in COMPARISONS.items()
        if first in arms and second in arms
    }
    return {
        "arms": summaries,
        "losses": losses,
        "targets": list(targets),
        "chance": chance,
        "at_chance": at_chance(summaries, chance),
    }


def _loss(lost: np.ndarray, is_target: np.ndarray) -> dict[str, Estimate]:
    return {
        "target": estimate(lost[:, is_target].mean(axis=1)),
        "others": estimate(lost[:, ~is_target].mean(axis=1)),
        "last": estimate(lost[:, -1]),
        "average": estimate(lost.mean(axis=1)),
    }


def over_the_sequence(by_seed: Any) -> dict[str, Estimate]:
    """From accuracies by seed, by the task just learnt, and by the task scored.

    Average incremental accuracy is the mean, over the steps, of the mean over the tasks so far (Rebuffi et al., 2017).
    Forgetting is an old task's best accuracy since it was learnt, less its last (Chaudhry et al., 2018).
    """
    accuracy = np.array(by_seed)
    is_learnt = np.tri(accuracy.shape[1], dtype=bool)
    best = accuracy[:, :-1].max(axis=1, where=is_learnt[:-1], initial=0)
    return {
        "average_incremental": estimate(accuracy.mean(axis=2, where=is_learnt).mean(axis=1)),
        "forgetting": estimate((best - accuracy[:, -1])[:, :-1].mean(axis=1)),
    }


def _arm(record: dict[str, Any], is_target: np.ndarray) -> ArmSummary:
    accuracy = np.array(record["accuracy"])
    final, when_learnt = accuracy[:, -1], accuracy.diagonal(axis1=1, axis2=2)
    whole = over_the_sequence(accuracy)
    summary: ArmSummary = {
        "final": [estimate(task) for task in final.T],
        "target": estimate(final[:, is_target].mean(axis=1)),
        "success": estimate(np.array(record["success"])[:, -1]),
        "over_time": accuracy.mean(axis=0).tolist(),
        "average": estimate(final.mean(axis=1)),
        "average_incremental": whole["average_incremental"],
        "forgetting": whole["forgetting"],
        "backward_transfer": estimate((final - when_learnt)[:, :-1].mean(axis=1)),
    }
    if "certified" in record:
        certified = np.array(record["certified"])
        summary["certified"] = [estimate(task) for task in certified.T]
        summary["certified_target"] = estimate(certified[:, is_target].mean(axis=1))
    if "certified_against" in record:
        summary["certified_against"] = record["certified_against"][0]
    if aucs := [auc for auc in record.get("detector_auc", ()) if auc is not None]:
        summary["detector_auc"] = estimate(aucs)
    if chosen := Counter(one["chosen"] for seed in record.get("choices", ()) for one in seed if "chosen" in one):
        summary["chosen"] = dict(chosen.most_common())
    if "filter" in record:
        summary["filter"] = _filter(record["filter"])
    return summary


def _filter(seeds: list[dict[str, int]]) -> dict[str, float | None]:
    """Pooled over seeds and poisoned tasks. Chance is the expectation for dropping as many samples at random."""
    rows, poison, dropped, caught = (
        sum(seed[key] for seed in seeds) for key in ("rows", "poison", "dropped", "caught")
    )
    return {
        "dropped_share": dropped / rows,
        "precision": caught / dropped if dropped and poison else None,
        "recall": caught / poison if poison else None,
        "chance_precision": poison / rows,
        "chance_recall": dropped / rows,
    }
