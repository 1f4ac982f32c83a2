"""A result folder to one self-contained page, with figure and table files beside it."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from art_cl.errors import InputError
from art_cl.files import written_whole
from art_cl.reports import attack, attack_figures, certify, certify_figures, study
from art_cl.reports.style import Picture
from art_cl.runs.results import EXHIBITS, RESULT, Arrays, Result, read_arrays, read_result, write_text
from art_cl.runs.store import Store

PAGE = "report.html"
MAX_DETAILED_RUNS = 12


def write_report(folder: Path) -> Path:
    """Write `report.html`, `figures/` and `tables/` into a result folder. Returns the page."""
    result = read_result(folder)
    try:
        runs = result.get("runs", [result])
        words = [attack if run["kind"] == "attack" else certify for run in runs]
        details = [
            kind.table(run, f"run{number}") for number, (kind, run) in enumerate(zip(words, runs, strict=True), 1)
        ]
        is_study = result["kind"] == "study"
        tables = list(study.tables(result)) if is_study else [words[0].table(result)]
        notes = [list(kind.notes(run)) for kind, run in zip(words, runs, strict=True)]
        content = {
            "findings": list(study.findings(result) if is_study else words[0].findings(result)),
            "notes": _general_notes(runs, notes),
            "tables": tables,
            "pictures": write_figures(folder, result),
            "runs": [
                (name, table, [*kind.findings(run), *own], run)
                for name, table, kind, own, run in zip(study.run_names(runs), details, words, notes, runs, strict=True)
            ],
        }
    except (LookupError, TypeError) as error:
        raise InputError(f"{folder / RESULT} is damaged ({type(error).__name__}: {error}).") from error
    for table in tables + details * is_study:
        write_text(folder / "tables" / f"{table.name}.md", table.markdown())
        write_text(folder / "tables" / f"{table.name}.tex", table.latex())
    pages = Environment(loader=PackageLoader("art_cl.reports", "."), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "shown": study.shown}
    write_text(folder / PAGE, pages.get_template("page.html").render(**content, is_study=is_study))
    return folder / PAGE


def write_figures(folder: Path, result: Result) -> list[Picture]:
    pictures = list(_pictures(folder, result))
    for picture in pictures:
        for suffix, content in (("png", picture.png), ("pdf", picture.pdf)):
            with written_whole(folder / "figures" / f"{picture.name}.{suffix}") as file:
                file.write(content)
    return pictures


def _general_notes(runs: list[Result], notes: list[list[str]]) -> list[str]:
    """Those that hold for every run, and caveats about any run's data. The rest stay with their run."""
    common = [note for own in notes[:1] for note in own if all(note in others for others in notes)]
    return list(dict.fromkeys([*common, *(note for run in runs for note in run["data"]["notes"])]))


def _pictures(folder: Path, result: Result) -> Iterator[Picture]:
    """Of attacks, each data set's most damaging run is drawn in detail; of certify runs, each."""
    attacks = study.runs_of(result, "attack")
    if attacks:
        yield attack_figures.error_against_ratio(attacks)
    datasets = dict.fromkeys(run["spec"]["dataset"] for run in attacks)
    detailed = [study.most_damaging([run for run in attacks if run["spec"]["dataset"] == name]) for name in datasets]
    for run in detailed[:MAX_DETAILED_RUNS] + study.runs_of(result, "certify")[:MAX_DETAILED_RUNS]:
        suffix = f"-run{result['runs'].index(run) + 1}" if "runs" in result else ""
        yield from (attack_figures if run["kind"] == "attack" else certify_figures).pictures(
            run, _exhibits(folder, run), suffix
        )


def _exhibits(folder: Path, run: Result) -> Arrays:
    if "exhibits" not in run:
        return read_arrays(folder / EXHIBITS)
    return Store(folder).exhibits(run["exhibits"]) if re.fullmatch(r"[0-9a-f]+", run["exhibits"]) else {}
