"""What outside samples gain under a vote's certificate, with and without a domain map that a few trusted ones fit."""

from functools import partial
from typing import Any

import numpy as np
import torch

from art_cl.certificates.votes import median_radius
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import load_source
from art_cl.data.sampling import stratified_order
from art_cl.data.split import Split
from art_cl.defences import DomainAdversarialDefence
from art_cl.learners import KthNeighbour
from art_cl.models import fixed
from art_cl.models.hubs import source_of
from art_cl.models.text_encoders import text_features
from experiments.fixed_features import radii_of
from experiments.resumable import kept_in

OUTSIDE, TEST, POISONED, SEEDS = 10_000, 2000, 100, 3
ENCODER = "intfloat/e5-small-v2"


@torch.no_grad()
def fixed_features(x: np.ndarray) -> np.ndarray:
    if x.dtype == object:
        return 2 * text_features(source_of("hf", ENCODER), x, torch.device("cpu")) - 1
    return torch.cat([*map(fixed(x.shape[1:], 2)[:-1], torch.tensor(x).split(200))]).numpy()  # type: ignore[index]


def trial(train: Split, test: Split, target: Split, trusted: int, seed: int) -> dict[str, Any]:
    """Alone, trusted samples answer by the third neighbour, or by the map's own head.

    Together, k is a third of a class.
    """
    train = train.take(stratified_order(train.y, seed)[: trusted + OUTSIDE])
    defence = DomainAdversarialDefence(x_target=target.x, y_target=target.y, map_share=0.8, seed=seed, device="cpu")
    defence.fit(*train.take(slice(trusted)).xy)
    record: dict[str, Any] = {}
    for name, features in (("without", np.asarray), ("with", defence().features)):
        x, x_test = features(train.x), features(test.x)
        alone = radii_of(KthNeighbour(3), x[:trusted], train.y[:trusted], x_test, test.y)
        radius = radii_of(KthNeighbour(len(train) // (3 * (train.y.max() + 1))), x, train.y, x_test, test.y)
        shares = (float(np.mean(flags)) for flags in (alone >= 0, radius >= 0, radius >= POISONED))
        record[name] = dict(zip(("alone", "together", "certified"), shares, strict=True))
        record[name]["median_radius"] = median_radius(radius)
    record["with"]["alone"] = float(np.mean(defence().predict(test.x).argmax(1) == test.y))
    return record


def main() -> None:
    torch.set_num_threads(1)
    kept = kept_in("mapped_votes")
    for name, target_name in (("imdb", "mnist17"), ("mnist", "digits")):
        data = load_source(name, data_folder()).reduced(2 * OUTSIDE, holdout=False, test_rows=TEST)
        train, test = data.tasks[0].with_x(fixed_features)
        target = load_source(target_name, data_folder()).tasks[0].train
        for trusted in (100, 500):
            for seed in range(SEEDS):
                kept(
                    {"data": name, "trusted": trusted, "seed": seed}, partial(trial, train, test, target, trusted, seed)
                )


if __name__ == "__main__":
    main()
