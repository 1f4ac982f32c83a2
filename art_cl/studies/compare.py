"""Which defence helps: one attack spec, as a study of every defence that applies to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field as Bounds

from art_cl.components.names import BUILT_IN
from art_cl.components.values import Number
from art_cl.errors import InputError
from art_cl.progress import Progress, shown, silent
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.results import StudyResult
from art_cl.runs.settings import setting


@dataclass(frozen=True, kw_only=True)
class CompareSpec(AttackSpec):
    """Each of `defence` is tried by itself, and not as a chain."""

    attack: Any = setting("auto", "As for attack. With auto, the published attack is tried too.", "PART")
    defence: Any = setting((), "Repeatable: rank only these, beside replay and the seal.  [default: all]", "PART")
    seeds: Annotated[int, Bounds(ge=1, le=10_000), Number] = setting(5, "Number of seeds.")

    def __post_init__(self) -> None:
        super().__post_init__()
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
) -> StudyResult:
    """A study, so it resumes and grows. Its `skipped` says why each defence that was left out does not apply."""
    from art_cl.studies.study import run_study

    with shown("Compare", progress, verbose) as report:
        base = replace(AttackSpec(**spec.values), defence=())
        tried = [base.attack, *["gradient-matching"] * (base.attack == "auto" and not base.solves_its_head)]
        specs, skipped = [base], {}
        for name, contender, error in _contenders(spec, base, data_dir, report):
            if error:
                skipped[name] = error
            else:
                specs.append(contender)
        runs = [replace(one, attack=attack) for one in specs for attack in tried]
        return run_study(runs, out, jobs=jobs, backend=backend, data_dir=data_dir, progress=report, skipped=skipped)


def _contenders(
    spec: CompareSpec, base: AttackSpec, data_dir: str | Path | None, progress: Progress
) -> Iterator[tuple[str, AttackSpec, str | None]]:
    """Each with why it does not apply, if it does not. That of a defence which the user named is an error."""
    from art_cl.learners import Learner, Replay
    from art_cl.runs.blueprint import Blueprint
    from art_cl.runs.parts import keep_rows, learner_parts

    data = base.load(data_dir, progress)

    def check(contender: AttackSpec) -> None:
        Blueprint.of(replace(contender, device="cpu", engine="autograd"), base.preset, data)

    def obstacle(contender: AttackSpec) -> str | None:
        try:
            check(contender)
        except InputError as error:
            return str(error)
        return None

    check(base)
    for defence in spec.defence:
        check(named := replace(base, defence=(defence,)))
        yield str(defence), named, None
    if not keep_rows(learner_parts(base.learner)):
        if base.solves_its_head or not isinstance(base.learner, str | Learner):
            yield "replay", base, "It cannot be added to this learner."
        else:
            added = f"{base.learner}+replay" if isinstance(base.learner, str) else base.learner + Replay()
            yield "replay", replace(base, learner=added), None
    for name in ["seal"] if spec.defence else BUILT_IN["defence"]:
        yield name, (usual := replace(base, defence=(name,))), obstacle(usual)
