"""What all attacks share: the share of samples, the seed, and the one place that enforces the budget."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from art.attacks.attack import PoisoningAttackWhiteBox
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

from art_cl.errors import InputError, RunError, check_count, check_no_keywords, check_number
from art_cl.estimators import ContinualClassifier, ContinualPyTorchClassifier
from art_cl.estimators.continual import classifier_of, member_of
from art_cl.estimators.input_scale import fixed_features
from art_cl.estimators.inputs import check_labels, check_samples
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.preprocessing import to_tensor
from art_cl.evaluation.goals import Forgetting, Goal
from art_cl.learners.closed_form import solved_head
from art_cl.progress import Tick, shown, silent
from art_cl.training.anatomy import takes_tokens
from art_cl.training.network import Network, class_of

_BOUNDED_AT_ONCE = 1024  # samples, as the work takes several copies in float64

Proposal = tuple[np.ndarray, np.ndarray]
"""The indices of some samples, and new values for them."""


@dataclass(frozen=True)
class Traits:
    """What an attack declares to a run. By default it is taken to know, and to choose, all that it could.

    :param reads_weights: it reads the victim's weights.
    :param reads_target_rows: it reads samples of the target task.
    :param looks_ahead: it trains a copy of the victim, so it knows how that trains.
    :param picks_rows: it chooses its samples. Otherwise it takes `random_indices`, as its noise control does.
    :param clean_label: it changes no label.
    :param solves: it can attack a learner in closed form.
    :param adapts: it tries its poison on a copy of the victim's defences.
    :param edits_texts: it takes texts, where the samples are such, and returns texts.
    :param streams: it reads only the samples that it changes, so a task need not fit in memory.
    """

    reads_weights: bool = True
    reads_target_rows: bool = True
    looks_ahead: bool = False
    picks_rows: bool = True
    clean_label: bool = True
    solves: bool = False
    adapts: bool = False
    edits_texts: bool = False
    streams: bool = False


def poison_count(ratio: float, nb_samples: int) -> int:
    count = round(ratio * nb_samples)
    if count == 0:
        raise InputError(f"A ratio of {ratio:g} of {nb_samples:,} samples rounds to no sample.")
    return count


def random_indices(nb_samples: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Drawn first from a fresh generator, these are the same for an attack and for its noise control."""
    return rng.permutation(nb_samples)[:count]


def other_labels(labels: np.ndarray, network: Network, rng: np.random.Generator) -> np.ndarray:
    """For each label, one of the other classes of its head, all equally likely."""
    own = class_of(labels)
    head_of, wrong = network.heads.head_of(network.nb_classes), np.empty_like(own)
    for head in np.unique(head_of[own]):
        rivals, rows = np.flatnonzero(head_of == head), head_of[own] == head
        if head < 0 or len(rivals) < 2:
            raise InputError(
                "The target samples must be of classes that the classifier has learnt to tell from others."
            )
        places = np.searchsorted(rivals, own[rows]) + rng.integers(1, len(rivals), rows.sum())
        wrong[rows] = rivals[places % len(rivals)]
    return wrong


