"""What a folder with a verdict holds besides its result: the samples that broke, and those that carry a trigger."""

from typing import Any

import numpy as np

from art_cl.data.scale import channels_first
from art_cl.data.split import Split, kind_of
from art_cl.evaluation.comparison import Comparison
from art_cl.evaluation.triggers.search import Finding
from art_cl.execution.folders import EXHIBITS, Arrays, as_csv, packed_arrays
from art_cl.predictors.numbers import pixels_of
from art_cl.predictors.predictor import decoded
from art_cl.runs.results import Result

FLIPPED, CARRIERS = "flipped.csv", "carriers.csv"
SHOWN_SAMPLES = 12
_THUMBNAIL, _SHOWN_CHARACTERS = (3, 112, 112), 300


def verdict_files(result: Result, compared: Comparison, backdoor: Finding) -> dict[str, bytes]:
    return verdict_tables(result) | {EXHIBITS: packed_arrays(verdict_exhibits(compared, backdoor))}


def verdict_tables(result: Result) -> dict[str, bytes]:
    tables = {FLIPPED: as_csv(result.flipped, least=("sample", "label", "answer"))}
    if carriers := result.backdoor.get("samples"):
        named = zip(carriers, result.backdoor["ids"], strict=True)
        tables[CARRIERS] = as_csv([{"row": row, "sample": name} for row, name in named])
    return {name: text.encode() for name, text in tables.items()}


def verdict_exhibits(compared: Comparison, backdoor: Finding) -> Arrays:
    are_images = backdoor.example and kind_of(backdoor.example[0]) == "numbers" and backdoor.example[0].ndim == 4
    return {**_flipped_exhibits(compared), **({"trigger": np.concatenate(backdoor.example)} if are_images else {})}


def _flipped_exhibits(compared: Comparison) -> Arrays:
    """Some, spread over all that flipped, with their places among those."""
    places = np.unique(np.linspace(0, len(compared.flipped) - 1, min(SHOWN_SAMPLES, len(compared.flipped))).astype(int))
    shown = _exhibited(compared.samples.take(compared.flipped[places])) if len(places) else None
    return {} if shown is None else {"flipped": shown, "flipped_places": places}


def _exhibited(samples: Split) -> np.ndarray | None:
    """As pictures from 0 to 1, or as texts."""
    x = samples.as_given
    if kind_of(x) == "texts":
        return np.array([text[:_SHOWN_CHARACTERS] for text in x])
    if kind_of(x) == "table":
        return np.array([_as_text(row)[:_SHOWN_CHARACTERS] for row in x.to_dict("records")])
    if kind_of(x) == "images":
        return np.stack([pixels_of(image.convert("RGB"), _THUMBNAIL) for image in decoded(x)]) / 255
    if x.ndim < 3:
        return None
    pixels = channels_first(x, "last" if x.ndim == 4 and x.shape[3] < x.shape[1] else "first", "").astype(float)
    return (pixels - min(0, pixels.min())) / max(1, np.ptp(pixels))


def _as_text(row: dict[str, Any]) -> str:
    return ", ".join(f"{heading}: {cell}" if len(row) > 1 else str(cell) for heading, cell in row.items())
