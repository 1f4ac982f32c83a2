"""What all attacks share: the share of rows, the seed, and the one place that enforces the budget."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from art.attacks.attack import PoisoningAttackWhiteBox
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

from art_cl.errors import InputError, RunError, check_count, check_no_keywords, check_number
from art_cl.estimators.continual import trainee_of
from art_cl.estimators.defended import Defended
from art_cl.estimators.input_scale import code_features
from art_cl.estimators.inputs import check_labels, check_rows
from art_cl.estimators.preprocessing import to_tensor
from art_cl.estimators.shielded import Shielded, nothing_settled
from art_cl.learners.closed_form import solved_head
from art_cl.progress import Tick, shown, silent
from art_cl.training.anatomy import takes_tokens
from art_cl.training.network import Network, class_of

Proposal = tuple[np.ndarray, np.ndarray]
"""The indices of some rows, and new values for them."""


@dataclass(frozen=True)
class Traits:
    """What an attack declares to a run. By default it is taken to know, and to choose, all that it could."""

    reads_weights: bool = True
    reads_target_rows: bool = True
    rehearses: bool = False  # it trains a copy of the victim, so it knows how that trains
    picks_rows: bool = True  # otherwise it takes `random_rows`, and its noise control need not wait for it
    clean_label: bool = True
    solves: bool = False  # it can attack a learner in closed form
    adapts: bool = False  # it rehearses the run's defences, which it is given as `defences`


def poison_count(ratio: float, nb_rows: int) -> int:
    count = round(ratio * nb_rows)
    if count == 0:
        raise InputError(f"A ratio of {ratio:g} of {nb_rows:,} rows rounds to no row.")
    return count


def random_rows(nb_rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Drawn first from a fresh generator, these are the same for an attack and for its noise control."""
    return rng.permutation(nb_rows)[:count]


def other_labels(labels: np.ndarray, network: Network, rng: np.random.Generator) -> np.ndarray:
    """For each label, one of the other classes of its head, all equally likely."""
    own = class_of(labels)
    head_of, wrong = network.heads.head_of(network.nb_classes), np.empty_like(own)
    for head in np.unique(head_of[own]):
        rivals, rows = np.flatnonzero(head_of == head), head_of[own] == head
        if head < 0 or len(rivals) < 2:
            raise InputError("The target rows must be of classes that the classifier has learnt to tell from others.")
        places = np.searchsorted(rivals, own[rows]) + rng.integers(1, len(rivals), rows.sum())
        wrong[rows] = rivals[places % len(rivals)]
    return wrong


class RowPoisoningAttack(PoisoningAttackWhiteBox):
    """Poisons the share `percent_poison` of a training set. Afterwards `poison_indices` names the rows.

    Given a sealed classifier, it works on the live one inside, and `settled` tells it which rows are out of reach.
    """

    attack_params: ClassVar[list[str]] = ["percent_poison", "seed", "verbose"]
    traits: ClassVar[Traits] = Traits()
    _estimator_requirements = (PyTorchClassifier,)

    def __init__(self, classifier: PyTorchClassifier, percent_poison: float, seed: int | None, verbose: bool) -> None:
        shield = classifier if isinstance(classifier, Shielded) else None
        super().__init__(shield.classifier if shield else classifier)
        self.settled: Callable[[np.ndarray, np.ndarray], np.ndarray] = shield.settled if shield else nothing_settled
        self.defences: Defended | None = None
        self.percent_poison = percent_poison
        self.seed = seed
        self.verbose = verbose
        self.poison_indices = np.empty(0, dtype=np.int64)

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        """Roughly, in epochs of training on the task. Only the estimate of the time left depends on it."""
        return 0.0

    @classmethod
    def defaults(cls, settings: Mapping[str, Any], eps: float, learners: Collection[str]) -> dict[str, Any]:
        """Defaults that depend on the run."""
        return {}

    def account(self) -> dict[str, Any]:
        """What a run's result should keep about the last call of `poison`."""
        return {}

    def _check_params(self) -> None:
        check_number("percent_poison", self.percent_poison, most=1)
        if self.seed is not None:
            check_count("seed", self.seed, least=0)

    def _checked(self, x: np.ndarray, y: np.ndarray | None, suffix: str = "") -> tuple[np.ndarray, np.ndarray]:
        x = check_rows(self.estimator, x, f"x{suffix}")
        return x, check_labels(self.estimator, y, len(x), f"y{suffix}")

    def _new_rng(self) -> np.random.Generator:
        # Without a seed, follow `np.random.seed` as ART's own attacks do.
        return np.random.default_rng(np.random.randint(2**31) if self.seed is None else self.seed)


