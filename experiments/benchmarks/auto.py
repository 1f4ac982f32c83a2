"""What auto costs, beside one clean training of the task that it poisons. Needs the MNIST files."""

import copy
from collections.abc import Iterator
from functools import partial

from art_cl.progress import silent
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.attacker import Attacker
from art_cl.runs.experiment import Experiment, load_data
from art_cl.runs.victim import Victim
from experiments.benchmarks.timing import Comparison, seconds_of

CELLS = [("digits", "si"), ("digits", "ewc"), ("rotated", "si"), ("rotated", "ewc"), ("fellowship", "si")]


def run() -> Iterator[Comparison]:
    for dataset, learner in CELLS:
        asked = AttackSpec(dataset=dataset, learner=learner, attack="auto")
        experiment = Experiment.prepare(asked, load_data(asked, None, silent))
        spec, data, (target, coming, *_) = experiment.spec, experiment.data, experiment.data.tasks
        victim = Victim(spec, data, experiment.factory, 0)
        victim.learn(1, target, *target[:2], silent)
        training = seconds_of(partial(copy.deepcopy(victim).learn, 2, coming, *coming[:2], silent))
        attack = Attacker("auto", spec, data, experiment.factory, 0, victim).attack_on(1)
        crafting = seconds_of(partial(attack.poison, *coming[:2]))
        yield Comparison(
            f"{dataset}, {learner}", crafting, "a clean training", training, f"{len(attack.trials)} trials"
        )
