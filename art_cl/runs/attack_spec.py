"""What an attack run is asked to do."""

from dataclasses import dataclass
from math import inf

from art_cl.data.catalogue import SEQUENCES
from art_cl.errors import InputError, check_count, check_name, check_number
from art_cl.runs.defence_settings import split_defence
from art_cl.runs.names import ATTACKERS, ATTACKS, DEFENCES, LEARNERS, MODELS
from art_cl.runs.settings import flag, normalise, setting

_COUNTS = (
    *("steps", "target_task", "width", "epochs", "batch_size", "memory"),
    *("image_size", "train_rows", "test_rows", "seeds"),
)
_MOST = {"steps": 100_000, "width": 16_384, "epochs": 100_000, "seeds": 10_000}


@dataclass(frozen=True)
class AttackSpec:
    """A setting left at None comes from the data set's preset. Values are checked on creation."""

    dataset: str = setting("digits", f"One of {', '.join(SEQUENCES)}, or a folder of tasks.", "NAME|PATH")
    learner: str = setting("si", f"One of {', '.join(LEARNERS)}. Join with +, as in ewc+replay.", "NAME")
    attack: str = setting("gradient-matching", f"One of {', '.join(ATTACKS)}.", "NAME")
    attacker: str | None = setting(None, f"What it knows: {', '.join(ATTACKERS)}.  [default: white-box]", "NAME")
    ratio: float = setting(0.1, "Share of each later task's rows to poison.")
    eps: float = setting(0.1, "Most that a feature may move, on a scale of 0 to 1.")
    steps: int | None = setting(None, "Steps of gradient-matching.  [default: 30; 240 for EWC on fellowship]")
    step_size: float | None = setting(None, "Size of a crafting step.  [default: 2·eps/steps; at least eps/10 for EWC]")
    cosine: str | None = setting(None, "per-tensor (the authors' code; default) or global (their text).", "NAME")
    target_task: int = setting(1, "The task to be forgotten, counting from 1.")
    defence: tuple[str, ...] = setting(
        (), f"Repeatable, applied in order: {', '.join(DEFENCES)}.", "NAME[:KEY=VALUE,...]"
    )
    model: str = setting("mlp", f"One of {', '.join(MODELS)}, module:factory or file.py:factory.", "NAME|FACTORY")
    width: int | None = setting(None, "Hidden units of mlp and cnn.")
    epochs: int | None = setting(None, "Epochs a task.")
    lr: float | None = setting(None, "Adam's learning rate.")
    batch_size: int | None = setting(None, "Rows a training step.")
    strength: float | None = setting(None, "The penalty's λ.")
    memory: int | None = setting(None, "Rows that replay, agem and derpp keep.  [default: 100]")
    input_range: tuple[float, ...] = setting((), "The values in your files that 0 and 1 stand for.", "LOW,HIGH")
    channels: str | None = setting(None, "first or last, where your arrays' shape does not tell.", "NAME")
    image_size: int | None = setting(None, "Resize image files to this square.  [default: their commonest size]")
    train_rows: int | None = setting(None, "Keep only this many training rows a task.")
    test_rows: int | None = setting(None, "Score only this many test rows a task.")
    holdout: bool = setting(False, "Score on a held-out sixth of the training rows, to tune without the test rows.")
    seeds: int = setting(1, "Number of seeds.")
    first_seed: int = setting(0, "The first of them.")
    device: str = setting("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")
    precision: str = setting("auto", "auto, float32 or bfloat16.", "NAME")

    def __post_init__(self) -> None:
        normalise(self)
        for defence in self.defence:
            split_defence(defence)
        if self.channels is not None:
            check_name("--channels", self.channels, ("first", "last"))
        if self.input_range and not (
            len(self.input_range) == 2 and 0 < self.input_range[1] - self.input_range[0] < inf
        ):
            raise InputError("--input-range must be two numbers, the lower one first.")
        for learner in self.learners:
            check_name("learner", learner, LEARNERS)
        check_name("attack", self.attack, ATTACKS)
        if self.attacker is not None:
            check_name("attacker", self.attacker, ATTACKERS)
        check_name("precision", self.precision, ("auto", "float32", "bfloat16"))
        if ":" not in self.model:
            check_name("model", self.model, MODELS)
        if self.cosine is not None:
            check_name("cosine", self.cosine, ("per-tensor", "global"))
        for name in ("ratio", "eps", "step_size"):
            if (share := getattr(self, name)) is not None:
                check_number(flag(name), share, most=2 if name == "step_size" else 1)
        for name in ("lr", "strength"):
            if (number := getattr(self, name)) is not None:
                check_number(flag(name), number, zero=name == "strength")
        for name in _COUNTS:
            if (count := getattr(self, name)) is not None:
                check_count(flag(name), count, most=_MOST.get(name, inf))
        check_count("--first-seed", self.first_seed, least=0)

    @property
    def learners(self) -> list[str]:
        return self.learner.split("+")

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @property
    def data_settings(self) -> tuple[object, ...]:
        """Specs that agree in these run on the same arrays."""
        return (
            self.dataset,
            self.input_range,
            self.channels,
            self.image_size,
            self.train_rows,
            self.test_rows,
            self.holdout,
        )
