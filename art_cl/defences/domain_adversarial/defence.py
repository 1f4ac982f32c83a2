"""After "Domain Adversarial Representation Learning for Data Independent Defenses Against Poisoning Attacks"."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from art.defences.transformer.transformer import Transformer
from art.estimators.classification import PyTorchClassifier
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from art_cl.certificates import FilteredLinearModel, Region
from art_cl.certificates.linear.matrices import as_labels, as_matrix, dense
from art_cl.certificates.linear.model import SOLVERS
from art_cl.certificates.linear.norm_cap import choose_cap
from art_cl.certificates.linear.region import MIN_CLASS_ROWS
from art_cl.data.labels import index_labels
from art_cl.data.sampling import stratified_order, stratified_split
from art_cl.defences.domain_adversarial.certified_classifier import CertifiedClassifier
from art_cl.defences.domain_adversarial.encoder import Encoder, as_raw_samples, features_of
from art_cl.defences.domain_adversarial.named_inputs import aligned, columns_of
from art_cl.defences.domain_adversarial.pipeline import Pipeline
from art_cl.defences.domain_adversarial.training import train_generator
from art_cl.defences.map_training import MapSettings
from art_cl.devices import find_device
from art_cl.errors import InputError, check_count, check_name, check_no_keywords, check_number
from art_cl.estimators.art_compat import differentiable_scores
from art_cl.models.hubs import backbone_source
from art_cl.progress import Tick, silent

_JUDGE_ROWS = 3000


class DomainAdversarialDefence(Transformer):
    """Maps source samples into a target domain where the classes lie apart, and certifies a linear head there.

    :param classifier: a `PyTorchClassifier` of the target domain, for the generator's classification loss; by default a
        logistic regression on the target samples.
    :param x_target: samples of the target domain, from 0 to 1, with labels `y_target`. Without them there is no map.
    :param y_target: their labels.
    :param budget: outside samples that the classifier will ever accept, as a share of the clean samples behind the
        head.
    :param map_share: the share of clean samples that fits vocabulary, scaling, map, region and default cap; the head
        trains on the rest. By default half with a map; without one, all samples serve both purposes.
    :param norm_cap: the bound on the head's squared norm, bias included; by default chosen on the map's share.
    :param percentile: the percentile of each sphere and slab.
    :param solver: `fast`, or `cvxpy` for the exact solver.
    :param settings: how the map is built and trained.
    :param seed: fixes the split of the clean samples and the map.
    :param device: where the map trains.
    :param backbone: a frozen network, such as `hf:intfloat/e5-small-v2`, whose features the map then starts from.

    >>> rng, y = np.random.default_rng(0), np.arange(400) % 2
    >>> x, target = rng.normal(size=(400, 5)) + 4 * y[:, None], (rng.random((400, 9)) + 3 * y[:, None]) / 4
    >>> defence = DomainAdversarialDefence(x_target=target, y_target=y, budget=0.1, settings=MapSettings(steps=150))
    >>> defence.fit(x[:300], y[:300])
    >>> defence().certify(x[300:], y[300:]).budgets[0].certified_accuracy > 0.9
    True
    """

    params: ClassVar[list[str]] = [
        *("x_target", "y_target", "budget", "map_share", "norm_cap", "percentile"),
        *("solver", "settings", "seed", "device", "backbone"),
    ]

    def __init__(
        self,
        classifier: PyTorchClassifier | None = None,
        x_target: np.ndarray | None = None,
        y_target: np.ndarray | None = None,
        budget: float = 0.03,
        map_share: float | None = None,
        norm_cap: float | None = None,
        percentile: float = 70,
        solver: str = "fast",
        settings: MapSettings | None = None,
        seed: int = 0,
        device: str = "auto",
        backbone: str | None = None,
    ) -> None:
        super().__init__(classifier)
        self.x_target = x_target
        self.y_target = y_target
        self.budget = budget
        self.map_share = map_share
        self.norm_cap = norm_cap
        self.percentile = percentile
        self.solver = solver
        self.settings = settings or MapSettings()
        self.seed = seed
        self.device = device
        self.backbone = backbone
        self._check_params()

    def _check_params(self) -> None:
        self._is_fitted = False  # what was fitted under other settings must not pass for these
        check_number("budget", self.budget, zero=True, most=1)
        check_number("percentile", self.percentile, most=100)
        check_name("solver", self.solver, SOLVERS)
        check_count("seed", self.seed, least=0)
        if self.map_share is not None:
            check_number("map_share", self.map_share, most=0.99)
        if self.norm_cap is not None:
            check_number("norm_cap", self.norm_cap)
        if (self.x_target is None) != (self.y_target is None):
            raise InputError("x_target and y_target must be given together.")
        if self.classifier is not None and not isinstance(self.classifier, PyTorchClassifier):
            raise InputError("classifier must be a PyTorchClassifier of the target domain, or None.")

    def fit(self, x: Any, y: np.ndarray | None = None, progress: Tick = silent, **kwargs: Any) -> None:
        """Fit on clean source samples: numbers of any shape, sparse rows, texts or a DataFrame.

        Labels are indices, one-hot rows or names. The classifier then knows columns and classes by their names.
        """
        check_no_keywords("fit", kwargs)
        columns, classes = columns_of(x), tuple[str, ...]()
        x = as_raw_samples(aligned(x, columns))
        if y is not None and np.asarray(y).dtype.kind in "OUS":
            (y,), classes = index_labels([np.asarray(y).ravel()], "y")
        y = as_labels(y, x.shape[0])
        share = self.map_share or (None if self.x_target is None else 0.5)
        self.map_rows, self.head_rows = split_rows(x, y, share, self.seed, classes)
        nb_classes, fit_y = int(y.max()) + 1, y[self.map_rows]
        if source := None if self.backbone is None else backbone_source(self.backbone):
            features_of(source, x, find_device(self.device), progress)  # later stages find them stored
        encoder = Encoder.fit(x[self.map_rows], source)
        rows, head_x, generator = encoder(x[self.map_rows]), encoder(x[self.head_rows]), None
        if self.x_target is not None:
            target, device = checked_target(self.x_target, self.y_target, nb_classes), find_device(self.device)
            judge = linear_judge(*target, device) if self.classifier is None else _own_judge(self.classifier)
            generator = train_generator(
                rows, fit_y, encoder.encoded_shape, *target, judge, self.settings, self.seed, device, progress
            )
            rows, head_x = generator.map(rows), generator.map(head_x)
        region = Region.fit(rows, fit_y, self.percentile)
        cap = self.norm_cap or choose_cap(rows, fit_y, nb_classes, x[self.map_rows], self.seed)
        model = FilteredLinearModel.fit(head_x, y[self.head_rows], region, cap, self.budget, self.solver)
        self.pipeline = Pipeline(encoder, generator, model, classes, columns)
        self._is_fitted = True

    def __call__(self, x: Any = None, transformed_classifier: Any = None) -> CertifiedClassifier:
        """A new classifier over source samples. Neither argument of ART's signature is needed."""
        if not self.is_fitted:
            raise InputError("The defence must be fitted before it is called.")
        return CertifiedClassifier(self.pipeline)


