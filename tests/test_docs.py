"""The docs' code runs, their links lead somewhere, and their tables are those of the committed results."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from art_cl import read_result, read_study
from art_cl.components import Component
from art_cl.reports.study import most_accurate
from art_cl.studies.ranking import rankings
from experiments.tables import filled
from experiments.tables.stored import runs
from helpers import DEFENCES, accuracy, make_classifier

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


def names_after_running(page):
    names = {"__name__": page}
    for code in blocks(page, "python"):
        exec(code, names)
    return names


def run_commands(page, cli):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            runpy.run_path(*arguments)
        else:
            assert cli(*arguments)[0] == (3 if "# rejected" in line else 0), line


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_tables_are_current_and_links_lead_somewhere(page):
    text = PAGES[page].read_text("utf-8")
    assert text == filled(text), "run python -m experiments.tables"
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (PAGES[page].parent / target).exists()


@pytest.mark.parametrize("file", sorted((ROOT / "experiments" / "studies").glob("*.toml")), ids=lambda file: file.stem)
def test_study_files_are_valid(file):
    assert read_study(file)


def test_auto_and_its_rivals_met_the_same_victims():
    rival, ours = runs("cifar-rivals")[0], runs("cifar-auto", strength=30)[0]
    assert ours.arms["clean"]["accuracy"][: rival.spec["seeds"]] == rival.arms["clean"]["accuracy"]


def test_defences_are_timed_against_the_run_without_one_and_not_against_a_trainers():
    (ranking,) = rankings(runs("defences-digits"))
    undefended = next(entry.run for entry in ranking if entry.name == "none")
    assert (undefended["engine"], runs("defences-digits")[0]["seconds"]["clean"]) == (
        "fused",
        undefended["seconds"]["clean"],
    )


def test_the_listed_defaults_are_the_defences_own():
    listed = re.findall(r"^\| `([a-z-]+)` \| \w+ \| `(.*)` \|$", PAGES["defences"].read_text("utf-8"), re.MULTILINE)
    documented = {name: Component.of("defence", f"{name}:{settings}").settings for name, settings in listed}
    assert documented == {name: Component.of("defence", name).values for name in DEFENCES}


def test_the_readmes_example():
    names = names_after_running("README")
    assert (names["classifier"].tasks_seen, len(names["attack"].poison_indices)) == (2, 180)


def test_the_users_own_learner_keeps_the_first_task(digits):
    kept = []
    for learner in (None, names_after_running("own-parts")["ClassMeans"]()):
        classifier = make_classifier(learner)
        for task in digits.tasks:
            classifier.fit_task(task.train.x, task.train.y, batch_size=64, nb_epochs=8)
        kept.append(accuracy(classifier, digits.tasks[0]))
    assert kept[1] > kept[0] + 0.1


def test_the_page_of_own_parts(cli):
    Path("parts.py").write_text("\n".join(blocks("own-parts", "python")))
    Path("mine.toml").write_text(*blocks("own-parts", "toml"))
    runpy.run_path("parts.py", run_name="__main__")
    run_commands("own-parts", cli)
    for run in read_result("out/mine").runs:
        assert run.summary["arms"]["defended"]["filter"]["dropped_share"] == pytest.approx(0.2, abs=0.01)
        assert run.arms["noise"]["accuracy"] != run.arms["poisoned"]["accuracy"] != run.arms["clean"]["accuracy"]
    assert "parts.py:ClassMeans" in Path("out/mine/report.html").read_text("utf-8")


def test_the_other_examples():
    assert names_after_running("seal")["certified"].mean() > 0.7
    assert len(names_after_running("studies")["result"].to_frame()) == 9
    assert names_after_running("defences")["classifier"].learner.parts[0].importance
    assert names_after_running("data")["result"]["data"]["classes"] == list("0123456789")
    assert names_after_running("certificates")["classifier"].outside_rows == 60


def test_the_tutorial(cli):
    for code in blocks("tutorial", "python"):
        Path(code.split()[1]).write_text(code)
    Path("tune.toml").write_text(*blocks("tutorial", "toml"))
    run_commands("tutorial", cli)
    assert most_accurate(read_result("out/tune").runs)["spec"]["strength"] == 1
    assert read_result("attacked").summary["losses"]["against_noise"]["target"]["mean"] > 0.1
    (ranking,) = rankings(read_result("ranked").runs)
    assert {entry.name for entry in ranking[:2]} == {"seal", "replay"}
    assert Path("ranked", "report.html").exists()


def test_the_tutorial_of_updates(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for code in blocks("tutorial-updates", "python"):
        Path(code.split()[1]).write_text(code)
    run_commands("tutorial-updates", cli)
    assert [entry["verdict"] for entry in read_result("updates/03").history] == ["accept", "reject", "accept"]
    assert "Every update so far" in Path("updates/03/report.html").read_text("utf-8")
