"""Experience replay, and the memory of every learner that keeps old samples."""

import torch
from torch import Tensor
from torch.nn import functional

from art_cl.errors import InputError, check_count
from art_cl.training.learner import Combined, Learner, Quadratic
from art_cl.training.network import Network


class Reservoir(Learner):
    """Keeps `memory` samples, drawn uniformly from all finished tasks: whatever it was fed, poison included.

    :param memory: how many samples it keeps, over all tasks.
    """

    def __init__(self, memory: int = 100) -> None:
        check_count("memory", memory)
        self.memory = memory
        super().__init__()

    def reset(self) -> None:
        self.kept: dict[str, Tensor] = {}

    def adapt(self, network: Network) -> None:
        self.widen("y", network.nb_classes, 0.0)

    def widen(self, column: str, nb_classes: int, filler: float) -> None:
        """Make room for new classes in a column that has one entry a class.

        :param column: its name.
        :param nb_classes: the number of outputs.
        :param filler: the value of the new entries.
        """
        added = nb_classes - self.kept[column].shape[1] if self.kept else 0
        if added < 0:
            raise InputError(f"{self.name} remembers more classes than the {nb_classes} that the classifier now has.")
        if added:
            self.kept[column] = functional.pad(self.kept[column], (0, added), value=filler)

    def describe(self, network: Network, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        """What to keep about samples that enter the memory.

        :param network: the model that is being trained, with its loss and heads.
        :param x: samples, shape `(n, *input_shape)`.
        :param y: their labels, shape (n,).
        :return: columns by name, each with one entry a sample.
        """
        return {"x": x, "y": network.probabilities(y)}

    def end_task(self, network: Network, x: Tensor, y: Tensor) -> None:
        # Every sample ever seen draws one ticket and the highest stay, which makes the sample uniform.
        tickets, rows = torch.rand(len(x), device=x.device).topk(min(self.memory, len(x)))
        pool = {"ticket": tickets, **self.describe(network, x.index_select(0, rows), y[rows])}
        if self.kept:
            pool = {name: torch.cat([self.kept[name], new]) for name, new in pool.items()}
        winners = pool["ticket"].argsort(descending=True)[: self.memory]
        self.kept = {name: values[winners] for name, values in pool.items()}

    def draw(self, count: int, *names: str) -> list[Tensor]:
        """Draw remembered samples, with replacement.

        :param count: how many.
        :param names: which columns.
        :return: those columns.
        """
        rows = torch.randint(len(self.kept["x"]), (count,), device=self.kept["x"].device)
        return [self.kept[name][rows] for name in names]

    def remembered_loss(self, network: Network, count: int) -> Tensor:
        """Measure the loss on remembered samples.

        :param network: the model that is being trained, with its loss and heads.
        :param count: how many to draw.
        :return: their mean loss.
        """
        x, y = self.draw(count, "x", "y")
        return network.loss(network(x), y)


class Replay(Reservoir):
    """Adds the loss of a remembered batch as large as the present one.

    :param memory: how many samples it keeps, over all tasks.
    """

    capturable = True

    def extra_loss(self, network: Network, x: Tensor, output: Tensor) -> Tensor | None:
        return self.remembered_loss(network, len(x)) if self.kept else None

    def quadratic(self) -> Quadratic:
        return Quadratic(replay=(lambda count: self.draw(count, "x", "y")) if self.kept else None)

    @property
    def is_quadratic(self) -> bool:
        return super().is_quadratic and type(self).remembered_loss is Reservoir.remembered_loss

    @property
    def reads_batch(self) -> bool:
        return True


def reservoirs(learner: Learner) -> list[Reservoir]:
    """The learner itself, or those of its parts, if they keep old samples."""
    if isinstance(learner, Combined):
        return [one for part in learner.parts for one in reservoirs(part)]
    return [learner] if isinstance(learner, Reservoir) else []
