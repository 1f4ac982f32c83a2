"""Synaptic intelligence (Zenke, Poole and Ganguli, 2017)."""

import torch
from torch import Tensor

from art_cl.errors import InputError, check_number
from art_cl.learners.penalty import QuadraticPenalty
from art_cl.torch_internals import add_products_, copy_each_, subtract_each_
from art_cl.training.anatomy import grown
from art_cl.training.learner import Quadratic
from art_cl.training.network import Network


class SI(QuadraticPenalty):
    """strength · Σ Ω (θ − θ_last)², with Ω += Σ_steps(−g·Δθ) / ((θ_end − θ_start)² + damping).

    g includes the penalty's gradient. The penalty has no factor ½, so `importance` holds 2Ω.

    :param strength: the weight of the penalty, λ.
    :param damping: keeps Ω finite for weights that hardly moved.
    """

    capturable = True

    def __init__(self, strength: float = 1.0, damping: float = 0.01) -> None:
        check_number("damping", damping)
        self.damping = damping
        super().__init__(strength)

    def reset(self) -> None:
        super().reset()
        self._forget_path()

    def _forget_path(self) -> None:
        self.start: dict[str, Tensor] = {}
        self.path: dict[str, Tensor] = {}
        self.previous: dict[str, Tensor] = {}

    def adapt(self, network: Network) -> None:
        super().adapt(network)
        for name, weight in network.counterparts(self.path, self.name).items():
            if self.path[name].shape != weight.shape:
                self.start[name] = grown(self.start[name], weight)
                self.path[name] = grown(self.path[name], torch.zeros_like(weight))
                self.previous[name] = torch.zeros_like(weight)

    def quadratic(self) -> Quadratic:
        return super().quadratic()._replace(path=self.path)

    def before_step(self, network: Network) -> None:
        for name, weight in network.weights.items():
            if name not in self.path:
                self.start[name] = weight.detach().clone()
                self.path[name] = torch.zeros_like(weight)
                self.previous[name] = torch.zeros_like(weight)
        with torch.no_grad():
            copy_each_([self.previous[name] for name in network.weights], [*network.weights.values()])

    def after_step(self, network: Network) -> None:
        names = [name for name, weight in network.weights.items() if weight.grad is not None]
        minus_step = [self.previous[name] for name in names]
        subtract_each_(minus_step, [network.weights[name] for name in names])
        add_products_([self.path[name] for name in names], [network.gradient(n) for n in names], minus_step)

    def check_task_can_end(self) -> None:
        if not any(path.any() for path in self.path.values()):
            raise InputError(
                "SI takes its importances from a task's training steps, and saw no weight move; train the task with "
                "fit, or protect a model that was trained elsewhere with EWC or MAS, which need only its samples."
            )

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        # Not `network.weights`: a layer may have been frozen since it moved.
        end = {name: weight.detach() for name, weight in network.model.named_parameters() if name in self.path}
        gain = {name: 2 * self.path[name] / ((end[name] - self.start[name]) ** 2 + self.damping) for name in end}
        self.consolidate(network, gain)
        self.anchor.update({name: weight.clone() for name, weight in end.items()})
        self._forget_path()