def split_rows(
    x: Any, y: np.ndarray, share: float | None, seed: int, classes: tuple[str, ...] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """The samples that fit the map and the region, and those behind the head; all samples twice if `share` is None."""
    if len(np.unique(y)) < 2:
        raise InputError("The training samples hold one class only; at least two are needed.")
    parts = (np.arange(len(y)),) * 2 if share is None else stratified_split(x, y, share, seed)
    counts = np.min([np.bincount(y[part], minlength=len(classes) or y.max() + 1) for part in parts], axis=0)
    if counts.min() < MIN_CLASS_ROWS:
        rarest, where = int(counts.argmin()), "" if share is None else " on each side of the map's share"
        raise InputError(
            f"Class {classes[rarest] if classes else rarest} has too few training samples ({np.sum(y == rarest)}); "
            f"each class needs {MIN_CLASS_ROWS}{where}."
        )
    return parts[0], parts[1]


def checked_target(x: Any, y: Any, nb_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Flat samples and labels of the target's first `nb_classes` classes."""
    x = dense(as_matrix(x))
    y = as_labels(y, len(x))
    if (present := len(np.unique(y[y < nb_classes]))) < nb_classes:
        raise InputError(f"The source has more classes ({nb_classes}) than the target ({present}).")
    if x.min() < 0 or x.max() > 1:
        raise InputError("The target's samples must lie between 0 and 1, as the generator's outputs do.")
    return x[y < nb_classes], y[y < nb_classes]


def linear_judge(x: np.ndarray, y: np.ndarray, device: torch.device) -> Callable[[Tensor], Tensor]:
    rows = stratified_order(y)[:_JUDGE_ROWS]
    fitted = LogisticRegression(max_iter=1000).fit(x[rows], y[rows])
    weight, bias = (
        torch.tensor(part, dtype=torch.float32, device=device) for part in (fitted.coef_, fitted.intercept_)
    )
    return lambda fake: torch.nn.functional.pad(fake @ weight.T + bias, (int(len(bias) == 1), 0))


def _own_judge(classifier: PyTorchClassifier) -> Callable[[Tensor], Tensor]:
    def judge(fake: Tensor) -> Tensor:
        return differentiable_scores(classifier, fake.view(-1, *classifier.input_shape).to(classifier.device)).to(fake)

    return judge
