"""The whole certificate of a model: at each budget the bound, the attack that tests it, and certified accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from art_cl.certificates.bound import upper_bounds, worst_poison
from art_cl.certificates.model import FilteredLinearModel
from art_cl.certificates.per_row import bounds_cleared
from art_cl.certificates.rows import Rows, as_labels, as_rows, head_signs, signed
from art_cl.data.tasks import majority_share
from art_cl.errors import InputError, check_count, check_number
from art_cl.evaluation.shares import by_class, share_interval
from art_cl.progress import Meter, Tick, silent


@dataclass(frozen=True)
class BudgetCertificate:
    """Losses are means over the heads. `poison` holds the worst-case points, their labels, and the copies of each."""

    budget: float
    outside_rows: int
    upper_bound: float
    head_bounds: list[float]
    attack_loss: float
    attack_test_loss: float
    attack_test_accuracy: float
    attack_gap: float  # how far at most the attacked model is from its optimum
    poison: tuple[np.ndarray, np.ndarray, np.ndarray]
    certified: np.ndarray  # one flag for each of the certificate's `sample`
    vacuous: bool  # it shows nothing beyond what a model that ignores its input achieves

    @property
    def certified_accuracy(self) -> float | None:
        return float(self.certified.mean()) if len(self.certified) else None

    @property
    def certified_interval(self) -> tuple[float, float] | None:
        return share_interval(self.certified) if len(self.certified) else None


@dataclass(frozen=True)
class Certificate:
    """The first four figures are those of the model without outside rows. `sample` indexes the rows certified.

    `majority` is the test accuracy of always answering the commonest class.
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
    x_test: Rows,
    y_test: np.ndarray,
    budgets: Sequence[float] | None = None,
    *,
    test_rows: int | None = None,
    seed: int = 0,
    device: torch.device | None = None,
    tick: Tick = silent,
) -> Certificate:
    """Certify `model`'s pipeline at each budget, by default its own; on all test rows, or `test_rows` random ones.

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
    x_test = as_rows(x_test)
    y_test = as_labels(y_test, x_test.shape[0], model.region.nb_classes)
    if not (budgets and len(y_test)):
        raise InputError("A certificate needs at least one budget and one test row.")
    acceptance = float(model.region.contains(x_test, y_test).mean())
    model, rising = model.without_outside_rows(), sorted(set(budgets))
    sample = np.sort(np.random.default_rng(seed).permutation(len(y_test))[:test_rows])
    meter = Meter.within(tick, total=4 * len(model.heads) + len(rising) / 2)

    # A row is certified only if every head keeps its sign, so each head can only lower the count.
    cleared, bounds, replies = np.full(len(sample), len(rising)), [], []
    for signs, start in zip(head_signs(model.region.nb_classes), model.solutions(), strict=True):
        z = signed(model.x, signs[model.y])
        limits, solutions = upper_bounds(
            z, model.cap, model.region, signs, rising, model.solver, start, meter.begin("", 1)
        )
        bounds.append(limits)
        replies.append(solutions)
        row_tick = meter.begin("", 3)
        if (cleared := np.minimum(cleared, np.sum(limits < 1))).any():
            test_z = signed(x_test[sample], signs[y_test[sample]])
            cleared = bounds_cleared(
                z, model.cap, start, test_z, limits, cleared, device or torch.device("cpu"), row_tick
            )

    right = model.scores(x_test).argmax(axis=1) == y_test
    beats_majority = right.mean() > majority_share(y_test)
    found = {}
    for level, budget in enumerate(rising):
        meter.begin("", 0.5)
        head_bounds = [float(limits[level]) for limits in bounds]
        poison = worst_poison(model.region, replies[int(np.argmax(head_bounds))][level], model.capacity(budget))
        # Poison that cancels the clean rows leaves a flat objective, whose optimum is slow to prove.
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
    """Whether it certifies more rows than a constant answer gets right, or bounds each head below a constant's loss."""
    positive = (head_signs(model.region.nb_classes)[:, model.y] > 0).mean(axis=1)
    constant_losses = 2 * np.minimum(positive, 1 - positive)
    return bool((bounds < constant_losses).all() or (len(y) and certified.mean() > majority_share(y)))
