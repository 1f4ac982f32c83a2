"""Learning without forgetting (Li and Hoiem, 2016)."""

import torch
from torch import Tensor
from torch.nn import functional

from art_cl.errors import check_number
from art_cl.training.anatomy import named_tensors
from art_cl.training.learner import Learner
from art_cl.training.network import Network


class LwF(Learner):
    """Adds strength · T² · KL(old ‖ new) on the present samples, for each old head's predictions at temperature T.

    :param strength: the weight of the penalty, λ.
    :param temperature: T, which softens both predictions.
    """

    capturable = True

    def __init__(self, strength: float = 1.0, temperature: float = 2.0) -> None:
        check_number("strength", strength, zero=True)
        check_number("temperature", temperature)
        self.strength = strength
        self.temperature = temperature
        super().__init__()

    def reset(self) -> None:
        self.teacher: dict[str, Tensor] = {}
        self.tasks_taught = 0

    def adapt(self, network: Network) -> None:
        network.counterparts(self.teacher, self.name)

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        if not self.teacher:
            return None
        old = network.all_logits(network.output_at(self.teacher, x))
        new = network.all_logits(output)[:, : old.shape[1]]  # the last layer may have grown
        heads = network.finished_heads(self.tasks_taught)
        divergences = torch.stack([self._divergence(new[:, head], old[:, head]) for head in heads])
        return self.strength * self.temperature**2 * divergences.sum()

    def _divergence(self, new: Tensor, old: Tensor) -> Tensor:
        new, old = ((logits / self.temperature).log_softmax(1) for logits in (new, old))
        return functional.kl_div(new, old, reduction="batchmean", log_target=True)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        self.teacher = {name: tensor.detach().clone() for name, tensor in named_tensors(network.model).items()}
        self.tasks_taught = len(network.heads.classes)
