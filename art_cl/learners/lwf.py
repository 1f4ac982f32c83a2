"""Learning without forgetting (Li and Hoiem, 2016)."""

import torch
from torch import Tensor
from torch.nn import functional

from art_cl.errors import check_number
from art_cl.learners.base import Learner
from art_cl.learners.network import Network


class LwF(Learner):
    """Adds strength · T² · KL(old ‖ new) on the present rows, between the predictions at temperature T."""

    def __init__(self, strength: float = 1.0, temperature: float = 2.0) -> None:
        check_number("strength", strength, zero=True)
        check_number("temperature", temperature)
        self.strength = strength
        self.temperature = temperature
        super().__init__()

    def reset(self) -> None:
        self.teacher: dict[str, Tensor] = {}

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        if not self.teacher:
            return None
        with torch.no_grad(), network.evaluating():
            taught = network(x, self.teacher)
        new, old = ((network.logits(scores) / self.temperature).log_softmax(1) for scores in (output, taught))
        return self.strength * self.temperature**2 * functional.kl_div(new, old, reduction="batchmean", log_target=True)

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        tensors = (*network.model.named_parameters(), *network.model.named_buffers())
        self.teacher = {name: tensor.detach().clone() for name, tensor in tensors}
