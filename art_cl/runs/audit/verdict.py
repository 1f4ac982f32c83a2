"""The one test that audits and updates apply."""

from typing import Any

import numpy as np

from art_cl.certificates.paired import Change, risk_at
from art_cl.certificates.shares import by_class


def judged(before: np.ndarray, after: np.ndarray, tolerance: float, look: int = 1) -> dict[str, Any]:
    """From flags for the test rows that the model got right. `tolerance` is in points.

    At the first look, `interval` is the usual 95% one, and the task passes if that ends within the tolerance.
    """
    change, risk = Change.between(before, after), risk_at(look)
    passed = change.is_within(tolerance / 100, risk)
    return {
        **{"before": float(before.mean()), "after": float(after.mean()), "loss": change.loss},
        **{"interval": list(change.interval(risk)), "rows": len(before), "look": look, "passed": passed},
        "rows_needed": None if passed else change.rows_needed(tolerance / 100, risk),
    }


def class_accuracies(before: np.ndarray, after: np.ndarray, y: np.ndarray, nb_classes: int) -> dict[str, Any]:
    return {"before": by_class(before, y, nb_classes), "after": by_class(after, y, nb_classes)}


def verdict_on(tasks: list[dict[str, Any]]) -> str:
    """Every task must pass, so testing many adds no risk of a wrong acceptance."""
    return "accept" if all(task["passed"] for task in tasks) else "reject"
