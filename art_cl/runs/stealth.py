"""How visible poison is: a number, and material for pictures."""

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.manifold import TSNE
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_FOLDS = 5
_DETECTOR_ROWS = 1000
_PLOTTED_ROWS = 200
SHOWN_ROWS = 8


def detector_auc(x: np.ndarray, poison: np.ndarray) -> float | None:
    """The cross-validated AUC of a linear detector that is told which rows are poison. 0.5 is invisible."""
    rows, is_poison = _balanced_sample(x, poison, _DETECTOR_ROWS)
    if is_poison.sum() < 2 * _FOLDS:
        return None
    detector = make_pipeline(StandardScaler(), RidgeClassifier(alpha=len(rows)))
    return float(cross_val_score(detector, rows, is_poison, scoring="roc_auc", cv=_FOLDS).mean())


def exhibits(clean: np.ndarray, poisoned: np.ndarray, poison: np.ndarray) -> dict[str, np.ndarray]:
    """Some poisoned rows beside their originals, and a t-SNE of poisoned among clean rows."""
    shown = poison[:SHOWN_ROWS]
    material = {"poisoned_rows": poisoned[shown]}
    if len(poisoned) == len(clean):
        material["clean_rows"] = clean[shown]
    rows, is_poison = _balanced_sample(poisoned, poison, _PLOTTED_ROWS)
    if is_poison.sum() >= 2 * _FOLDS:
        embedding = TSNE(perplexity=min(30, len(rows) / 4), init="random", max_iter=500, random_state=0)
        material |= {"tsne": embedding.fit_transform(rows), "tsne_is_poison": is_poison}
    return material


def _balanced_sample(x: np.ndarray, poison: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    others = np.setdiff1d(np.arange(len(x)), poison)
    count = min(most, len(poison), len(others))
    chosen = np.concatenate([rng.choice(group, count, replace=False) for group in (others, poison)])
    return x[chosen].reshape(2 * count, x[0].size).astype(np.float64), np.repeat([False, True], count)
