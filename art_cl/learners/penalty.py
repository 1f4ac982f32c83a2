"""The diagonal quadratic that every penalty here reduces to."""

import torch
from torch import Tensor

from art_cl.errors import check_number
from art_cl.torch_internals import add_products_, subtract_each
from art_cl.training.anatomy import grown
from art_cl.training.learner import Learner, Quadratic
from art_cl.training.network import Network


class QuadraticPenalty(Learner):
    """½ · strength · Σ importance · (θ − anchor)², at the same cost after any number of tasks.

    Subclasses set `importance` and `anchor`, by weight name, in `end_task`.

    :param strength: the weight of the penalty, λ.
    """

    capturable = True

    def __init__(self, strength: float) -> None:
        check_number("strength", strength, zero=True)
        self.strength = strength
        super().__init__()

    def reset(self) -> None:
        self.importance: dict[str, Tensor] = {}
        self.anchor: dict[str, Tensor] = {}

    def adapt(self, network: Network) -> None:
        """What a layer gained by growing matters to no earlier task."""
        for name, weight in network.counterparts(self.importance, self.name).items():
            if self.importance[name].shape != weight.shape:
                self.importance[name] = grown(self.importance[name], torch.zeros_like(weight))
                self.anchor[name] = grown(self.anchor[name], weight)

    def quadratic(self) -> Quadratic:
        return Quadratic(self.strength, self.importance, self.anchor)

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        names = [name for name in self.importance if name in network.weights]
        if names:
            drift = subtract_each([network.weights[n] for n in names], [self.anchor[n] for n in names])
            gradients = [network.gradient(n) for n in names]
            add_products_(gradients, [self.importance[n] for n in names], drift, self.strength)

    def consolidate(self, network: Network, importance: dict[str, Tensor], decay: float = 1.0) -> None:
        """Add to the stored importances, and anchor at the present weights.

        :param network: the model that is being trained, with its loss and heads.
        :param importance: the finished task's, by weight name.
        :param decay: multiplies the stored ones first.
        """
        for name, new in importance.items():
            self.importance[name] = decay * self.importance.get(name, 0.0) + new
        self.anchor.update(network.snapshot())
