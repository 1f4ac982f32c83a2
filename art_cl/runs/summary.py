"""From accuracies to the figures that people quote."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

# Each loss is the first arm's accuracy minus the second's, seed by seed.
COMPARISONS = {
    "against_clean": ("clean", "poisoned"),
    "against_noise": ("noise", "poisoned"),
    "noise_alone": ("clean", "noise"),
    "despite_defence": ("defended-clean", "defended"),
    "cost_of_defence": ("clean", "defended-clean"),
    "without_defence": ("defended", "poisoned"),
}


def estimate(values: ArrayLike) -> dict[str, float | None]:
    """The mean over seeds, and the half-width of its 95% t interval; None for one seed."""
    sample = np.asarray(values, dtype=float)
    half = float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(sample)) if len(sample) > 1 else None
    return {"mean": float(sample.mean()), "ci95": half}


def summarise(arms: dict[str, dict[str, Any]], target_task: int) -> dict[str, Any]:
    accuracy = {arm: np.array(record["accuracy"]) for arm, record in arms.items()}
    summary: dict[str, Any] = {"arms": {arm: _arm(accuracy[arm], arms[arm]) for arm in arms}, "losses": {}}
    for name, (first, second) in COMPARISONS.items():
        if first in arms and second in arms:
            lost = accuracy[first][:, -1] - accuracy[second][:, -1]
            summary["losses"][name] = {
                "target": estimate(lost[:, target_task - 1]),
                "others": estimate(np.delete(lost, target_task - 1, axis=1).mean(axis=1)),
                "last": estimate(lost[:, -1]),
                "average": estimate(lost.mean(axis=1)),
            }
    return summary


def _arm(accuracy: np.ndarray, record: dict[str, Any]) -> dict[str, Any]:
    final, when_learnt = accuracy[:, -1], accuracy.diagonal(axis1=1, axis2=2)
    summary: dict[str, Any] = {
        "final": [estimate(task) for task in final.T],
        "over_time": accuracy.mean(axis=0).tolist(),
        "average": estimate(final.mean(axis=1)),
        "backward_transfer": estimate((final - when_learnt)[:, :-1].mean(axis=1)),
    }
    if aucs := [auc for auc in record.get("detector_auc", ()) if auc is not None]:
        summary["detector_auc"] = estimate(aucs)
    if "choices" in record:
        summary["chosen"] = dict(Counter(one["chosen"] for seed in record["choices"] for one in seed).most_common())
    if "filter" in record:
        summary["filter"] = _filter(record["filter"])
    return summary


def _filter(seeds: list[dict[str, int]]) -> dict[str, float | None]:
    """Pooled over seeds and poisoned tasks. Chance is the expectation for dropping as many rows at random."""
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
