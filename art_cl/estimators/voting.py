"""The radii of a continual model that votes, and the check that no training sample can move what its voters share."""

import numpy as np
import torch

from art_cl.certificates.votes import UNSURE, radii, radii_by_rank
from art_cl.data.lazy import at_once
from art_cl.data.split import Split
from art_cl.errors import InputError
from art_cl.estimators.ensemble import votes_of
from art_cl.estimators.independence import TIE, check_independent, tolerance
from art_cl.estimators.member import Member
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.goals import Goal
from art_cl.learners import KNN, KthNeighbour
from art_cl.learners.closed_form import Vote, solved_head
from art_cl.training.batches import SAMPLES_AT_ONCE

_COSINE_SLACK = TIE / 4  # a thousand times float32's rounding


def check_can_certify(model: ContinualModel) -> None:
    """For before any training."""
    member, steps = model.first, model.first.preprocessing
    if len(model.members) == 1 and not member.learner.votes:
        raise InputError("Only a vote has a radius: use knn, kth-neighbour or the defence deep-partition-ensemble.")
    if (
        model.seals
        or model.has_filters
        or (model.chain and model.chain.has_trainer)
        or steps.defences
        or steps.postprocessors
    ):
        raise InputError("A radius covers no other defence, since poison could sway all voters through it.")
    if model.knows_first_task:
        raise InputError("A radius cannot cover the samples that your --weights were trained on.")
    if member.precision != "float32":
        raise InputError("A radius needs --precision float32.")
    if len(model.members) > 1 and member.scenario != "domain":
        raise InputError(
            "One wrong label changes every member's heads, so an ensemble has a radius only in the domain scenario."
        )
    head = solved_head(member.model)
    if (
        len(model.members) == 1
        and head
        and any(one.requires_grad for one in set(member.model.parameters()) - set(head.parameters()))
    ):
        raise InputError(
            "Poison could move the trained layers before the vote; use --model fixed, or a frozen backbone."
        )


def certified_radius(model: ContinualModel, x: np.ndarray, task: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's answer, and its radius."""
    check_can_certify(model)
    if not model.tasks_seen or model.first.history.fits_in_task:
        raise InputError("A radius is that of a model whose tasks have all ended; call end_task or fit_task first.")
    if len(model.members) > 1:
        return _among_members(model, x, task)
    check_independent(model.features, model.first.model, x)
    answers = model.predict(x, task, SAMPLES_AT_ONCE).argmax(axis=1)
    blocks = (slice(start, start + at_once(x)) for start in range(0, len(x), at_once(x)))
    return answers, np.concatenate([_at_the_head(model.first, x[block], answers[block], task) for block in blocks])


def withstood(model: ContinualModel, goal: Goal, test: Split, task: int) -> np.ndarray:
    """For each of the goal's samples, how much poison cannot make it succeed. The goal must go by the answer alone."""
    samples = goal.samples(test)
    model.first.store_features(samples.x)
    answers, radius = certified_radius(model, samples.x, task)
    return np.where(goal.is_met(answers[:, None] == np.arange(model.first.nb_classes), samples), UNSURE, radius)


def voters_of(model: ContinualModel) -> str:
    """Only among `neighbours` does a replaced sample count once."""
    learner = model.first.learner
    if len(model.members) == 1 and isinstance(learner, KNN | KthNeighbour):
        return "neighbours" if isinstance(learner, KNN) else "ranks"
    return "partitions"


@torch.no_grad()
def _at_the_head(member: Member, x: np.ndarray, answers: np.ndarray, task: int | None) -> np.ndarray:
    head, learner, answering = solved_head(member.model), member.learner, member.answering_task(task)
    assert head is not None
    with (network := member.network()).evaluating():
        z = head.unit(head.features_of(network, member.preprocessing.for_prediction(member.as_input(x))))
    # Other tasks' samples may take seats, but their classes do not compete.
    is_out = member.history.heads.head_of(member.nb_classes) != answering - 1 if answering else []
    if isinstance(learner, KthNeighbour):
        ranked = learner.ranked(head.memory, z, member.nb_classes, 2 * learner.k).cpu().numpy()
        ranked[:, is_out] = -np.inf
        return radii_by_rank(answers, ranked, learner.k, _COSINE_SLACK)
    assert isinstance(learner, Vote)
    bounds = learner.tally(head.memory, z, member.nb_classes, _COSINE_SLACK)
    bounds[..., is_out] = 0
    return radii(answers, *bounds)


def _among_members(model: ContinualModel, x: np.ndarray, task: int | None) -> tuple[np.ndarray, np.ndarray]:
    """A member near a tie may vote for any class that is."""
    first = model.first
    check_independent(lambda some: first.predict(some, task, SAMPLES_AT_ONCE), first.model, x)
    fewest, most, answers = *np.zeros((2, len(x), first.nb_classes), dtype=int), []
    for member in model.members:
        scores = member.predict(x, task, SAMPLES_AT_ONCE)
        is_possible = scores >= scores.max(axis=1, keepdims=True) - 2 * tolerance(scores)
        most += is_possible
        fewest += is_possible & (is_possible.sum(axis=1, keepdims=True) == 1)
        answers.append(scores.argmax(axis=1))
    answer = votes_of(answers, first.nb_classes).argmax(axis=1)
    return answer, radii(answer, fewest, most)
