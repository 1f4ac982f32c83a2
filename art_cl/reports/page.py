"""A result folder to one self-contained page, with figure and table files beside it."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from art_cl import kinds
from art_cl.errors import InputError
from art_cl.execution.folders import EXHIBITS, Arrays, read_arrays
from art_cl.execution.store import FolderStore
from art_cl.owned_files import OwnedFiles
from art_cl.reports import naming, ranking_figures, study, sweep_figures, verdict
from art_cl.reports.paper import latex
from art_cl.reports.style import Picture
from art_cl.reports.tables import Table
from art_cl.runs.results import RESULT, read_result

Result = dict[str, Any]
PAGE = "report.html"
MAX_DETAILED_RUNS = 12
_LINE_WIDTH = 150  # characters of a table that fit in a window of 1,280 pixels


def write_report(folder: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` into a result folder. Returns the page.

    A file of the user's keeps its name, and ours then gets a number.
    """
    result = read_result(folder)
    try:
        content, tables = _content(result)
        pictures = write_figures(folder, result)
        flipped = list(verdict.flipped_tables(result, _exhibits(folder, result))) if "verdict" in result else []
    except (LookupError, TypeError) as error:
        raise InputError(f"{folder / RESULT} is damaged ({type(error).__name__}: {error}).") from error
    texts = {f"{table.name}.md": table.markdown() for table in tables}
    texts |= {f"{table.name}.tex": latex(table) for table in tables}
    _replace(folder, "tables", {name: text.encode() for name, text in texts.items()})
    pages = Environment(loader=PackageLoader("art_cl.reports", "."), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "shown": naming.shown}
    page = pages.get_template("page.html").render(**content, pictures=pictures, flipped=flipped, width=_LINE_WIDTH)
    return OwnedFiles(folder).write({PAGE: page.encode()})[PAGE]


def write_figures(folder: Path, result: Result) -> list[Picture]:
    pictures = list(_pictures(folder, result))
    files = {f"{one.name}.png": one.png for one in pictures} | {f"{one.name}.pdf": one.pdf for one in pictures}
    _replace(folder, "figures", files)
    return pictures


def _replace(folder: Path, subfolder: str, files: dict[str, bytes]) -> None:
    owned = OwnedFiles(folder)
    places = owned.write({f"{subfolder}/{name}": content for name, content in files.items()})
    owned.remove_others(subfolder, places.values())


def _content(result: Result) -> tuple[dict[str, Any], list[Table]]:
    """What the page shows, pictures aside, and the tables that also get files."""
    is_study, runs = result["kind"] == "study", result.get("runs", [result])
    notes = list(map(_all_notes, runs))
    details = []
    for number, (name, run, own) in enumerate(zip(naming.run_names(runs), runs, notes, strict=True), 1):
        words = kinds.find(run["kind"], "words")
        details.append((name, replace(next(words.tables(run)), name=f"run{number}"), [*words.findings(run), *own], run))
    words = kinds.find(result["kind"], "words")
    tables = list(words.tables(result))
    content: dict[str, Any] = {
        "findings": list(words.findings(result)),
        "notes": _general_notes(runs, notes),
        "tables": tables,
    }
    content |= {
        "runs": details,
        "is_study": is_study,
        "is_verdict": "verdict" in result,
        "rankings": len(study.ranked(result)),
    }
    content["leading"] = len(list(study.recommendations(result)))
    return content | {"ranking_notes": list(study.notes(result))}, tables + [one[1] for one in details] * is_study


def _all_notes(run: Result) -> list[str]:
    words = kinds.find(run["kind"], "words")
    return [*words.notes(run), *(words.small_print(run) if hasattr(words, "small_print") else ())]


def _general_notes(runs: list[Result], notes: list[list[str]]) -> list[str]:
    """Those that hold for every run, and caveats about any run's data. The rest stay with their run."""
    common = [note for own in notes[:1] for note in own if all(note in others for others in notes)]
    return list(dict.fromkeys([*common, *(note for run in runs for note in run["data"]["notes"])]))


def _pictures(folder: Path, result: Result) -> Iterator[Picture]:
    """Of attacks, each data set's most damaging run is drawn in detail; of other runs, each."""
    yield from (ranking_figures.picture(*ranking) for ranking in study.ranked(result))
    yield from sweep_figures.pictures(result)
    attacks, clean = study.attacked(result), study.unattacked(result)
    detailed = []
    for name in dict.fromkeys(run["spec"]["dataset"] for run in attacks + clean):
        own_attacks, own_clean = ([run for run in runs if run["spec"]["dataset"] == name] for runs in (attacks, clean))
        detailed.append(study.most_damaging(own_attacks) if own_attacks else study.most_accurate(own_clean))
    others = [run for run in result.get("runs", [result]) if run["kind"] != "attack"]
    runs = result.get("runs", ())
    names = naming.run_names(runs)
    for run in detailed[:MAX_DETAILED_RUNS] + others[:MAX_DETAILED_RUNS]:
        number = runs and runs.index(run) + 1
        which = f"Run {number} ({names[number - 1]}). ".replace(" ()", "") if number else ""
        for picture in kinds.find(run["kind"], "figures").pictures(
            run, _exhibits(folder, run), f"-run{number}" * bool(number)
        ):
            yield replace(picture, caption=which + picture.caption)


def _exhibits(folder: Path, run: Result) -> Arrays:
    if "exhibits" not in run:
        return read_arrays(folder / EXHIBITS)
    keys = (key for key in run["exhibits"] if re.fullmatch(r"[0-9a-f]+", key))
    return {name: array for key in keys for name, array in FolderStore(folder).arrays(key).items()}
