"""The two models of a gate, with their outputs read as the data's classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from art_cl.data.labels import indices_of
from art_cl.data.readers import some
from art_cl.data.readers.frames import trimmed, why_texts
from art_cl.data.split import Split, kind_of, taken
from art_cl.errors import InputError
from art_cl.evaluation.outputs import Key, Outputs
from art_cl.evaluation.sanity import Alternative, Trial, balanced_indices
from art_cl.predictors.given import Loader
from art_cl.predictors.predictor import Predictor, outputs_of
from art_cl.progress import Meter, Tick, silent
from art_cl.runs.gate.evidence import Evidence
from art_cl.runs.gate.spec import GateSpec


@dataclass
class Pair:
    """The earlier model and the later one. `classes` grows by each answer that is no label of the data."""

    spec: GateSpec
    evidence: Evidence
    predictors: list[Predictor]
    classes: list[str]
    keys: Sequence[Key] = ()

    @classmethod
    def of(cls, spec: GateSpec, evidence: Evidence) -> Self:
        settings = ("model", "model_range", "normalise", "image_size", "channels", "encoding", "device")
        loader = Loader(
            evidence.test, evidence.classes, evidence.container, *(getattr(spec, name) for name in settings)
        )
        given = {"The earlier model": spec.before, "The updated model": spec.after}
        predictors = [loader.load(model, name) for name, model in given.items()]
        if (spec.normalise or spec.model_range) and not any(one.inputs for one in predictors):
            raise InputError("Both models get the samples untouched, so --normalise and --model-range have no effect.")
        if not evidence.test.x.size and not all(one.stored for one in predictors):
            raise InputError("The test set has labels but no samples, so both models must be stored predictions.")
        return cls(spec, evidence, [one.in_batches_of(spec.batch_size) for one in predictors], list(evidence.classes))

    def with_spaces_settled(self) -> Self:
        """A file's `a, b` may mean `b` or ` b`, as the model was trained. Only its answers can tell which."""
        evidence = self.evidence
        few = evidence.test.take(balanced_indices(evidence.test.y))
        if not self.can_run or kind_of(few.x) != "table" or trimmed(few.x).equals(few.x):
            return self

        def accuracy(samples: Split) -> float:
            try:
                before, _ = replace(self, evidence=replace(evidence, test=samples)).answers_to_test_set(silent)
            except InputError:
                return 0.0
            return float(np.mean(before == samples.y))

        if accuracy(few.with_x(trimmed)) <= accuracy(few):
            return self
        note = "The spaces around texts were left out, as the earlier model does better without them."
        return replace(self, evidence=replace(evidence.with_x(trimmed), notes=(*evidence.notes, note)))

    @property
    def can_run(self) -> bool:
        """Whether both can answer further samples."""
        return not any(one.stored for one in self.predictors)

    def answers_to_test_set(self, tick: Tick) -> list[np.ndarray]:
        """Some of each class come first, so that a model that does not fit the data is refused early."""
        test = self.evidence.test
        tried = balanced_indices(test.y)
        others = np.flatnonzero(np.bincount(tried, minlength=len(test)) == 0)
        meter = Meter.within(tick, len(test))
        try:
            outputs = outputs_of(self.predictors, test.x, tried, meter.begin("", len(tried)))
        except InputError as error:
            for cause in why_texts(test.x) if kind_of(test.x) == "table" else ():
                raise InputError(f"{str(error).removesuffix('.')}; {cause}.") from error
            raise
        self.keys = self._keys([one.stored or own for one, own in zip(self.predictors, outputs, strict=True)])
        self._check_earlier_model(outputs, tried)
        if len(others):
            rest = outputs_of(self.predictors, test.x, others, meter.begin("", len(others)))
            outputs = [Outputs.joined(parts) for parts in zip(outputs, rest, strict=True)]
            self.keys = self._keys(outputs)
        places = np.empty(len(test), dtype=int)
        places[np.concatenate([tried, others])] = np.arange(len(test))
        return [answers[places] for answers in map(self._indices, self.keys, outputs)]

    def answers(self, x: Any, tick: Tick = silent) -> list[np.ndarray]:
        return list(map(self._indices, self.keys, outputs_of(self.predictors, x, tick=tick)))

    def answers_of(self, which: int, x: Any) -> np.ndarray:
        """Of the earlier model, 0, or of the later, 1."""
        return self._indices(self.keys[which], *outputs_of([self.predictors[which]], x))

    def added_classes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Those that only the later model has. One that gives labels has those that it was seen to give."""
        known = [
            np.unique(answers) if key.names is None else indices_of(np.array(key.names), self.classes)
            for key, answers in zip(self.keys, (before, after), strict=True)
        ]
        return np.intersect1d(np.setdiff1d(known[1], known[0]), np.arange(len(self.evidence.classes)))

    def notes(self) -> list[str]:
        notes = [f"{one.name} gets its inputs {one.inputs}." for one in self.predictors if one.inputs]
        return notes + [
            f"{one.name}'s outputs are taken for {some(key.names, 20)}."
            for one, key in zip(self.predictors, self.keys, strict=True)
            if key.names and key.is_assumed
        ]

    def _keys(self, outputs: Sequence[Outputs]) -> list[Key]:
        (earlier, later), spec, classes = self.predictors, self.spec, self.evidence.classes
        tested = [classes[label] for label in np.flatnonzero(np.bincount(self.evidence.test.y))]
        is_of_tested = outputs[0].width == len(tested) and not (spec.classes or spec.classes_before)
        before = Key.of(
            outputs[0],
            earlier.labels,
            spec.classes_before or spec.classes,
            tested if is_of_tested else classes,
            earlier.name,
        )
        # The names that both models state may not be the data's, and may stand in another order.
        meant = dict(zip(earlier.labels, before.names or (), strict=False))
        stated, given = [meant.get(name, name) for name in later.labels], spec.classes
        added = (outputs[1].width or 0) - len(before.names or ())
        if before.names and added > 0 and not given and not all(map(str.isdecimal, classes)):
            unknown = [name for name in classes if name not in before.names]
            given = (*before.names, *unknown, *(f"output {len(before.names) + place}" for place in range(added)))
        after = Key.of(outputs[1], stated, given or (before.names or ()) * (added == 0), classes, later.name)
        if before.names and after.names:
            known = indices_of(np.array(tested), [*before.names, *after.names]) >= 0
            if lacking := [name for name, is_known in zip(tested, known, strict=True) if not is_known]:
                raise InputError(
                    f"Neither model has the class {some(lacking)}, only {some(after.names)}; see --classes."
                )
        return [before, after]

    def _indices(self, key: Key, outputs: Outputs) -> np.ndarray:
        names, places = key.read(outputs)
        self.classes += list(dict.fromkeys(np.array(names)[indices_of(np.array(names), self.classes) < 0].tolist()))
        return indices_of(np.array(names), self.classes)[places]

    def _check_earlier_model(self, outputs: Sequence[Outputs], tried: np.ndarray) -> None:
        """Two models that both miss their task lose nothing, which would read as safe."""
        earlier, key, test = self.predictors[0], self.keys[0], self.evidence.test
        before, after = map(self._indices, self.keys, outputs)
        is_old = ~np.isin(test.y[tried], self.added_classes(before, after) if key.names else [])
        x = taken(test.x, tried[is_old])

        def answers_under(prepare: Any, chosen: np.ndarray) -> np.ndarray:
            return self._indices(key, *outputs_of([replace(earlier, prepare=prepare)], x, chosen))

        others = [Alternative(flags, partial(answers_under, other)) for flags, other in earlier.alternatives(x)]
        described = self.evidence.sorted_order, earlier.inputs, not key.is_assumed, earlier.name
        Trial(before[is_old], test.y[tried[is_old]], self.evidence.classes, *described).check(others)
