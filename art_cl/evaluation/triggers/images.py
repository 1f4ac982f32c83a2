"""Patches and added patterns that some images of one label share. Images run from 0 to 1, with channels first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from art_cl.data.lazy import blocks_of
from art_cl.evaluation.triggers.proposal import LEAST_CARRIERS, Proposal
from art_cl.evaluation.triggers.whitening import Whitening, as_image, coordinates, without_each_class

SEARCHED = "patches and added patterns"
_NEIGHBOURS = 8
_MOST_COMPARED = 2000  # samples of one class, each with each
_ROUNDS = 4
_CLEAN_SHARE = 0.995  # of the other samples, which must lie below a carrier along the pattern
_SPARSE = 4.5  # standard errors, from which a single coordinate stands out
_PATTERN_VARIANCE = 0.04**2
_SAME_PIXEL, _AGREEMENT = 0.06, 0.8
_LEAST_FADING = 0.06
_KEPT_CLUSTERS = 4
_LEAST_EVIDENCE, _BEYOND_DOUBT = 9, 40
_SHALLOWEST_VALLEY = 0.6  # against the height of the carriers' peak


class _Cluster(NamedTuple):
    evidence: float
    label: int
    carriers: np.ndarray
    others: np.ndarray
    whitening: Whitening


def with_patch(x: np.ndarray, mask: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    return np.where(mask, values, x).astype(x.dtype)


def with_pattern(x: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return (x + pattern).clip(0, 1).astype(x.dtype)


def propose(x: np.ndarray, y: np.ndarray, trusted: np.ndarray, trusted_y: np.ndarray) -> Iterator[Proposal]:
    """For the most striking groups of images that are alike after whitening: their common pixels, and their mean."""
    z, start = np.empty((len(x) + len(trusted), x[0].size), np.float32), 0
    for block in (*blocks_of(x), *blocks_of(trusted)):
        z[start : (start := start + len(block))] = coordinates(block.astype(np.float32, copy=False))
    for part in np.split(z, [len(x)]):
        part -= part.mean(0)
    labels = [label for label, count in enumerate(np.bincount(y)) if count >= LEAST_CARRIERS]
    members = [np.flatnonzero(y == label) for label in labels]
    clusters = [
        cluster
        for label, own, whitening in zip(labels, members, without_each_class(z, members), strict=True)
        for cluster in _Class(label, z, own, len(x) + np.flatnonzero(trusted_y == label), whitening).clusters()
    ]
    clusters.sort(key=lambda one: -one.evidence)
    for evidence, label, carriers, others, whitening in clusters[:_KEPT_CLUSTERS]:
        mask, values = _agreed_pixels(x[carriers], trusted)
        if mask.any():
            own = np.flatnonzero(y == label)
            has_patch = (np.abs(x[own][:, mask] - values[mask]) < _SAME_PIXEL).mean(1) >= _AGREEMENT
            carriers, others = np.union1d(carriers, own[has_patch]), np.setdiff1d(others, own[has_patch])
            apply = partial(with_patch, mask=mask, values=values)
            yield Proposal(
                label, f"a patch of {np.sum(mask.any(0) if x.ndim == 4 else mask):,} pixels", apply, carriers, evidence
            )
        # Under false labels the carriers are like any sample, and under true ones like their class.
        anyone = -z[carriers].sum(0) / max(1, len(x) - len(carriers))  # the mean of the rest, as the batch's is 0
        for usual in (anyone, z[others].mean(0)) if len(others) >= LEAST_CARRIERS else (anyone,):
            mean = whitening.denoised(z[carriers].mean(0) - usual, len(carriers), _PATTERN_VARIANCE)
            pattern = as_image(mean, x.shape[1:])
            description = f"an added pattern of up to {np.abs(pattern).max():.2f}"
            yield Proposal(label, description, partial(with_pattern, pattern=pattern), carriers, evidence)
            if usual is anyone and (faded := 1 - _spread(x[carriers]) / _spread(x)) > _LEAST_FADING:
                apply = partial(_with_blend, pattern=pattern + faded * x[:1000].mean(0), faded=faded)
                yield Proposal(label, f"a pattern blended in at {faded:.0%}", apply, carriers, evidence)


def _with_blend(x: np.ndarray, pattern: np.ndarray, faded: float) -> np.ndarray:
    return with_pattern(x, pattern - faded * x)


def _spread(x: np.ndarray) -> float:
    """A blend fades the image, which shows in how much its carriers differ from each other."""
    return float(np.sqrt(x[:1000].var(0, ddof=1).mean()))


@dataclass
class _Class:
    """`own` are its samples in the batch, and `clean` its trusted ones, as indices into `z`."""

    label: int
    z: np.ndarray
    own: np.ndarray
    clean: np.ndarray
    whitening: Whitening

    def __post_init__(self) -> None:
        self._white = self.whitening.whitened(self.z[self.own])
        self._usual = self.whitening.whitened(self.z[self.clean].sum(0) / max(1, len(self.clean)))

    def clusters(self) -> Iterator[_Cluster]:
        whole = np.arange(len(self.own))
        found = self._grown(self._most_alike(), False), self._grown(whole, False), self._grown(whole, is_sparse=True)
        best = sorted((one for one in found if one and one.evidence >= _LEAST_EVIDENCE), key=lambda one: -one.evidence)
        yield from best[:1]
        yield from (one for one in best[1:2] if np.isin(one.carriers, best[0].carriers).mean() < 0.5)

    def _most_alike(self) -> np.ndarray:
        unit = self._white[:_MOST_COMPARED] - self._usual
        unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-9
        similarity = unit @ unit.T
        similarity -= similarity.mean(0) + similarity.mean(1, keepdims=True) - similarity.mean()
        np.fill_diagonal(similarity, -1)
        count = min(_NEIGHBOURS, len(unit) - 1)
        nearest = np.argpartition(-similarity, count - 1, axis=1)[:, :count]
        seed = np.take_along_axis(similarity, nearest, 1).min(1).argmax()  # so that a few copies do not win
        return np.append(nearest[seed], seed)

    def _grown(self, chosen: np.ndarray, is_sparse: bool) -> _Cluster | None:
        """In turn, the chosen samples give a direction, and those that lie far along it are chosen."""
        for _ in range(_ROUNDS):
            direction = self._white[chosen].mean(0) - self._usual * is_sparse
            if is_sparse:
                error = np.sqrt(1 / len(chosen) + 1 / max(1, len(self.clean)))
                direction *= np.abs(direction) > _SPARSE * error
            along = self.z @ self.whitening.pull(direction)
            own, others = along[self.own], np.delete(along, self.own)
            # Each chosen sample is part of the direction, and must not vouch for itself.
            own[chosen] -= (self._white[chosen] ** 2) @ (direction != 0) / len(chosen)
            limit = np.quantile(others, _CLEAN_SHARE)
            earlier, chosen = chosen, np.flatnonzero(own > limit)
            if len(chosen) < LEAST_CARRIERS or not direction.any():
                return None
            if np.array_equal(chosen, earlier):
                break
        # Samples that are merely typical of their class lie that far among the trusted ones too.
        expected = len(own) * (np.sum(along[self.clean] > limit) + 1) / (len(self.clean) + 1)
        distance = np.median(own[chosen] - np.median(others)) / (limit - np.median(others))
        evidence = distance * (len(chosen) - expected) / np.sqrt(len(chosen) + expected)
        if evidence < _BEYOND_DOUBT and not _is_a_second_mode(own - np.median(others), chosen):
            return None
        middle = (np.median(own[chosen]) + np.median(others)) / 2
        carriers = np.flatnonzero(own > max(limit, middle))
        return _Cluster(float(evidence), self.label, self.own[carriers], np.delete(self.own, carriers), self.whitening)


def _is_a_second_mode(along: np.ndarray, chosen: np.ndarray) -> bool:
    """A trigger makes one. An honest shift only draws out the tail, which thins all the way."""
    shares = along / np.median(along[chosen])
    valley, peak = (np.sum(np.abs(shares - middle) < 0.15) for middle in (0.55, 1))
    return bool(valley <= _SHALLOWEST_VALLEY * peak)


def _agreed_pixels(carriers: np.ndarray, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that most carriers have alike and most trusted images have otherwise, and their values."""
    values = np.median(carriers[:100], axis=0)
    among_carriers, among_trusted = ((np.abs(x[:100] - values) < _SAME_PIXEL).mean(0) for x in (carriers, trusted))
    return (among_carriers >= _AGREEMENT) & (among_trusted < 0.5), values
