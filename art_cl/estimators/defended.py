"""What a continual model asks of its defences, which `art_cl.defences` provides."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from art_cl.data.split import Split
from art_cl.estimators.member import Member
from art_cl.progress import Tick
from art_cl.training.recipe import Recipe


class Chain(Protocol):
    """The filters that samples pass on their way in, and the trainer, if there is one."""

    @property
    def has_filters(self) -> bool: ...

    @property
    def has_trainer(self) -> bool: ...

    @property
    def trusted_samples(self) -> int: ...

    def keep(self, samples: Split, trial: Callable[[Split], Any], seed: int) -> np.ndarray:
        """One flag a sample. `trial(samples)` gives a copy of the model that was trained on those."""

    def train(self, member: Member, samples: Split, recipe: Recipe, tick: Tick) -> None: ...

    def state_dict(self) -> list[dict[str, Any]]: ...

    def load_state_dict(self, state: list[dict[str, Any]]) -> None: ...


class SealSet(Protocol):
    """Frozen copies, which answer the samples of their regions. `tasks` matters only where each task has a head."""

    def check_can_add(self, members: Sequence[Member], samples: Split) -> None: ...

    def add(self, members: Sequence[Member], x: np.ndarray, y: np.ndarray | None) -> None: ...

    def clear(self) -> None: ...

    def owners(self, x: np.ndarray, tasks: Any) -> np.ndarray: ...

    def certified(self, x: np.ndarray, y: np.ndarray, tasks: Any) -> np.ndarray: ...

    def scores(self, x: np.ndarray, task: Any, nb_classes: int, live: Callable[[Any], np.ndarray]) -> np.ndarray: ...

    def outputs(self, x: Tensor, task: Any, nb_classes: int, live: Callable[[Tensor], Tensor]) -> Tensor: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], like: Member) -> None: ...
