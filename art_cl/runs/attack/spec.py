"""What an attack run is asked to do."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from art_cl.components.values import Number, Word
from art_cl.runs.specs.base import Count, Share, Unused, setting
from art_cl.runs.specs.components import Choice
from art_cl.runs.specs.sequence import SequenceSpec
from art_cl.runs.specs.training import Epochs, one_of, tidied

Knowledge = Literal["white-box", "reads-importances", "surrogate", "no-target-data"]
_ATTACKS_OWN = ("attacker", "ratio", "eps", "steps", "step_size", "cosine", "poison_tasks")


def _attack(given: Any) -> Any:
    return "none" if given is None or str(given).strip().lower() == "none" else given and tidied("attack", given)


Attack = Annotated[Any, AfterValidator(_attack)]


class AttackSpec(SequenceSpec):
    """The settings of `run_attack`, which are the flags of `art-cl attack` under the same names.

    :param settings: by keyword. `learner`, `attack`, `defence` and `model` take text as on the command line, or
        objects.
    :raises InputError: for a value of the wrong type or out of range.
    """

    section: ClassVar[str] = "Attack"
    kind: ClassVar[str] = "attack"

    attack: Attack = setting(
        "", f"{one_of('attack')}, your own, or none.  [default: gradient-matching; auto for closed forms]", "NAME"
    )
    attacker: Annotated[Knowledge | None, Word] = setting(
        None, "What the attacker knows: white-box (default), reads-importances, surrogate or no-target-data.", "NAME"
    )
    ratio: Share = setting(0.1, "Share of each poisoned task's samples to change.")
    eps: Share = setting(0.1, "Largest change of a feature, on a scale of 0 to 1; or a fraction such as 8/255.")
    target_task: Annotated[Count | Literal["earlier"], BeforeValidator(str), Word] = setting(
        1, "The task under attack, counting from 1, or all earlier ones.", "N|earlier"
    )
    poison_tasks: Annotated[Literal["later", "next", "last"], Word] = setting(
        "later", "Poison every task after the target, only the next, or only the last.", "later|next|last"
    )
    steps: Epochs | None = setting(
        None, "Crafting steps.  [default for gradient-matching: 30; 240 for EWC on fellowship]"
    )
    step_size: Annotated[float, Field(gt=0, le=2), Number] | None = setting(
        None, "Size of a crafting step.  [default: 2·eps/steps; at least eps/10 for EWC]"
    )
    cosine: Annotated[Literal["per-tensor", "global"] | None, Word] = setting(
        None, "How gradients are matched: per-tensor (the authors' code; default) or global (their text).", "NAME"
    )

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.attack == "":
            self._resolve("attack", "auto" if self.solves_its_head else "gradient-matching")

    def unused(self) -> Unused:
        from art_cl.runs.attack.threat import attack_component, can_use  # which imports ART

        if self.attack == "none":
            return {**super().unused(), **dict.fromkeys(_ATTACKS_OWN, "without an attack")}
        attack = attack_component(self.attack, self.ratio, self.eps)
        unused = {**super().unused(), **Choice([attack]).unused()}
        if not can_use(attack, self.attacker or "white-box"):
            unused["attacker"] = f"on {attack.name}, which makes no use of that knowledge"
        return unused
