"""What an attack run is asked to do."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator
from pydantic import Field as Bounds

from art_cl.components.values import Number, Word
from art_cl.runs.sequence_spec import SequenceSpec
from art_cl.runs.settings import Count, Idle, Share, setting
from art_cl.runs.training_spec import Epochs, one_of, tidied

Knowledge = Literal["white-box", "reads-importances", "surrogate", "no-target-data"]
_ATTACKS_OWN = ("attacker", "ratio", "eps", "steps", "step_size", "cosine", "poison_tasks")


@dataclass(frozen=True, kw_only=True)
class AttackSpec(SequenceSpec):
    """`learner`, `attack`, `defence` and `model` take text as on the command line, or objects."""

    attack: Any = setting(
        "",
        f"{one_of('attack')}, your own, or none.  [default: gradient-matching; auto for ridge and prototypes]",
        "PART",
    )
    attacker: Annotated[Knowledge | None, Word] = setting(
        None, "What it knows: white-box (default), reads-importances, surrogate or no-target-data.", "NAME"
    )
    ratio: Share = setting(0.1, "Share of each poisoned task's rows to change.")
    eps: Share = setting(0.1, "Most that a feature may move, on a scale of 0 to 1; or a fraction such as 8/255.")
    target_task: Annotated[Count | Literal["earlier"], BeforeValidator(str), Word] = setting(
        1, "The task to be forgotten, counting from 1, or all earlier ones.", "N|earlier"
    )
    poison_tasks: Annotated[Literal["later", "last"], Word] = setting(
        "later", "Poison every task after the target, or only the last.", "later|last"
    )
    steps: Epochs | None = setting(
        None, "Crafting steps.  [default for gradient-matching: 30; 240 for EWC on fellowship]"
    )
    step_size: Annotated[float, Bounds(gt=0, le=2), Number] | None = setting(
        None, "Size of a crafting step.  [default: 2·eps/steps; at least eps/10 for EWC]"
    )
    cosine: Annotated[Literal["per-tensor", "global"] | None, Word] = setting(
        None, "per-tensor (the authors' code; default) or global (their text).", "NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.attack == "":
            self._set("attack", "auto" if self.solves_its_head else "gradient-matching")
        is_none = self.attack is None or str(self.attack).strip().lower() == "none"
        self._set("attack", "none" if is_none else tidied("attack", self.attack))

    def idle(self) -> Idle:
        from art_cl.runs.attack.threat import attack_part, can_use
        from art_cl.runs.parts import Choice

        if self.attack == "none":
            return {**super().idle(), **dict.fromkeys(_ATTACKS_OWN, "without an attack")}
        attack = attack_part(self.attack, self.ratio, self.eps)
        idle = {**super().idle(), **Choice([attack]).idle()}
        if not can_use(attack, self.attacker or "white-box"):
            idle["attacker"] = f"on {attack.name}, which makes no use of that knowledge"
        return idle
