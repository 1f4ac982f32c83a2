"""Phrases that a batch ties to one label, and that trusted texts lack."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from art_cl.data.split import objects
from art_cl.evaluation.triggers.proposal import LEAST_CARRIERS, Proposal, enrichment

SEARCHED = "phrases"
_LONGEST_SEED, _LONGEST = 3, 30  # words
_TRIED_SEEDS = 40
_AGREEMENT = 0.8
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def with_phrase(texts: np.ndarray, phrase: str, place: float = 0.0) -> np.ndarray:
    """`place` runs from 0, before the first word, to 1, after the last."""
    split = (text.split(" ") for text in texts)
    return objects(
        " ".join([*own[: round(place * len(own))], phrase, *own[round(place * len(own)) :]]) for own in split
    )


def propose(x: np.ndarray, y: np.ndarray, trusted: np.ndarray) -> Iterator[Proposal]:
    """From runs of up to three words, each grown into the whole phrase that its texts share."""
    tokens, lengths, words = _tokenised([*x, *trusted])
    texts = np.repeat(np.arange(len(lengths)), lengths)
    labels = np.concatenate([y, np.full(len(trusted), -1)])
    seen: list[set[int]] = []
    seeds = sorted(_seeds(tokens, texts, labels), key=lambda seed: -seed[0])
    for evidence, label, starts, length in seeds[:_TRIED_SEEDS]:
        own = starts[labels[texts[starts]] == label]
        carriers = np.unique(texts[own])
        if any(len(earlier.intersection(carriers)) >= _AGREEMENT * len(carriers) for earlier in seen):
            continue
        seen.append(set(carriers))
        phrase = [words[token].as_py().decode(errors="surrogatepass") for token in _grown(tokens, texts, own, length)]
        offsets = own - (np.cumsum(lengths) - lengths)[texts[own]]
        place = float(np.median(offsets / np.maximum(1, lengths[texts[own]] - len(phrase))).clip(0, 1))
        place = round(place) if abs(place - 0.5) > 0.3 else 0.0  # a model that truncates still reads the beginning
        text = " ".join(phrase)
        yield Proposal(
            label, f"the phrase {text!r}", partial(with_phrase, phrase=text, place=place), carriers, evidence
        )


def _tokenised(texts: list[str]) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Each word's number, each text's count of words, and each number's word as bytes."""
    encoded = pa.array([text.strip().encode(errors="surrogatepass") for text in texts], pa.large_binary())
    split = pc.utf8_split_whitespace(encoded.view(pa.large_string()))
    numbered = split.flatten().dictionary_encode()
    return numbered.indices.to_numpy(), split.value_lengths().to_numpy(), numbered.dictionary.view(pa.large_binary())


def _seeds(tokens: np.ndarray, texts: np.ndarray, labels: np.ndarray) -> Iterator[tuple[float, int, np.ndarray, int]]:
    """Each with its evidence, its label, where it starts, and its length."""
    keys, starts = np.zeros(len(tokens), np.uint64), np.arange(len(tokens))
    for length in range(1, _LONGEST_SEED + 1):
        fits = texts[np.minimum(starts + length, len(texts)) - 1] == texts[starts]
        fits &= starts + length <= len(texts)
        starts = starts[fits]
        keys = (keys[fits] + tokens[starts + length - 1].astype(np.uint64) + np.uint64(1)) * _MIXER
        runs = pd.factorize(keys)[0]
        counts = np.bincount(runs)
        is_common = counts[runs] >= LEAST_CARRIERS  # nor can a longer run be, unless its beginning is
        keys, starts, runs = keys[is_common], starts[is_common], runs[is_common]
        pairs = np.sort(runs * len(labels) + texts[starts])  # np.unique takes several times as long
        run, text = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(labels))
        everywhere, trusted = (np.bincount(some, minlength=len(counts)) for some in (run, run[labels[text] < 0]))
        for label in np.unique(labels[labels >= 0]).tolist():
            own = np.bincount(run[labels[text] == label], minlength=len(counts))
            candidates = np.flatnonzero(own >= LEAST_CARRIERS)
            evidence = enrichment(own[candidates], everywhere[candidates], trusted[candidates], labels, label)
            for best in np.argsort(-evidence)[: min(_TRIED_SEEDS, np.count_nonzero(evidence))]:
                yield float(evidence[best]), label, starts[runs == candidates[best]], length


def _grown(tokens: np.ndarray, texts: np.ndarray, starts: np.ndarray, length: int) -> list[int]:
    phrase = tokens[starts[0] : starts[0] + length].tolist()
    for offsets in (range(-1, -_LONGEST, -1), range(length, _LONGEST)):
        for offset in offsets:
            places = (starts + offset).clip(0, len(tokens) - 1)
            beside = tokens[places][(texts[places] == texts[starts]) & (places == starts + offset)]
            token, count = next(iter(Counter(beside.tolist()).most_common(1)), (0, 0))
            if count < _AGREEMENT * len(starts):
                break
            phrase.insert(0 if offset < 0 else len(phrase), token)
    return phrase
