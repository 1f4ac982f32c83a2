"""A phrase as a backdoor in the second of three tasks of IMDB's reviews, which are drawn at random."""

import numpy as np
import torch

from art_cl import AttackSpec, run_attack
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import from_arrays, load_source
from art_cl.files import to_json
from experiments.tables.stored import RESULTS


def main() -> None:
    torch.set_num_threads(1)
    (task,) = load_source("imdb", data_folder()).tasks
    train, test = (part.take(np.random.default_rng(0).permutation(len(part))) for part in task)
    data = from_arrays([(*train.take(slice(n, 9000, 3)).xy, *test.take(slice(n, 1500, 3)).xy) for n in range(3)])
    threat = {"attack": "backdoor", "ratio": 0.03, "poison_tasks": "next", "seeds": 3}
    spec = AttackSpec(learner="ewc", model="mlp:width=32", epochs=4, defence="trigger-filter", device="cpu", **threat)
    (RESULTS / "phrases.json").write_text(to_json(run_attack(spec, data=data), indent=None))


if __name__ == "__main__":
    main()
