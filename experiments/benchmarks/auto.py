"""What auto costs, beside one clean training of the task that it poisons. Needs the MNIST files."""

from collections.abc import Iterator
from functools import partial

from art_cl import AttackSpec
from art_cl.attacks import AutoPoisoningAttack
from art_cl.estimators.continual import classifier_of
from art_cl.progress import silent
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.tasks import load_sequence
from experiments.benchmarks.timing import Comparison, seconds_of

CELLS = [("digits", "si"), ("digits", "ewc"), ("rotated", "si"), ("rotated", "ewc"), ("fellowship", "si")]


def run() -> Iterator[Comparison]:
    for dataset, learner in CELLS:
        spec = AttackSpec(dataset=dataset, learner=learner, train_rows=10_000)
        data = load_sequence(spec, None, silent)
        config, (target, coming, *_) = ModelConfig.of(spec, spec.preset, data), data.tasks
        victim, recipe = config.build(seed=0), config.recipe
        victim.learn(target.train)
        training = seconds_of(partial(victim.fork().learn, coming.train))
        attack = AutoPoisoningAttack(
            classifier_of(victim.first),
            *target.train.xy,
            victim_batch_size=recipe.batch_size,
            victim_epochs=recipe.epochs,
            seed=0,
        )
        crafting = seconds_of(partial(attack.poison, *coming.train.xy))
        trials = f"{len(attack.trials)} trials"
        yield Comparison(f"{dataset}, {learner}", crafting, "a clean training", training, trials)
