"""What runs return: the dictionary of a `result.json`, checked against the pydantic model of its kind."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from art_cl import kinds
from art_cl.data.tasks import DataFacts
from art_cl.errors import InputError
from art_cl.execution.software import versions
from art_cl.files import to_json

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
RESULT = "result.json"
Figures = dict[str, Any]


class Schema(BaseModel):
    """A field's default, or a validator that runs before, gives an older result the keys that it lacks."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    format: Literal[1] = 1
    kind: str

    def rows(self) -> Iterator[Figures]:
        """Those of one long table."""
        raise NotImplementedError


class RunSchema(Schema):
    spec: Figures
    versions: dict[str, str]
    device: str
    precision: str
    data: DataFacts

    def rows(self) -> Iterator[Figures]:
        settings = {name: " ".join(map(str, one)) if isinstance(one, list) else one for name, one in self.spec.items()}
        return ({"kind": self.kind, **settings, **row} for row in self.figures())

    def figures(self) -> Iterator[Figures]:
        raise NotImplementedError


class Result(dict[str, Any]):
    """The content of a `result.json`, whose keys are attributes too. Equality ignores `seconds`."""

    @classmethod
    def of(cls, content: Mapping[str, Any], **more: Any) -> Self:
        """Check a result, and bring it up to date.

        :param content: its keys, with `kind` among them.
        :param more: further keys.
        :return: the result.
        """
        return cls(kinds.find(content["kind"], "schema").model_validate({**content, **more}))

    def rows(self) -> Iterator[Figures]:
        """Lay the figures out as one long table.

        :return: its rows, each with every setting.
        """
        return kinds.find(self["kind"], "schema").model_construct(**self).rows()

    @property
    def accepted(self) -> bool:
        """Whether the update passed, for a result with a verdict."""
        return self.verdict == "accept"

    def to_frame(self) -> "pd.DataFrame":
        """As `rows`, for pandas.

        :return: one long table, with every setting as a column.
        """
        import pandas as pd

        return pd.DataFrame(self.rows())

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and {**self, "seconds": None} == {**other, "seconds": None}

    def __ne__(self, other: object) -> bool:
        return not self == other


def heading(kind: str, spec: Figures, data: DataFacts) -> Figures:
    """What the result of every run begins with."""
    machine = {"versions": dict(versions()), "device": spec["device"], "precision": spec.get("precision", "float64")}
    return {"kind": kind, "spec": json.loads(to_json(spec)), **machine, "data": data}


def read_result(place: str | Path) -> Result:
    """Read what any command of this or an earlier release has stored.

    :param place: its folder, or a JSON file of its own.
    :return: the result, with the keys that newer releases add.
    :raises InputError: if there is none, or it is damaged.
    """
    path = Path(place) if Path(place).is_file() else Path(place, RESULT)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{place} holds no readable {RESULT} of art-cl's.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT or "kind" not in content:
        raise InputError(f"{path} is not an art-cl result in format {FORMAT}.")
    try:
        return Result.of(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged ({'.'.join(map(str, fault['loc']))}: {fault['msg']}).") from error
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def scalars(figures: Mapping[str, Any]) -> Figures:
    return {key: value for key, value in figures.items() if not isinstance(value, list | dict)}
