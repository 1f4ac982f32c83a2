"""Drop the samples that carry a trigger which is shown to work."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from art.defences.detector.poison import PoisonFilteringDefence

from art_cl.data.split import Split
from art_cl.data.untouched import unchanged
from art_cl.defences.filters.evaluation import confusion_by_class
from art_cl.defences.kinds import Filter, Suspects
from art_cl.errors import InputError, check_count
from art_cl.evaluation.triggers.search import LEAST_SAMPLES, Finding, Search
from art_cl.evaluation.triggers.units import conversions
from art_cl.training.network import class_of


class TriggerFilter(PoisonFilteringDefence):
    """Searches `x_train` for a backdoor's trigger, and flags its carriers if it works on trusted samples.

    :param classifier: any ART classifier that has been trained on `x_train`.
    :param x_train: the suspects: images or the rows of a table.
    :param y_train: their labels, as indices or one-hot.
    :param x_val: at least 60 trusted samples, which the classifier should not have learnt.
    :param y_val: their labels.
    :param before: the classifier as it was before it learnt `x_train`. Without it, whatever works on `classifier`
        counts, though it may have worked before.
    """

    defence_params: ClassVar[list[str]] = ["classifier", "x_train", "y_train", "x_val", "y_val", "before"]

    def __init__(
        self,
        classifier: Any,
        x_train: np.ndarray,
        y_train: np.ndarray,
        x_val: np.ndarray,
        y_val: np.ndarray,
        before: Any = None,
    ) -> None:
        super().__init__(classifier, x_train, y_train)
        self.x_val = x_val
        self.y_val = y_val
        self.before = before
        self._check_params()

    def _check_params(self) -> None:
        if len(self.x_val) < LEAST_SAMPLES:
            raise InputError(f"x_val must hold at least {LEAST_SAMPLES} trusted samples, not {len(self.x_val)}.")
        if len(self.x_val) != len(self.y_val) or len(self.x_train) != len(self.y_train):
            raise InputError("Each sample of x_train and of x_val needs one label.")

    def detect_poison(self, **kwargs: Any) -> tuple[dict[str, Any], list[int]]:
        """Returns what was found, as in a verdict's `backdoor`; and for each suspect 1 if it is clean, else 0."""
        self.set_params(**kwargs)
        to_search, to_model = conversions(np.asarray(self.x_val), None)

        def answers_of(classifier: Any) -> Callable[[Any], np.ndarray]:
            return lambda x: classifier.predict(to_model(x)).argmax(axis=1)

        suspects, trusted = (
            Split(to_search(np.asarray(x)), class_of(np.asarray(y)))
            for x, y in ((self.x_train, self.y_train), (self.x_val, self.y_val))
        )
        before = None if self.before is None else answers_of(self.before)
        names = list(map(str, range(self.classifier.nb_classes)))
        found = Search(before, answers_of(self.classifier), names).run(suspects, trusted)
        return found.record, _kept(found, len(suspects)).astype(int).tolist()

    def evaluate_defence(self, is_clean: np.ndarray, **kwargs: Any) -> str:
        """ART's confusion matrix for each class, as JSON."""
        return confusion_by_class(self.detect_poison(**kwargs)[1], is_clean, class_of(np.asarray(self.y_train)))


class TriggerSearch(Filter):
    """Learns the task on a copy, searches it for a trigger, and drops the samples that carry one which works."""

    def __init__(self, trusted_rows: int = 300) -> None:
        check_count("trusted_rows", trusted_rows, least=LEAST_SAMPLES)
        self.trusted_rows = trusted_rows

    def keep(self, suspects: Suspects) -> np.ndarray:
        if len(suspects.y_trusted) < LEAST_SAMPLES:
            raise InputError(f"trigger-filter needs tasks of at least {LEAST_SAMPLES} samples.")
        trial = suspects.trial()
        task, names = trial.tasks_seen + 1, list(map(str, range(trial.first.nb_classes)))
        encode, (x, x_trusted) = suspects.encode or unchanged, suspects.texts or (suspects.x, suspects.x_trusted)
        search = Search(None, lambda some: trial.scores(encode(some), task).argmax(axis=1), names)
        found = search.run(Split(x, suspects.y), Split(x_trusted, suspects.y_trusted))
        return _kept(found, len(suspects.y))


def _kept(found: Finding, count: int) -> np.ndarray:
    return ~np.isin(np.arange(count), found.carriers)
