"""Dark experience replay++ (Buzzega et al., 2020)."""

import torch
from torch import Tensor

from art_cl.data.lazy import at_once
from art_cl.errors import check_number
from art_cl.learners.replay import Reservoir
from art_cl.training.network import Network


class DERPP(Reservoir):
    """Adds alpha · the squared distance to remembered logits + beta · the remembered loss.

    The logits are those at the end of the sample's task, and NaN for the classes that its head did not have then.

    :param memory: how many samples it keeps, over all tasks.
    :param alpha: the weight of the distance to the logits.
    :param beta: the weight of the remembered loss.
    """

    capturable = True

    def __init__(self, memory: int = 100, alpha: float = 0.5, beta: float = 0.5) -> None:
        check_number("alpha", alpha, zero=True)
        check_number("beta", beta, zero=True)
        self.alpha = alpha
        self.beta = beta
        super().__init__(memory)

    def adapt(self, network: Network) -> None:
        super().adapt(network)
        self.widen("logits", network.nb_classes, torch.nan)

    def describe(self, network: Network, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            logits = torch.cat([network.all_logits(network(rows)) for rows in x.split(at_once(x))])
        return super().describe(network, x, y) | {"logits": network.within_head(logits, y, others=torch.nan)}

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        if not self.kept:
            return None
        rows, logits = self.draw(len(x), "x", "logits")
        known = ~logits.isnan()
        gaps = (network.all_logits(network(rows)) - logits.nan_to_num()) * known
        drift = gaps.square().sum() / known.sum()
        return self.alpha * drift + self.beta * self.remembered_loss(network, len(x))
