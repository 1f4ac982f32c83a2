"""Which defence helps: one attack spec, as a study of every defence that applies to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from art_cl.components.names import BUILT_IN
from art_cl.components.values import Number
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.progress import Progress, reporting, silent
from art_cl.runs.attack.spec import Attack, AttackSpec
from art_cl.runs.results import Result
from art_cl.runs.specs.base import Seeds, setting
from art_cl.runs.specs.components import learner_components, replays_among
from art_cl.runs.specs.training import Defences
from art_cl.studies.ranking import leaders, rankings


class CompareSpec(AttackSpec):
    """The settings of `run_compare`, which are the flags of `art-cl compare` under the same names.

    :param settings: as for `AttackSpec`, but each of `defence` is tried by itself, and not as a chain.
    :raises InputError: for a value of the wrong type or out of range.
    """

    section: ClassVar[str] = "Comparison"

    attack: Attack = setting("auto", "As for attack. With auto, the published attack is tried too.", "NAME")
    defence: Defences = setting((), "Repeatable: rank only these, beside replay and the seal.  [default: all]", "NAME")
    backdoor_ratio: Annotated[float, Field(ge=0, le=1), Number] = setting(
        0.03, "Share of the next task that carries a trigger, for the ranking against backdoors; 0 leaves that out."
    )
    seeds: Seeds = setting(5, "Number of seeds.")

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if self.attack == "none":
            raise InputError("Defences are ranked under an attack, so --attack none leaves nothing to compare.")


def run_compare(
    spec: CompareSpec,
    out: str | Path,
    *,
    jobs: int | None = None,
    backend: str = "local",
    data_dir: str | Path | None = None,
    progress: Progress = silent,
    verbose: bool = False,
) -> Result:
    """Try every defence against an attacker who knows it, as `art-cl compare` does.

    :param spec: the settings.
    :param out: the folder of the study, in which it resumes and grows.
    :param jobs: runs at a time; by default one a GPU, or one a core up to 8.
    :param backend: `local` for processes on this machine, or `ray`.
    :param data_dir: the folder of the built-in data sets.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :return: a study's result. Its `skipped` says why each defence that was left out does not apply.
    :raises InputError: for settings or data that cannot be used, before any training.
    """
    from art_cl.runs.tasks import load_sequence
    from art_cl.studies.study import run_study

    with reporting("Compare", progress, verbose) as report:
        base = AttackSpec(**{name: spec.values[name] for name in AttackSpec.listed()}).replace(defence=())
        data = load_sequence(base, data_dir, report)
        found = list(_contenders(spec, base, data))
        skipped = {name: error for name, _, error in found if error}
        contenders, threats = [base, *(one for _, one, error in found if not error)], _threats(spec, base, data)

        def study(specs: list[AttackSpec]) -> Result:
            runs = [one.replace(**threat) for threat in threats for one in specs]
            return run_study(runs, out, jobs=jobs, backend=backend, data_dir=data_dir, progress=report, skipped=skipped)

        result = study(contenders)
        chain = _chain_of_leaders(result, base)
        return study([*contenders, chain]) if chain and not _obstacle(chain, data) else result


def _threats(spec: CompareSpec, base: AttackSpec, data: Dataset) -> list[dict[str, Any]]:
    """Of the backdoors, `scattered` is made to evade the search for triggers."""
    attacks = [base.attack, *["gradient-matching"] * (base.attack == "auto" and not base.solves_its_head)]
    unused = dict.fromkeys(("attacker", "steps", "step_size", "cosine"))
    triggers = ["backdoor", *["backdoor:trigger=scattered"] * (len(data.input_shape) == 3)]
    backdoors = [{"attack": one, "ratio": spec.backdoor_ratio, "poison_tasks": "next", **unused} for one in triggers]
    are_wanted = spec.backdoor_ratio and not str(base.attack).startswith("backdoor")
    possible = [threat for threat in backdoors if are_wanted and not _obstacle(base.replace(**threat), data)]
    return [{"attack": attack} for attack in attacks] + possible


def _chain_of_leaders(result: Result, base: AttackSpec) -> AttackSpec | None:
    """The best defence against backdoors before the best against forgetting, if they differ."""
    forgetting, backdoors = leaders(rankings(result.runs))
    if not (forgetting and backdoors) or forgetting.name == backdoors.name or not isinstance(base.learner, str):
        return None
    specs = backdoors.run["spec"], forgetting.run["spec"]
    has_replay = any(run["replays"] for run in (backdoors.run, forgetting.run)) and not result.runs[0]["replays"]
    defences = tuple(defence for spec in specs for defence in spec["defence"])
    return base.replace(defence=defences, learner=base.learner + "+replay" * has_replay)


def _check(contender: AttackSpec, data: Dataset) -> None:
    from art_cl.runs.attack.run import plan_attack

    plan_attack(contender.replace(device="cpu", engine="autograd", seeds=1), data)


def _obstacle(contender: AttackSpec, data: Dataset) -> str | None:
    try:
        _check(contender, data)
    except InputError as error:
        return str(error)
    return None


def _contenders(spec: CompareSpec, base: AttackSpec, data: Dataset) -> Iterator[tuple[str, AttackSpec, str | None]]:
    """Each with why it does not apply, if it does not. That of a defence which the user named is an error."""
    from art_cl.learners import Learner, Replay

    _check(base, data)
    for defence in spec.defence:
        _check(named := base.replace(defence=(defence,)), data)
        yield str(defence), named, None
    if not replays_among(learner_components(base.learner)):
        if base.solves_its_head or not isinstance(base.learner, str | Learner):
            yield "replay", base, "It cannot be added to this learner."
        else:
            added = f"{base.learner}+replay" if isinstance(base.learner, str) else base.learner + Replay()
            yield "replay", base.replace(learner=added), None
    for name in ["seal"] if spec.defence else BUILT_IN["defence"]:
        yield name, (usual := base.replace(defence=(name,))), _obstacle(usual, data)
