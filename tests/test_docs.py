"""The docs' code runs, their links lead somewhere, and their tables are those of the committed results."""

import re
import runpy
import shlex
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from art_cl import read_result, read_study
from art_cl.components import Component
from art_cl.errors import InputError
from art_cl.models.hubs import source_of
from art_cl.reports.study import most_accurate
from art_cl.studies.ranking import rankings
from experiments.tables import filled
from experiments.tables.stored import runs
from experiments.transcripts import CONSOLE, with_real_output
from helpers import DEFENCES, accuracy, customers, make_classifier, reviews, write_images

ROOT = Path(__file__).parents[1]
PAGES = {path.relative_to(ROOT / "docs").as_posix()[:-3]: path for path in sorted((ROOT / "docs").rglob("*.md"))}
PAGES |= {path.stem: path for path in ROOT.glob("*.md")}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


def names_after_running(page):
    names = {"__name__": page}
    for code in blocks(page, "python"):
        exec(code, names)
    return names


def run_commands(page, cli):
    run_lines("".join(blocks(page, "sh")), cli)


def run_lines(commands, cli):
    for line in commands.splitlines():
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


@pytest.mark.parametrize("page", ["gate", "attacks", "proofs", "own-parts"])
def test_each_job_begins_with_a_command_and_its_real_output(page):
    def words(text):
        """Figures, and so the tables' widths, may differ between machines."""
        return re.findall(r"[A-Za-z]+", CONSOLE.search(text)[1])

    text = PAGES[page].read_text("utf-8")
    assert SequenceMatcher(None, words(text), words(with_real_output(text)), autojunk=False).ratio() > 0.85
    assert len(words(text)) > 40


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


@pytest.mark.parametrize("page", ["backdoors", "votes"])
def test_the_commands_of_a_page(page, cli):
    run_commands(page, cli)


def test_the_python_of_gates_and_votes():
    exec(blocks("gate", "python")[1], {})
    assert np.median(names_after_running("votes")["radius"]) > 10


def run_recipe(name, cli):
    for code in blocks("gate-recipes", "python"):
        Path(code.split()[1]).write_text(code)
    (commands,) = (block for block in blocks("gate-recipes", "sh") if name in block)
    run_lines(commands, cli)


def skip_without(model):
    try:
        source_of("hf", model)
    except InputError:
        pytest.skip(f"needs {model} from the Hugging Face hub")


def write_tables(frame, folder, new, sizes):
    Path(folder).mkdir()
    for file, rows in zip(
        (f"{folder}/train.csv", f"{folder}/test.csv", new), np.split(frame.index, sizes), strict=True
    ):
        frame.loc[rows].to_csv(file, index=False)


def test_the_recipe_for_timm(cli, digits):
    skip_without("timm/resnet18.a1_in1k")
    (x, y), test = digits.tasks[0].train.xy, digits.tasks[0].test.take(slice(300))
    for folder, part in {
        "photos/train": (x[:192], y[:192]),
        "photos/test": test.xy,
        "more-photos": (x[192:384], y[192:384]),
    }.items():
        write_images(Path(folder), *part, lambda image, path: image.resize((80, 80)).save(f"{path}.jpg"))
    run_recipe("train_resnet.py", cli)
    result = read_result("resnet-verdict")
    assert (result.old_accuracy["after"] > 0.6, result.backdoor["status"]) == (True, "none-found")


def test_the_recipe_for_the_trainer_and_lora(cli):
    skip_without("sentence-transformers/all-MiniLM-L6-v2")
    texts, y = reviews(560)
    write_tables(
        pd.DataFrame({"text": texts, "label": np.array(["neg", "pos"])[y]}), "reviews", "more-reviews.csv", [160, 520]
    )
    run_recipe("train_reader.py", cli)


def test_the_recipe_for_scikit_learn_and_its_job(cli):
    x, y = customers(9000)
    write_tables(x.assign(label=y), "customers", "more-customers.csv", [3000, 7000])
    run_recipe("train_churn.py", cli)
    Path("summary.md").touch()
    job = re.search(r"art-cl gate.*\n.*", *blocks("gate-recipes", "yaml"))[0].replace(
        "$GITHUB_STEP_SUMMARY", "summary.md"
    )
    run_lines(" ".join(job.split()), cli)
    assert "art-cl: accept" in Path("summary.md").read_text("utf-8")


def test_the_tutorial(cli):
    for code in blocks("tutorial", "python"):
        Path(code.split()[1]).write_text(code)
    Path("tune.toml").write_text(*blocks("tutorial", "toml"))
    run_commands("tutorial", cli)
    assert most_accurate(read_result("out/tune").runs)["spec"]["strength"] == 1
    assert read_result("attacked").summary["losses"]["against_noise"]["target"]["mean"] > 0.1
    ranking, _ = rankings(read_result("ranked").runs)
    single = [entry.name for entry in ranking if " + " not in entry.name]
    assert set(single[:2]) == {"seal", "replay"}
    assert Path("ranked", "report.html").exists()


def test_the_tutorial_of_updates(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for code in blocks("tutorial-updates", "python"):
        Path(code.split()[1]).write_text(code)
    run_commands("tutorial-updates", cli)
    assert [entry["verdict"] for entry in read_result("updates/03").history] == ["accept", "reject", "accept"]
    assert "Every update so far" in Path("updates/03/report.html").read_text("utf-8")
