"""What a gate is asked to do."""

from typing import Annotated, Any, ClassVar

from art_cl.runs.specs.base import Count, Device, PathAsText, Place, Unused, setting
from art_cl.runs.specs.reading import ReadingSpec
from art_cl.runs.specs.training import InputsSpec, Names
from art_cl.runs.specs.verdict import VerdictSpec

Given = Annotated[Any, PathAsText]


class GateSpec(VerdictSpec, InputsSpec, ReadingSpec):
    """The settings of `run_gate`, which are the flags of `art-cl gate` under the same names.

    :param settings: by keyword. `before` and `after` may also be any model that `gate` takes.
    :raises InputError: for a value of the wrong type or out of range.
    """

    section: ClassVar[str] = "Models and data"

    before: Given = setting(
        None,
        "The model that stands: a transformers, timm or PEFT folder or hub name, weights with --model, a .pt2 or .onnx "
        "file, file.py:function, or a table of predictions.",
        "MODEL",
    )
    after: Given = setting(None, "The updated model, in any of these forms.", "MODEL")
    old: Place | None = setting(
        None, "Your own held-out data. A training part, if there is one, is not tested.", "PATH"
    )
    new: Place | None = setting(None, "The batch that the update learnt, to search for a backdoor.", "PATH")
    model: str | None = setting(None, "The factory for bare weights, such as net.py:build or timm:resnet18.", "NAME")
    classes_before: Names = setting((), "As --classes, if the earlier model has another order.", "A,B,...")
    looks: Place | None = setting(None, "Count the verdicts on this test set here, so that all hold together.", "FILE")
    batch_size: Count | None = setting(None, "Samples that a model gets at once.")
    device: Device = setting("auto", "Where models from files run: auto, cpu, cuda, cuda:N or mps.", "NAME")

    def unused(self) -> Unused:
        if self.old is None:
            return dict.fromkeys(self.reading.keys() - {"channels", "image_size", "slice"}, "on samples in Python")
        unused = [
            self._unused_reading("data set", path, (), needs_training=False) for path in (self.old, self.new) if path
        ]
        return {name: reason for name, reason in unused[0].items() if name in unused[-1]}
