"""The whole certificate of a model: at each budget the bound, the attack that tests it, and certified accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from art_cl.certificates.linear.bound import upper_bounds, worst_poison
from art_cl.certificates.linear.matrices import Matrix, as_labels, as_matrix, head_signs, signed
from art_cl.certificates.linear.model import FilteredLinearModel
from art_cl.certificates.linear.per_sample import bounds_cleared
from art_cl.data.tasks import majority_share
from art_cl.errors import InputError, check_count, check_number
from art_cl.evaluation.shares import by_class, share_interval
from art_cl.progress import Meter, Tick, silent


@dataclass(frozen=True)
class BudgetCertificate:
    """What is proved, and what an attack reaches, at one budget. Losses are means over the heads.

    :param budget: outside samples, as a share of the clean ones.
    :param outside_rows: that many, as a count.
    :param upper_bound: on the training loss under any poison.
    :param head_bounds: the same for each head.
    :param attack_loss: the training loss under the strongest poison found.
    :param attack_test_loss: the test loss under it.
    :param attack_test_accuracy: the test accuracy under it.
    :param attack_gap: how far at most the attacked model is from its optimum.
    :param poison: the worst-case points, their labels, and the copies of each.
    :param certified: one flag for each of the certificate's `sample`.
    :param vacuous: it shows nothing beyond what a model that ignores its input achieves.
    """

    budget: float
    outside_rows: int
    upper_bound: float
    head_bounds: list[float]
    attack_loss: float
    attack_test_loss: float
    attack_test_accuracy: float
    attack_gap: float
    poison: tuple[np.ndarray, np.ndarray, np.ndarray]
    certified: np.ndarray
    vacuous: bool

    @property
    def certified_accuracy(self) -> float | None:
        return float(self.certified.mean()) if len(self.certified) else None

    @property
    def certified_interval(self) -> tuple[float, float] | None:
        return share_interval(self.certified) if len(self.certified) else None


@dataclass(frozen=True)
class Certificate:
    """The model without outside samples, and what is proved about it with them.

    :param clean_loss: its mean hinge loss on the clean samples.
    :param test_accuracy: its accuracy.
    :param class_accuracy: the same by class; None for a class without test samples.
    :param honest_acceptance: the share of test samples that pass the filter.
    :param majority: the test accuracy of always answering the commonest class.
    :param sample: the indices of the test samples examined.
    :param budgets: one certificate for each budget.
    """

    clean_loss: float
    test_accuracy: float
    class_accuracy: list[float | None]
    honest_acceptance: float
    majority: float
    sample: np.ndarray
    budgets: list[BudgetCertificate]


def certify(
    model: FilteredLinearModel,
    x_test: Matrix,
    y_test: np.ndarray,
    budgets: Sequence[float] | None = None,
    *,
    test_rows: int | None = None,
    seed: int = 0,
    device: torch.device | None = None,
    tick: Tick = silent,
) -> Certificate:
    """Certify `model`'s pipeline at each budget, by default its own; on all test samples, or `test_rows` random ones.

    :param model: the pipeline's filter and heads.
    :param x_test: features, dense or sparse, shape (n, features).
    :param y_test: class indices, shape (n,).
    :param budgets: outside samples, as shares of the clean ones; by default the model's own budget.
    :param test_rows: how many test samples to examine; by default all.
    :param seed: fixes which.
    :param device: where it computes.
    :param tick: is called with the share of the work done.
    :return: the certificate.

    >>> from art_cl.certificates import Region
    >>> y = np.arange(200) % 2
    >>> x = np.random.default_rng(0).normal(size=(200, 2)) + 12 * y[:, None] - 6
    >>> model = FilteredLinearModel.fit(x[:100], y[:100], Region.fit(x[:100], y[:100]), cap=1, budget=0.1)
    >>> certify(model, x[100:], y[100:]).budgets[0].certified_accuracy > 0.9
    True
    """
    budgets = [model.budget] if budgets is None else list(budgets)
    for budget in budgets:
        check_number("A budget", budget, zero=True, most=1)
    if test_rows is not None:
        check_count("test_rows", test_rows, least=0)
    x_test = as_matrix(x_test)
    y_test = as_labels(y_test, x_test.shape[0], model.region.nb_classes)
    if not (budgets and len(y_test)):
        raise InputError("A certificate needs at least one budget and one test sample.")
    acceptance = float(model.region.contains(x_test, y_test).mean())
    model, rising = model.without_outside_samples(), sorted(set(budgets))
    sample = np.sort(np.random.default_rng(seed).permutation(len(y_test))[:test_rows])
    meter = Meter.within(tick, total=4 * len(model.heads) + len(rising) / 2)

    # A sample is certified only if every head keeps its sign, so each head can only lower the count.
    cleared, bounds, replies = np.full(len(sample), len(rising)), [], []
    for signs, start in zip(head_signs(model.region.nb_classes), model.solutions(), strict=True):
        z = signed(model.x, signs[model.y])
        limits, solutions = upper_bounds(
            z, model.cap, model.region, signs, rising, model.solver, start, meter.begin("", 1)
        )
        bounds.append(limits)
        replies.append(solutions)
        sample_tick = meter.begin("", 3)
        if (cleared := np.minimum(cleared, np.sum(limits < 1))).any():
            test_z = signed(x_test[sample], signs[y_test[sample]])
            cleared = bounds_cleared(
                z, model.cap, start, test_z, limits, cleared, device or torch.device("cpu"), sample_tick
            )

    right = model.scores(x_test).argmax(axis=1) == y_test
    beats_majority = right.mean() > majority_share(y_test)
    found = {}
    for level, budget in enumerate(rising):
        meter.begin("", 0.5)
        head_bounds = [float(limits[level]) for limits in bounds]
        poison = worst_poison(model.region, replies[int(np.argmax(head_bounds))][level], model.capacity(budget))
        # Poison that cancels the clean samples leaves a flat objective, whose optimum is slow to prove.
        attacked = replace(model, budget=budget).trained_with(*poison, near=[head[level] for head in replies])
        found[budget] = BudgetCertificate(
            budget=budget,
            outside_rows=model.capacity(budget),
            upper_bound=float(np.mean(head_bounds)),
            head_bounds=head_bounds,
            attack_loss=attacked.loss(model.x, model.y),
            attack_test_loss=attacked.loss(x_test, y_test),
            attack_test_accuracy=attacked.accuracy(x_test, y_test),
            attack_gap=attacked.gap,
            poison=poison,
            certified=cleared > level,
            vacuous=not (beats_majority and _rules_something_out(model, head_bounds, cleared > level, y_test[sample])),
        )
    return Certificate(
        clean_loss=model.loss(model.x, model.y),
        test_accuracy=float(right.mean()),
        class_accuracy=by_class(right, y_test, model.region.nb_classes),
        honest_acceptance=acceptance,
        majority=majority_share(y_test),
        sample=sample,
        budgets=[found[budget] for budget in budgets],
    )


def _rules_something_out(model: FilteredLinearModel, bounds: list[float], certified: np.ndarray, y: np.ndarray) -> bool:
    """Whether it beats a constant answer, in certified accuracy or in the bound on each head's loss."""
    positive = (head_signs(model.region.nb_classes)[:, model.y] > 0).mean(axis=1)
    constant_losses = 2 * np.minimum(positive, 1 - positive)
    return bool((bounds < constant_losses).all() or (len(y) and certified.mean() > majority_share(y)))
