"""A verdict for continuous integration: JUnit XML, and a short Markdown summary for a pull request."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from art_cl.evaluation.reasons import blocks, of_backdoor, of_group, of_task
from art_cl.reports import verdict
from art_cl.reports.tables import as_markdown_text

Result = dict[str, Any]
_MARK = "<!-- art-cl verdict -->"
_NOT_IN_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def is_replaceable(path: Path) -> bool:
    """Whether the file is empty, or an earlier summary."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return not start or _MARK.encode() in start


def junit(result: Result) -> str:
    """One test case for each test set, each group and the search for a backdoor. One that could not tell is skipped."""
    suite = ElementTree.Element("testsuite", name=f"art-cl {result['kind']}")
    for kind, name, outcome, sentence in _cases(result):
        case = ElementTree.SubElement(suite, "testcase", classname=f"art-cl.{kind}", name=name)
        ElementTree.SubElement(case, outcome or "system-out", {"message": sentence} if outcome else {}).text = sentence
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counted.items()}
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(suites, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{_MARK}\n{text}\n'


def markdown(result: Result) -> str:
    reasons = "".join(f"- {as_markdown_text(reason[0].upper() + reason[1:])}.\n" for reason in result["reasons"])
    details = (*verdict.flips(result), *verdict.gain(result), *verdict.limits(result))
    parts = [f"{_MARK}\n### art-cl: {result['verdict']}\n", reasons, verdict.group_table(result).markdown()]
    return "\n".join([*parts, as_markdown_text(" ".join(details)) + "\n"])


def _cases(result: Result) -> Iterator[tuple[str, str, str | None, str]]:
    spec, tasks = result["spec"], verdict.judging_sets(result)
    for task in tasks:
        yield "overall", task["name"], None if task["passed"] else "failure", of_task(task, spec["tolerance"])
    for group in result["groups"]:
        outcome = "failure" if blocks(group) else None if group["status"] == "passed" else "skipped"
        name = group["name"] + f" of {group['task']}" * (len(tasks) > 1)
        yield group["kind"], name, outcome, of_group(group, spec["group_tolerance"])
    found = result["backdoor"]
    outcome = {"found": "failure", "not-checked": "skipped"}.get(found["status"])
    yield "backdoor", "trigger search", outcome, of_backdoor(found) if outcome == "failure" else verdict.search(result)