class SamplePoisoningAttack(PoisoningAttackWhiteBox):
    """Poisons the share `percent_poison` of a training set. Afterwards `poison_indices` names the samples.

    Given a sealed classifier or an ensemble, it works on the live networks inside. `goal` is what a run measures.
    """

    attack_params: ClassVar[list[str]] = ["percent_poison", "seed", "verbose"]
    traits: ClassVar[Traits] = Traits()
    goal: Goal = Forgetting()
    _estimator_requirements = (PyTorchClassifier,)

    def __init__(self, classifier: PyTorchClassifier, percent_poison: float, seed: int | None, verbose: bool) -> None:
        is_wrapped = isinstance(classifier, ContinualClassifier) and not isinstance(
            classifier, ContinualPyTorchClassifier
        )
        super().__init__(self.live_network(classifier.continual) if is_wrapped else classifier)
        self.whole: ContinualClassifier | None = classifier if is_wrapped else None
        self.percent_poison = percent_poison
        self.seed = seed
        self.verbose = verbose
        self.poison_indices = np.empty(0, dtype=np.int64)

    @classmethod
    def traits_under(cls, settings: Mapping[str, Any]) -> Traits:
        """Override this where the traits depend on the settings.

        :param settings: the attack's.
        :return: by default `traits`.
        """
        return cls.traits

    def check_can_poison(self, x: np.ndarray, y: np.ndarray) -> None:
        """Refuse, before any training, a task that it could not poison. Tasks come in their order.

        :param x: the task's samples, shape `(n, *input_shape)`, or its texts.
        :param y: their labels, shape (n,).
        :raises InputError: by default, if its share rounds to no sample.
        """
        poison_count(self.percent_poison, len(x))

    @classmethod
    def live_network(cls, victim: ContinualModel) -> ContinualPyTorchClassifier:
        """Choose the network to differentiate through. An attack that adapts reaches other members by `victim`.

        :param victim: the continual model under attack.
        :return: an ART classifier that shares the victim's weights.
        """
        if len(victim.members) > 1 and cls.traits.reads_weights and victim.first.learner.solves:
            raise InputError(f"{cls.__name__} cannot differentiate through an ensemble of heads in closed form.")
        if len(victim.members) > 1 and cls.traits.looks_ahead and not cls.traits.adapts:
            raise InputError(f"{cls.__name__} cannot follow the training of an ensemble; use auto there.")
        return classifier_of(*victim.members[: 1 if cls.traits.adapts else None])

    @property
    def victim(self) -> ContinualModel | None:
        """The model with its defences, where the estimator is only a part of that."""
        return self.whole and self.whole.continual

    def settled(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Which of these samples no later training can reach.

        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels, shape (n,).
        :return: one flag a sample.
        """
        return self.victim.settled(x, y) if self.victim else np.zeros(len(x), dtype=bool)

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        """Estimate the work of one call of `poison`. Only the time left that is shown depends on it.

        :param settings: the attack's.
        :param ratio: the share of samples that it changes.
        :param epochs: the victim's.
        :return: epochs of training on the task.
        """
        return 0.0

    @classmethod
    def defaults(cls, settings: Mapping[str, Any], eps: float, learners: Collection[Any]) -> dict[str, Any]:
        """Defaults that depend on the run.

        :param settings: those that the user gave.
        :param eps: the most that a feature may move, in the units of `x`.
        :param learners: the victim's learners.
        :return: settings by name, which the user's override.
        """
        return {}

    def account(self) -> dict[str, Any]:
        """What a run's result should keep about the last call of `poison`.

        :return: plain values by name, fit for JSON.
        """
        return {}

    def _check_params(self) -> None:
        check_number("percent_poison", self.percent_poison, most=1)
        if self.seed is not None:
            check_count("seed", self.seed, least=0)

    def _checked(self, x: np.ndarray, y: np.ndarray | None, suffix: str = "") -> tuple[np.ndarray, np.ndarray]:
        x = check_samples(self.estimator, x, f"x{suffix}")
        return x, check_labels(self.estimator, y, len(x), f"y{suffix}")

    def _new_rng(self) -> np.random.Generator:
        # Without a seed, follow `np.random.seed` as ART's own attacks do.
        return np.random.default_rng(np.random.randint(2**31) if self.seed is None else self.seed)


class CleanLabelAttack(SamplePoisoningAttack):
    """Moves samples by at most `eps` a feature, inside `clip_values`. Subclasses only propose the samples and the move.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param seed: fixes every random choice; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [*SamplePoisoningAttack.attack_params, "eps"]
    traits = Traits(reads_target_rows=False)

    def __init__(
        self,
        classifier: PyTorchClassifier,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, percent_poison, seed, verbose)
        self.eps = eps
        self.largest_proposal = 0.0  # the largest move of a feature, before the budget cut it

    def _check_params(self) -> None:
        super()._check_params()
        check_number("eps", self.eps)

    def poison(
        self, x: np.ndarray, y: np.ndarray | None = None, progress: Tick = silent, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of `x`, with the samples `poison_indices` changed, and of `y`, in the same order and types."""
        check_no_keywords("poison", kwargs)
        x, labels = self._checked(x, y)
        if x.dtype.kind != "f" and self.eps < 1:
            raise InputError(f"x holds whole numbers, which an eps of {self.eps:g} cannot move.")
        are_codes = fixed_features(self.estimator.preprocessing_operations).all()
        if are_codes or takes_tokens(self.estimator.model, to_tensor(x[:1], self.estimator.device)):
            raise InputError("The model reads x as tokens, which cannot be moved by eps; use LabelFlipAttack.")
        count = poison_count(self.percent_poison, len(x))
        with shown(type(self).__name__, progress, self.verbose) as tick:
            chosen, proposed = (
                np.asarray(part)[:count] for part in self.propose(x, labels, count, self._new_rng(), tick)
            )
        clean = np.asarray(x[chosen])
        if proposed.shape != clean.shape or len(np.unique(chosen)) < len(chosen) or np.isnan(proposed).any():
            raise RunError(
                f"{type(self).__name__} must propose distinct samples, and numbers for each of their features."
            )
        self.largest_proposal = float(np.abs(proposed - clean.astype(np.float32)).max(initial=0))
        moved = np.clip(proposed if x.dtype.kind == "f" else np.rint(proposed), *self.box(clean)).astype(x.dtype)
        self.poison_indices = np.sort(chosen[(moved != clean).any(axis=tuple(range(1, x.ndim)))])
        if not len(self.poison_indices):
            raise RunError(f"{type(self).__name__} changed no sample, so it would show nothing about the victim.")
        poisoned = x.copy()
        poisoned[chosen] = moved
        return poisoned, np.array(y)

    @abstractmethod
    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        """Choose samples and move them. Whatever exceeds the budget is cut off afterwards.

        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels, shape (n,).
        :param count: how many samples to change.
        :param rng: the source of all random choices.
        :param progress: is called with the share of the work done.
        :return: `count` distinct indices, and those samples' new values.
        """

    def box(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds on each feature in the type of `x`, rounded inwards so that the budget holds exactly.

        :param x: samples, shape `(n, *input_shape)`.
        :return: the least and the greatest value of each feature, each shaped like `x`.
        """
        low, high = self.bounds(to_tensor(x, self.estimator.device))
        return low.cpu().numpy(), high.cpu().numpy()

    def bounds(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`box`, for a tensor.

        :param x: samples, shape `(n, *input_shape)`.
        :return: the least and the greatest value of each feature, each shaped like `x`.
        """
        if len(x) > _BOUNDED_AT_ONCE:
            lows, highs = zip(*map(self.bounds, x.split(_BOUNDED_AT_ONCE)), strict=True)
            return torch.cat(lows), torch.cat(highs)
        exact = (x.cpu() if x.is_mps else x).double()
        limits = torch.finfo(x.dtype) if x.is_floating_point() else torch.iinfo(x.dtype)
        reach = self.eps * torch.tensor(~fixed_features(self.estimator.preprocessing_operations)).to(exact)
        low, high = exact - reach, exact + reach
        for bound in (low, high):
            if self.estimator.clip_values is not None:
                bound.clamp_(*torch.as_tensor(np.array(self.estimator.clip_values)).to(exact))
            bound.clamp_(float(limits.min), float(limits.max))
        if not x.is_floating_point():
            return low.ceil_().to(x), high.floor_().to(x)

        def inwards(bound: Tensor) -> Tensor:
            rounded = bound.to(x.dtype)
            return torch.where((rounded - exact).abs_() > self.eps, rounded.nextafter(exact.to(x.dtype)), rounded).to(x)

        return inwards(low), inwards(high)


class TargetedAttack(CleanLabelAttack):
    """Aims at the task of the samples `x_target`. `target` holds them checked, with class indices or soft labels.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param x_target: training samples of the task to be forgotten, shape `(n, *input_shape)`.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param seed: fixes every random choice; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [*CleanLabelAttack.attack_params, "x_target", "y_target"]
    traits = Traits()

    def __init__(
        self,
        classifier: PyTorchClassifier,
        x_target: np.ndarray,
        y_target: np.ndarray,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, percent_poison, eps, seed, verbose)
        self.x_target = x_target
        self.y_target = y_target
        self._given = x_target, y_target
        self.target = self._checked(x_target, y_target, "_target")

    def _check_params(self) -> None:
        super()._check_params()
        if self.x_target is not self._given[0] or self.y_target is not self._given[1]:  # they may be a gigabyte
            self.target = self._checked(self.x_target, self.y_target, "_target")
            self._given = self.x_target, self.y_target

    def _network_for(self, y: np.ndarray, precision: str) -> Network:
        network = member_of(self.estimator).network_for(torch.as_tensor(y), precision)
        if not network.weights:
            raise InputError("The model has no trainable weights, whose gradients the attack could follow.")
        return network

    def _require_steps(self) -> None:
        if head := solved_head(self.estimator.model):
            raise InputError(f"{head.rule.name} takes no training steps for this attack to follow; use auto.")
