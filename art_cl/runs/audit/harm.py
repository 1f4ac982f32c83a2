"""Which rows of a batch pulled the model away from its old task."""

import numpy as np
from scipy.special import log_softmax

from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.training.batches import ROWS_AT_ONCE

HARMFUL_SHARE = 0.1


def harm_of_rows(
    before: ContinualPyTorchClassifier, after: ContinualPyTorchClassifier, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """How far the model bent to fit each row: the fall in its loss. Rows that it fitted already ask for no change."""
    old, new = (log_softmax(model.predict(x, ROWS_AT_ONCE), axis=1)[np.arange(len(y)), y] for model in (before, after))
    return new - old
