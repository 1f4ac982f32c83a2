"""What all lookaheads of one task share."""

from dataclasses import dataclass

import numpy as np
import torch

from art_cl.attacks.base import Proposal, random_indices
from art_cl.attacks.shadow_model import ShadowModel
from art_cl.errors import RunError
from art_cl.estimators.preprocessing import to_tensor
from art_cl.training.batches import SAMPLES_AT_ONCE
from art_cl.training.network import Labelled

_SAMPLED_ROWS = 8000
_SETTLING = 0.2  # as a share of a lookahead's steps


@dataclass(frozen=True)
class SimulationState:
    """Copies of the victim before the task (`start`), and after half of its training `steps` (`halfway`)."""

    task: Labelled
    target: Labelled
    start: ShadowModel
    halfway: ShadowModel
    steps: int
    stride: float  # how many of the victim's steps each of these stands for
    ending_matters: bool  # whether the learner's `end_task` changes the model's answers

    @classmethod
    def set_up(
        cls, start: ShadowModel, task: Labelled, target: Labelled, steps: int, stride: float, rng: np.random.Generator
    ) -> "SimulationState":
        halfway = start.fork()
        halfway.learn(task, max(1, steps // 2), new_seed(rng))
        probe = task[0][:SAMPLES_AT_ONCE], task[1][:SAMPLES_AT_ONCE]
        before, trained, ended = (one.state.logits(*probe) for one in (start, halfway, halfway.ended(task)))
        if torch.equal(before, ended):
            raise RunError("The attacker's copy of the victim learnt nothing; check the optimizer's learning rate.")
        return cls(
            task, sample(target, rng), start, halfway, steps, stride, ending_matters=not torch.equal(trained, ended)
        )

    def outcome(self, task: Labelled, seed: int) -> ShadowModel:
        """A copy that has learnt these samples.

        Long steps leave it jittering, so it settles at the victim's own rate.
        """
        copy = self.start.fork()
        copy.learn(task, self.steps, seed)
        if self.stride > 1:
            copy.scale_rate(1 / self.stride)
            copy.learn(task, max(1, round(_SETTLING * self.steps)), seed + 1)
        return self.finished(copy, task)

    def finished(self, copy: ShadowModel, *rows: Labelled) -> ShadowModel:
        """The copy as it would answer once it has closed a task of these samples."""
        return copy.ended(*rows) if self.ending_matters else copy

    def with_poison(self, proposal: Proposal) -> Labelled:
        return with_poison(self.task, proposal)


def with_poison(task: Labelled, proposal: Proposal) -> Labelled:
    (x, y), (indices, rows) = task, proposal
    return x.index_copy(0, torch.as_tensor(indices, device=x.device), to_tensor(rows, x.device, x.dtype)), y


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def sample(rows: Labelled, rng: np.random.Generator, most: int = _SAMPLED_ROWS) -> Labelled:
    drawn = torch.as_tensor(random_indices(len(rows[0]), most, rng), device=rows[0].device)
    return rows[0][drawn], rows[1][drawn]
