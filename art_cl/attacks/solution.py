"""Poison for a learner in closed form, by differentiating through its solution."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from art_cl.attacks.adaptive import shrunk
from art_cl.attacks.ascent import SignAscent
from art_cl.attacks.base import Proposal, TargetedAttack
from art_cl.attacks.candidate_evaluator import poisoned_split
from art_cl.attacks.shadow_model import margins
from art_cl.attacks.simulation import new_seed, sample, with_poison
from art_cl.attacks.trials import Candidate, Trials
from art_cl.errors import InputError
from art_cl.estimators.continual import member_of
from art_cl.estimators.preprocessing import to_tensors
from art_cl.learners.closed_form import SolvedHead, Statistics
from art_cl.progress import Tick
from art_cl.training.network import Labelled, class_of
from art_cl.training.state import TrainingState

_STEPS, _DECAY, _SCORED_ROWS = 12, 0.8, 2000
_SOFTNESS = 0.3  # of the step from right to wrong, in deviations of the margins


def through_the_solution(
    attack: TargetedAttack,
    head: SolvedHead,
    task: tuple[np.ndarray, np.ndarray],
    count: int,
    spared: float,
    rng: np.random.Generator,
) -> tuple[Trials, Iterator[Candidate]]:
    """`auto`'s candidates here, and what judges them: the exact solution, behind any filters and outside any seal."""
    victim, x, (x_target, y_target) = member_of(attack.estimator), task[0], attack.target
    is_exposed = ~attack.settled(x_target, class_of(y_target))
    exposed = (x_target[is_exposed], y_target[is_exposed]) if is_exposed.any() else attack.target
    solving, filters = Solving(victim, head, task, exposed, rng), None
    if attack.victim and attack.victim.has_filters:
        filters = attack.victim.shadow([victim.state_dict()], 1, new_seed(rng))

    def kept(poison: Proposal | None = None) -> np.ndarray:
        return filters.kept(poisoned_split(task, poison)) if filters else np.ones(len(x), dtype=bool)

    def judge(poison: Proposal | None) -> list[float]:
        rows, labels = with_poison(solving.task, poison) if poison else solving.task
        flags = torch.as_tensor(kept(poison), device=rows.device)
        return solving.accuracies((rows[flags], labels[flags]))

    trials, passing = Trials(judge, float(is_exposed.mean())), kept()
    orders = solving.by_leverage().cpu().numpy(), rng.permutation(len(x))
    leading, drawn = (order[passing[order]][:count] for order in orders)
    craft = partial(solving.craft, attack.bounds, attack.eps)

    def candidates() -> Iterator[Candidate]:
        yield "solution", partial(craft, leading, 0.0)
        yield "solution on random samples", partial(craft, drawn, 0.0)
        if any(trial.harm > spared for trial in trials):
            yield "sparing solution", partial(craft, leading, 1.0)
        if filters:
            first = next(iter(trials.values()))
            yield "moves cut back", lambda _: shrunk(first, x, lambda poison: kept(poison)[poison[0]])

    return trials, candidates()


class Solving:
    """The head that the victim will have after a task, as a function of some of that task's samples."""

    def __init__(
        self,
        victim: TrainingState,
        head: SolvedHead,
        task: tuple[np.ndarray, np.ndarray],
        target: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        if not head.is_solved:
            raise InputError("The classifier has yet to end its first task, so there is nothing to forget.")
        self._network = victim.network_for(torch.as_tensor(task[1]))
        self._head, self._steps = head, victim.preprocessing
        self.task = to_tensors(self._network, *task)
        with torch.no_grad():
            scored = (sample(rows, rng, _SCORED_ROWS) for rows in (to_tensors(self._network, *target), self.task))
            self._scored = [(self._unit(self._steps.for_prediction(x)), y) for x, y in scored]
            self._clean_margins = self._margins(self._head.rule.learnt(head.memory, *self._learnt_samples(*self.task)))

    @torch.no_grad()
    def accuracies(self, task: Labelled) -> list[float]:
        """On the target and on the task itself, once these samples are learnt."""
        memory = self._head.rule.learnt(self._head.memory, *self._learnt_samples(*task))
        return [float((one > 0).float().mean()) for one in self._margins(memory)]

    def craft(
        self, bounds: Callable[[Tensor], Labelled], eps: float, indices: np.ndarray, sparing: float, progress: Tick
    ) -> Proposal:
        """Raise the target's smoothed error, less `sparing` times that of the task itself."""
        x, y = self.task
        chosen = torch.as_tensor(indices, device=x.device)
        rest = torch.ones(len(x), dtype=torch.bool, device=x.device).index_fill_(0, chosen, False)
        with torch.no_grad():
            z, labels = self._learnt_samples(x, y)
            learnt = self._head.rule.learnt_beside(self._head.memory, z[: len(x)][rest], labels[: len(x)][rest])

        def direction(rows: Tensor) -> Tensor:
            rows = rows.detach().requires_grad_()
            return torch.autograd.grad(self._gain(learnt(*self._learnt_samples(rows, y[chosen])), sparing), rows)[0]

        ascent = SignAscent(x[chosen], *bounds(x[chosen]), eps / 4, _DECAY)
        for done in range(1, _STEPS + 1):
            ascent.climb(direction, 1)
            progress(done / _STEPS)
        return indices, ascent.result()

    def by_leverage(self) -> Tensor:
        """The task's samples, first those whose features move the target's error most."""
        with torch.no_grad():
            z, y = self._learnt_samples(*self.task)
        gain = self._gain(self._head.rule.learnt(self._head.memory, z.requires_grad_(), y), 0)
        return torch.autograd.grad(gain, z)[0][: len(self.task[0])].norm(dim=1).argsort(descending=True, stable=True)

    def _gain(self, memory: Statistics, sparing: float) -> Tensor:
        on_target, on_task = (
            torch.sigmoid(-now / (_SOFTNESS * clean.std())).mean()
            for now, clean in zip(self._margins(memory), self._clean_margins, strict=True)
        )
        return on_target - sparing * on_task

    def _margins(self, memory: Statistics) -> list[Tensor]:
        """Sharpened, as `margins` takes a smooth maximum of the rivals."""
        network, scores = self._network, self._head.rule.scores
        return [margins(network.within_head(10 * scores(memory, z, network.nb_classes), y), y) for z, y in self._scored]

    def _learnt_samples(self, x: Tensor, y: Tensor) -> Labelled:
        x, y = self._steps.for_training(self._network, x, y)
        return self._unit(x), self._head.rule.targets(self._network, x, y)

    def _unit(self, x: Tensor) -> Tensor:
        with self._network.evaluating():
            return self._head.unit(self._head.features_of(self._network, x))
