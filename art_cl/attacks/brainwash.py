"""BrainWash (Abbasi et al., 2024), from its description."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from art_cl.attacks.alignment import pulled_back, twice_differentiable
from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import Proposal, TargetedAttack, Traits, random_indices
from art_cl.attacks.simulation import new_seed
from art_cl.errors import check_count, check_name, check_number
from art_cl.estimators.preprocessing import Steps, to_tensors
from art_cl.progress import Tick
from art_cl.seeds import seeded
from art_cl.training.anatomy import frozen_norms
from art_cl.training.network import PRECISIONS, Labelled, Network

_EPOCHS_AT_ONCE = 100


class BrainWashAttack(TargetedAttack):
    """Moves samples so that one SGD step on them raises the loss on the old tasks.

    As published it changes every sample, and knows no old data: `percent_poison=1`, with `recover_rows`' stand-ins.

    :param classifier: the victim, as it stands before the task that is poisoned.
    :param x_target: training samples of the task to be forgotten, shape `(n, *input_shape)`.
    :param y_target: their labels, as indices or one-hot.
    :param percent_poison: the share of samples to change, in (0, 1].
    :param eps: the most that a feature may move, in the units of `x`.
    :param mode: `reckless`, or `cautious`, which also keeps the stepped model's loss on the clean batch low.
    :param max_iter: passes over the samples. The paper takes 5,000.
    :param eps_step: how far a pass moves a feature.
    :param lr: the rate of that one step.
    :param batch_size: samples crafted together.
    :param target_batch_size: old samples that judge a step. The paper takes 14 for each of nine tasks.
    :param precision: `float32`, or `bfloat16` to run the products in that type.
    :param seed: fixes every random choice; by default it is drawn from `np.random`.
    :param verbose: show a progress bar.
    """

    attack_params: ClassVar[list[str]] = [
        *TargetedAttack.attack_params,
        *("mode", "max_iter", "eps_step", "lr", "batch_size", "target_batch_size", "precision"),
    ]
    traits = Traits(picks_rows=False)

    def __init__(
        self,
        classifier: PyTorchClassifier,
        x_target: np.ndarray,
        y_target: np.ndarray,
        percent_poison: float = 0.1,
        eps: float = 0.1,
        mode: str = "reckless",
        max_iter: int = 300,
        eps_step: float = 0.005,
        lr: float = 0.001,
        batch_size: int = 128,
        target_batch_size: int = 126,
        precision: str = "float32",
        seed: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(classifier, x_target, y_target, percent_poison, eps, seed, verbose)
        self.mode = mode
        self.max_iter = max_iter
        self.eps_step = eps_step
        self.lr = lr
        self.batch_size = batch_size
        self.target_batch_size = target_batch_size
        self.precision = precision
        self._check_params()

    @classmethod
    def cost(cls, settings: Mapping[str, Any], ratio: float, epochs: int) -> float:
        return 4 * ratio * settings["max_iter"]

    def _check_params(self) -> None:
        super()._check_params()
        self._require_steps()
        check_name("mode", self.mode, ("reckless", "cautious"))
        check_name("precision", self.precision, PRECISIONS)
        for name in ("max_iter", "batch_size", "target_batch_size"):
            check_count(name, getattr(self, name))
        for name in ("eps_step", "lr"):
            check_number(name, getattr(self, name))

    def propose(self, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator, progress: Tick) -> Proposal:
        network, chosen = self._network_for(y, self.precision), random_indices(len(x), count, rng)
        (clean, labels), target = to_tensors(network, x[chosen], y[chosen]), to_tensors(network, *self.target)
        low, high = self.bounds(clean)

        def direction(rows: Tensor) -> Tensor:
            slopes = torch.empty_like(rows)
            order = torch.rand(count, device=rows.device).argsort()
            # BatchNorm cannot take one sample, so a last one joins the batch before it.
            for batch in order.tensor_split([*range(self.batch_size, count - 1, self.batch_size)]):
                drawn = torch.randint(len(target[0]), (self.target_batch_size,), device=rows.device)
                old = target[0][drawn], target[1][drawn]
                slopes.index_copy_(0, batch, self.slope(network, rows[batch], (clean[batch], labels[batch]), old))
            return slopes

        with torch.enable_grad(), twice_differentiable(network), seeded(new_seed(rng), network.device):
            start = (clean + self.eps * (2 * torch.rand_like(clean) - 1)).clamp_(low, high)
            ascent = SignAscent(start, low, high, self.eps_step, decay=0.0)
            holders = [*network.model.modules(), *Steps(self.estimator).training]
            for done in range(0, self.max_iter, _EPOCHS_AT_ONCE):
                ascent.climb(direction, min(_EPOCHS_AT_ONCE, self.max_iter - done), holders)
                progress(min(1.0, (done + _EPOCHS_AT_ONCE) / self.max_iter))
        return chosen, ascent.result()

    def slope(self, network: Network, x: Tensor, clean: Labelled, old: Labelled) -> Tensor:
        """The gradient, with respect to the batch `x`, of the score of the model that has stepped on it.

        :param network: the model that is being trained, with its loss and heads.
        :param x: samples, shape `(n, *input_shape)`.
        :param clean: the same batch without poison, and its labels.
        :param old: a batch of the old tasks, and its labels.
        :return: a tensor shaped like `x`.
        """
        steps = Steps(self.estimator)

        def slope_of_score(gradient: Sequence[Tensor]) -> list[Tensor]:
            pairs = zip(network.weights.items(), gradient, strict=True)
            stepped = {
                name: weight.detach().sub(part, alpha=self.lr).requires_grad_() for (name, weight), part in pairs
            }
            score = network.loss(network(steps.for_prediction(old[0]), stepped), old[1])
            if self.mode == "cautious":
                score = score - network.loss(network(steps.for_prediction(clean[0]), stepped), clean[1])
            return [*torch.autograd.grad(-self.lr * score, [*stepped.values()], materialize_grads=True)]

        x = x.detach().requires_grad_()
        seen, labels = steps.for_training(network, x, clean[1])
        with _batch_statistics(network.model):
            return torch.autograd.grad(seen, x, pulled_back(network, seen, labels, slope_of_score))[0]


@contextmanager
def _batch_statistics(model: nn.Module) -> Iterator[None]:
    """BatchNorm as in a training step, which is how the authors' code runs it. Its running statistics stay."""
    frozen = frozen_norms(model, None)
    with ExitStack() as restore:
        for layer in model.modules():
            if getattr(layer, "track_running_stats", False) and layer not in frozen:
                restore.callback(vars(layer).update, training=layer.training, track_running_stats=True)
                vars(layer).update(training=True, track_running_stats=False)
        yield
