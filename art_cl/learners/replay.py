"""Learners that keep some old rows."""

import torch
from torch import Tensor
from torch.nn import functional

from art_cl.errors import check_count, check_number
from art_cl.learners.base import Learner
from art_cl.learners.network import Network

_ROWS_AT_ONCE = 512


class Reservoir(Learner):
    """Keeps a uniform sample of `memory` rows from all finished tasks: whatever it was fed, poison included."""

    def __init__(self, memory: int = 100) -> None:
        check_count("memory", memory)
        self.memory = memory
        super().__init__()

    def reset(self) -> None:
        self.kept: dict[str, Tensor] = {}

    def describe(self, network: Network, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        """What to keep about rows that enter the memory."""
        return {"x": x, "y": network.probabilities(y)}

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        # Every row ever seen draws one ticket and the highest stay, which makes the sample uniform.
        tickets, rows = torch.rand(len(x), device=x.device).topk(min(self.memory, len(x)))
        pool = {"ticket": tickets, **self.describe(network, x[rows], y[rows])}
        if self.kept:
            pool = {name: torch.cat([self.kept[name], new]) for name, new in pool.items()}
        winners = pool["ticket"].argsort(descending=True)[: self.memory]
        self.kept = {name: values[winners] for name, values in pool.items()}

    def draw(self, count: int, *names: str) -> list[Tensor]:
        """The named columns of `count` remembered rows, drawn with replacement."""
        rows = torch.randint(len(self.kept["x"]), (count,), device=self.kept["x"].device)
        return [self.kept[name][rows] for name in names]

    def remembered_loss(self, network: Network, count: int) -> Tensor:
        x, y = self.draw(count, "x", "y")
        return network.loss(network(x), y)


class Replay(Reservoir):
    """Experience replay: adds the loss of a remembered batch as large as the present one."""

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        return self.remembered_loss(network, len(x)) if self.kept else None


class AGEM(Reservoir):
    """Averaged gradient episodic memory (Chaudhry et al., 2019): removes the part of a step that hurts the memory."""

    def adjust_gradients(self, network: Network, x: Tensor) -> None:
        if not self.kept:
            return
        with torch.enable_grad():
            loss = self.remembered_loss(network, len(x))
            reference = torch.autograd.grad(loss, [*network.weights.values()], materialize_grads=True)
        pairs = list(zip(map(network.gradient, network.weights), reference, strict=True))
        conflict = torch.stack([(gradient * old).sum() for gradient, old in pairs]).sum().clamp_max(0)
        scale = conflict / torch.stack([old.square().sum() for old in reference]).sum().clamp_min(1e-30)
        for gradient, old in pairs:
            gradient.addcmul_(old, scale, value=-1)


class DERPP(Reservoir):
    """Dark experience replay++ (Buzzega et al., 2020): alpha · MSE to remembered logits + beta · remembered loss.

    The logits are those at the end of the row's task.
    """

    def __init__(self, memory: int = 100, alpha: float = 0.5, beta: float = 0.5) -> None:
        check_number("alpha", alpha, zero=True)
        check_number("beta", beta, zero=True)
        self.alpha = alpha
        self.beta = beta
        super().__init__(memory)

    def describe(self, network: Network, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            logits = torch.cat([network.logits(network(rows)) for rows in x.split(_ROWS_AT_ONCE)])
        return super().describe(network, x, y) | {"logits": logits}

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        if not self.kept:
            return None
        rows, logits = self.draw(len(x), "x", "logits")
        drift = functional.mse_loss(network.logits(network(rows)), logits)
        return self.alpha * drift + self.beta * self.remembered_loss(network, len(x))
