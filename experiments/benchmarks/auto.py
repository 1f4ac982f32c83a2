"""What auto costs, beside one clean training of the task that it poisons. Needs the MNIST files."""

from collections.abc import Iterator
from functools import partial

from art_cl import AttackSpec
from art_cl.attacks import AutoPoisoningAttack
from art_cl.estimators.model import Lesson
from art_cl.progress import silent
from art_cl.runs.blueprint import Blueprint
from experiments.benchmarks.timing import Comparison, seconds_of

CELLS = [("digits", "si"), ("digits", "ewc"), ("rotated", "si"), ("rotated", "ewc"), ("fellowship", "si")]


def run() -> Iterator[Comparison]:
    for dataset, learner in CELLS:
        spec = AttackSpec(dataset=dataset, learner=learner, train_rows=10_000)
        data = spec.load(None, silent)
        blueprint, (target, coming, *_) = Blueprint.of(spec, spec.preset, data), data.tasks
        victim, recipe = blueprint.build(seed=0), blueprint.recipe
        victim.learn(Lesson.clean(*target[:2]))
        training = seconds_of(partial(victim.fork().learn, Lesson.clean(*coming[:2])))
        attack = AutoPoisoningAttack(
            victim.classifier, *target[:2], victim_batch_size=recipe.batch_size, victim_epochs=recipe.epochs, seed=0
        )
        crafting = seconds_of(partial(attack.poison, *coming[:2]))
        trials = f"{len(attack.trials)} trials"
        yield Comparison(f"{dataset}, {learner}", crafting, "a clean training", training, trials)
