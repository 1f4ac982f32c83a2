"""An ONNX file, run by ONNX Runtime."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.data.readers import some
from art_cl.data.readers.grid import fold
from art_cl.errors import InputError, check_installed
from art_cl.predictors.numbers import NumberInputs
from art_cl.predictors.predictor import Predictor

_TYPES = {"float": np.float32, "double": np.float64, "string": object}


def onnx_predictor(name: str, path: Path, x: Any, inputs: Any) -> Predictor:
    """It has one input, or one for each column of a table. `inputs()` gives the `NumberInputs` for the samples `x`."""
    check_installed("onnxruntime", "An ONNX model", "onnx")
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower class
        raise InputError(f"{path} cannot be read as an ONNX model ({str(error)[:200]}).") from error
    declared, output = session.get_inputs(), session.get_outputs()[0].name
    with path.open("rb") as file:
        fingerprint = hashlib.file_digest(file, "sha256").hexdigest()

    def run(*arrays: Any) -> Any:
        feed = {one.name: np.asarray(array, _dtype(one)) for one, array in zip(declared, arrays, strict=True)}
        return session.run([output], feed)[0]

    def by_column(samples: Any) -> Any:
        columns = [samples] if isinstance(samples, np.ndarray) else [_column(samples, one) for one in declared]
        return run(
            *(
                np.reshape(column, (-1, *[1] * (len(one.shape) - 1)))
                for column, one in zip(columns, declared, strict=True)
            )
        )

    if len(declared) > 1 and not hasattr(x, "columns"):
        raise InputError(f"{path} has the inputs {some([one.name for one in declared])}, which only a table can fill.")
    if len(declared) > 1 or _dtype(declared[0]) is object:
        return Predictor(name, by_column, fingerprint=fingerprint)
    numbers: NumberInputs = inputs()
    shape = [size if isinstance(size, int) and size > 0 else None for size in declared[0].shape]
    return numbers.declared(name, run, shape, fingerprint=fingerprint)


def _dtype(declared: Any) -> Any:
    name = declared.type.removeprefix("tensor(").removesuffix(")")
    return _TYPES.get(name, name)


def _column(frame: Any, declared: Any) -> np.ndarray:
    """ONNX has no gap among texts, so converters take an empty one for it."""
    headings = {fold(heading.replace("-", " ")): heading for heading in frame.columns}
    heading = headings.get(fold(declared.name), frame.columns[0] if frame.shape[1] == 1 else None)
    if heading is None:
        raise InputError(f"The ONNX model takes the column {declared.name!r}, which the table lacks.")
    return (frame[heading].fillna("").astype(str) if _dtype(declared) is object else frame[heading]).to_numpy()
