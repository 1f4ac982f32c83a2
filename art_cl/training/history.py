"""Where a network stands in its sequence of tasks."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from art_cl.errors import InputError
from art_cl.training.anatomy import named_tensors, stepped_weights
from art_cl.training.heads import Heads
from art_cl.training.learner import Learner


@dataclass
class History:
    """Every random draw comes from `stream`, so that copies never disturb each other."""

    seed: int
    heads: Heads = field(default_factory=Heads)
    tasks_seen: int = 0
    fits_in_task: int = 0
    classes_declared: bool = False
    engine: str | None = None  # the one that ran last
    tensors: dict[str, Tensor] = field(default_factory=dict)  # the model's, under the names that the learner knows

    @property
    def stream(self) -> tuple[int, int, int]:
        return self.seed, self.tasks_seen, self.fits_in_task

    def follow(self, model: nn.Module, optimizer: Optimizer | None, learner: Learner) -> None:
        """Keep up with what the user did to the model. Wrapping it renames the weights that the learner remembers."""
        tensors = named_tensors(model)
        names = {tensor: name for name, tensor in tensors.items()}
        renamed = {old: names[tensor] for old, tensor in self.tensors.items() if names.get(tensor, old) != old}
        stepped = set() if optimizer is None else stepped_weights(optimizer)
        for name, old in self.tensors.items():
            if old in stepped and old not in names and name in tensors and tensors[name] not in stepped:
                raise InputError(
                    f"The weight {name} was replaced, but the optimizer still trains the old one; "
                    "give the classifier a new optimizer with set_params."
                )
        if renamed:
            learner.load_state_dict(_with_keys(learner.state_dict(), renamed))
        self.tensors = tensors


def _with_keys(state: Any, renamed: dict[str, str]) -> Any:
    """Dictionaries of tensors that are keyed by weights get the new names, however deep they lie."""
    if type(state) is list:
        return [_with_keys(item, renamed) for item in state]
    if not isinstance(state, dict):
        return state
    if all(isinstance(item, Tensor) for item in state.values()):
        return {renamed.get(key, key): item for key, item in state.items()}
    return {key: _with_keys(item, renamed) for key, item in state.items()}
