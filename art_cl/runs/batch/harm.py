"""Which samples of a batch pulled the model away from its old task."""

import numpy as np
from scipy.special import log_softmax

from art_cl.data.split import Split
from art_cl.estimators.model import ContinualModel

HARMFUL_SHARE = 0.1


def harm_of_samples(before: ContinualModel, after: ContinualModel, samples: Split) -> np.ndarray:
    """How far the model bent to fit each sample: the fall in its loss.

    Samples that it fitted already ask for no change.
    """
    own = np.arange(len(samples)), samples.y
    old, new = (log_softmax(model.unsealed.scores(samples.x), axis=1)[own] for model in (before, after))
    return new - old