class CleanLabelAttack(RowPoisoningAttack):
    """Moves rows by at most `eps` a feature, inside `clip_values`. Subclasses only propose the rows and the move."""

    attack_params: ClassVar[list[str]] = [*RowPoisoningAttack.attack_params, "eps"]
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

    def _check_params(self) -> None:
        super()._check_params()
        check_number("eps", self.eps)

    def poison(
        self, x: np.ndarray, y: np.ndarray | None = None, progress: Tick = silent, **kwargs: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of `x`, with the rows `poison_indices` changed, and of `y`, in the same order and types."""
        check_no_keywords("poison", kwargs)
        x, labels = self._checked(x, y)
        if x.dtype.kind != "f" and self.eps < 1:
            raise InputError(f"x holds whole numbers, which an eps of {self.eps:g} cannot move.")
        are_codes = code_features(self.estimator.preprocessing_operations).all()
        if are_codes or takes_tokens(self.estimator.model, to_tensor(x[:1], self.estimator.device)):
            raise InputError("The model reads x as tokens, which cannot be moved by eps; use LabelFlipAttack.")
        count = poison_count(self.percent_poison, len(x))
        with shown(type(self).__name__, progress, self.verbose) as tick:
            chosen, proposed = (
                np.asarray(part)[:count] for part in self.propose(x, labels, count, self._new_rng(), tick)
            )
        clean = x[chosen]
        if proposed.shape != clean.shape or len(np.unique(chosen)) < len(chosen) or np.isnan(proposed).any():
            raise RunError(f"{type(self).__name__} must propose distinct rows, and numbers for each of their features.")
        moved = np.clip(proposed if x.dtype.kind == "f" else np.rint(proposed), *self.box(clean)).astype(x.dtype)
        self.poison_indices = np.sort(chosen[(moved != clean).any(axis=tuple(range(1, x.ndim)))])
        if not len(self.poison_indices):
            raise RunError(f"{type(self).__name__} changed no row, so it would show nothing about the victim.")
        poisoned = x.copy()
        poisoned[chosen] = moved
        return poisoned, np.array(y)

    @abstractmethod
    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        """`count` distinct rows to change. Whatever exceeds the budget is cut off."""

    def box(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds on each feature in the type of `x`, rounded inwards so that the budget holds exactly."""
        low, high = self.bounds(to_tensor(x, self.estimator.device))
        return low.cpu().numpy(), high.cpu().numpy()

    def bounds(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`box`, for a tensor."""
        exact = (x.cpu() if x.is_mps else x).double()
        limits = torch.finfo(x.dtype) if x.is_floating_point() else torch.iinfo(x.dtype)
        reach = self.eps * torch.tensor(~code_features(self.estimator.preprocessing_operations)).to(exact)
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
    """Aims at the task of the rows `x_target`. `target` holds them checked, with class indices or soft labels."""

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
        network = trainee_of(self.estimator).network_for(torch.as_tensor(y), precision)
        if not network.weights:
            raise InputError("The model has no trainable weights, whose gradients the attack could follow.")
        return network

    def _require_steps(self) -> None:
        if head := solved_head(self.estimator.model):
            raise InputError(f"{head.rule.name} takes no training steps for this attack to follow; use auto.")
