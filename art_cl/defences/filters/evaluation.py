"""A filter's flags against the truth, in the form that ART's detectors give."""

from collections.abc import Sequence

import numpy as np
from art.defences.detector.poison import GroundTruthEvaluator

from art_cl.errors import InputError


def confusion_by_class(accepted: Sequence[int], is_clean: np.ndarray, y: np.ndarray) -> str:
    if np.shape(is_clean) != np.shape(accepted):
        raise InputError(f"is_clean must hold one flag for each of the {len(accepted)} samples.")
    by_class = [[np.asarray(flags)[y == label] for label in range(y.max() + 1)] for flags in (accepted, is_clean)]
    return GroundTruthEvaluator().analyze_correctness(*by_class)[1]
