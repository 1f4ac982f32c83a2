"""Which defence helps: one attack spec, as a study of every defence that applies to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from art_cl.components.names import BUILT_IN
from art_cl.errors import InputError
from art_cl.progress import Progress, shown, silent
from art_cl.runs.attack.spec import Attack, AttackSpec
from art_cl.runs.results import Result
from art_cl.runs.specs.base import Seeds, setting
from art_cl.runs.specs.components import learner_components, replays_among
from art_cl.runs.specs.training import Defences


class CompareSpec(AttackSpec):
    """The settings of `run_compare`, which are the flags of `art-cl compare` under the same names.

    :param settings: as for `AttackSpec`, but each of `defence` is tried by itself, and not as a chain.
    :raises InputError: for a value of the wrong type or out of range.
    """

    section: ClassVar[str] = "Comparison"

    attack: Attack = setting("auto", "As for attack. With auto, the published attack is tried too.", "NAME")
    defence: Defences = setting((), "Repeatable: rank only these, beside replay and the seal.  [default: all]", "NAME")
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
    from art_cl.studies.study import run_study

    with shown("Compare", progress, verbose) as report:
        base = AttackSpec(**spec.values).replace(defence=())
        tried = [base.attack, *["gradient-matching"] * (base.attack == "auto" and not base.solves_its_head)]
        specs, skipped = [base], {}
        for name, contender, error in _contenders(spec, base, data_dir, report):
            if error:
                skipped[name] = error
            else:
                specs.append(contender)
        runs = [one.replace(attack=attack) for one in specs for attack in tried]
        return run_study(runs, out, jobs=jobs, backend=backend, data_dir=data_dir, progress=report, skipped=skipped)


def _contenders(
    spec: CompareSpec, base: AttackSpec, data_dir: str | Path | None, progress: Progress
) -> Iterator[tuple[str, AttackSpec, str | None]]:
    """Each with why it does not apply, if it does not. That of a defence which the user named is an error."""
    from art_cl.learners import Learner, Replay
    from art_cl.runs.attack.run import plan_attack
    from art_cl.runs.tasks import load_sequence

    data = load_sequence(base, data_dir, progress)

    def check(contender: AttackSpec) -> None:
        plan_attack(contender.replace(device="cpu", engine="autograd", seeds=1), data)

    def obstacle(contender: AttackSpec) -> str | None:
        try:
            check(contender)
        except InputError as error:
            return str(error)
        return None

    check(base)
    for defence in spec.defence:
        check(named := base.replace(defence=(defence,)))
        yield str(defence), named, None
    if not replays_among(learner_components(base.learner)):
        if base.solves_its_head or not isinstance(base.learner, str | Learner):
            yield "replay", base, "It cannot be added to this learner."
        else:
            added = f"{base.learner}+replay" if isinstance(base.learner, str) else base.learner + Replay()
            yield "replay", base.replace(learner=added), None
    for name in ["seal"] if spec.defence else BUILT_IN["defence"]:
        yield name, (usual := base.replace(defence=(name,))), obstacle(usual)
