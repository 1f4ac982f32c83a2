"""How visible poison is: a number, and material for pictures. Samples are compared with themselves, unchanged."""

from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.manifold import TSNE
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer

from art_cl.data.split import Split
from art_cl.data.tasks import Dataset
from art_cl.evaluation.goals import Backdoor, Goal

_FOLDS = 5
_DETECTOR_ROWS = 1000
_PLOTTED_ROWS = 400
_SHOWN_ROWS = 8
_LEAST_SPREAD = 0.01  # or a feature that is always 0 would betray a move of any size


def detector_auc(originals: np.ndarray | None, poisoned: np.ndarray) -> float | None:
    """The cross-validated AUC of a linear detector that is told which samples are poison. 0.5 is invisible.

    An attack may choose unusual samples, so other samples would differ from them even if nothing had moved.
    """
    if originals is None or len(poisoned) < 2 * _FOLDS:
        return None
    pairs = _drawn(len(poisoned), _DETECTOR_ROWS)
    rows = _flat(np.concatenate([originals[pairs], poisoned[pairs]]))
    rows /= np.maximum(rows.std(axis=0), _LEAST_SPREAD)
    is_poison, detector = np.repeat([-1, 1], len(pairs)), RidgeClassifier(alpha=len(rows))
    folds = GroupKFold(_FOLDS).split(rows, groups=np.tile(pairs, 2))
    scoring: Any = "roc_auc"
    if rows.shape[1] > len(rows):  # the same detector, with the samples' products worked out once for all folds
        detector = make_pipeline(KernelCenterer(), KernelRidge(len(rows), kernel="precomputed"))
        rows, scoring = rows @ rows.T, make_scorer(roc_auc_score)
    return float(cross_val_score(detector, rows, is_poison, scoring=scoring, cv=folds).mean())


def exhibits(originals: np.ndarray | None, poisoned: np.ndarray) -> dict[str, np.ndarray]:
    """Some poisoned samples beside their originals, and a t-SNE of half of them among the other half, unchanged."""
    material = {"poisoned_rows": poisoned[:_SHOWN_ROWS]}
    if originals is None:
        return material
    material["clean_rows"] = originals[:_SHOWN_ROWS]
    if len(poisoned) >= 2 * _FOLDS:
        unchanged, changed = np.array_split(_drawn(len(poisoned), _PLOTTED_ROWS), 2)
        rows = _flat(np.concatenate([originals[unchanged], poisoned[changed]]))
        embedding = TSNE(perplexity=min(30, len(rows) / 4), init="random", max_iter=500, random_state=0)
        material["tsne"] = embedding.fit_transform(rows)
        material["tsne_is_poison"] = np.arange(len(rows)) >= len(unchanged)
    return material


def task_samples(data: Dataset) -> dict[str, np.ndarray]:
    """A few samples of each task, spread over the classes."""
    samples = {}
    for number, task in enumerate(data.tasks, 1):
        by_class = np.argsort(task.train.y, kind="stable")
        places = np.linspace(0, len(by_class) - 1, _SHOWN_ROWS).astype(int)
        samples[f"task{number}"] = task.train.x[by_class[places]]
    return samples


def triggered_samples(goal: Goal, test: Split) -> dict[str, np.ndarray]:
    """A few test samples without a backdoor's trigger and with it."""
    if not isinstance(goal, Backdoor) or test.texts is not None:
        return {}
    plain = test.x[test.y != goal.label][:_SHOWN_ROWS]
    return {"untriggered": plain, "triggered": goal.trigger(plain)}


def _drawn(nb_samples: int, most: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(nb_samples)[:most]


def _flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1).astype(np.float64)
