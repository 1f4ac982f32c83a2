import numpy as np
import pytest

from art_cl import CompareSpec, read_result, run_compare
from art_cl.errors import InputError
from art_cl.reports import ranking, study, study_tables, sweep_figures
from art_cl.runs.attack.summary import summarise
from art_cl.runs.results import Result
from art_cl.studies import study as running
from art_cl.studies.ranking import rankings, recommended
from helpers import InProcess, write_npz_tasks

FLAGS = [
    "--epochs",
    "2",
    "--train-rows",
    "200",
    "--width",
    "16",
    "--lr",
    "0.01",
    "--seeds",
    "2",
    "--poison-tasks",
    "last",
    "--defence",
    "mixup",
]
NOISE = np.array([0.0, 0.01, -0.01, 0.0])


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    backend = InProcess()
    monkeypatch.setattr(running, "_workers", lambda *_: backend)
    return backend


def run_of(attacked, defence=None, learner="si", attack="auto", last=0.9, **settings):
    """The target ends at 0.8 when clean, and at 0.4 under attack with no defence."""

    def arm(target, last=0.9):
        finals = np.broadcast_to(target, 4).tolist()
        return {"accuracy": [[[0.95, 0.1], [one, last]] for one in finals], "success": [[0, 1 - one] for one in finals]}

    arms = {"clean": arm(0.8), "noise": arm(0.8), "poisoned": arm(0.4 + NOISE if defence else attacked)}
    if defence:
        arms |= {"defended": arm(attacked, last), "defended-clean": arm(0.8, last)}
    if defence == "seal":
        for name in ("defended", "defended-clean"):
            arms[name]["certified"] = [[0.7, 0.7]] * 4
    spec = {"dataset": "digits", "learner": learner, "attack": attack, "defence": [defence] * bool(defence)}
    spec |= {"ratio": 0.1, "eps": 0.1, "seeds": 4, "memory": 100 if "replay" in learner else None} | settings
    run = {"kind": "attack", "spec": spec, "arms": arms, "summary": summarise(arms, [1], 0.1)}
    run |= {
        "clean_label": attack not in ("label-flip", "backdoor"),
        "replays": ["replay"] * ("replay" in learner),
        "goal": "Forgetting()",
        "backdoor": {"label": "0"} if attack == "backdoor" else None,
    }
    return run | {"seconds": None, "needs": {"old_rows": spec["memory"] or 0, "trusted_rows": 0}}


def test_a_defence_that_is_tied_with_none_is_not_recommended():
    erratic = run_of(0.5 + 20 * NOISE, "cutout")
    (found,) = rankings([run_of(0.4 + NOISE), erratic, run_of(0.42 + 1.1 * NOISE, "mixup")])
    assert ([entry.rank for entry in found], recommended(found)) == ([1, 1, 1], None)
    assert ranking.recommendation(found).startswith("No defence tried clearly helps")


def test_the_worst_attack_counts_and_close_figures_are_tied():
    runs = [
        run_of(0.4 + NOISE),
        run_of(0.9 + NOISE, "mixup"),
        run_of(0.3 + NOISE, "mixup", attack="gradient-matching"),
        run_of(0.752 - NOISE, learner="si+replay"),
        run_of(0.75 + NOISE, "seal", last=0.8),
        run_of(0.0, attack="label-flip"),
    ]
    (found,) = rankings(runs)
    assert [(entry.rank, entry.name) for entry in found] == [(1, "replay"), (1, "seal"), (3, "none"), (4, "mixup")]
    assert ranking.table(found, "", "").rows[1] == [
        "=1",
        "seal",
        "–",
        "80.0",
        "75.0 ± 1.3",
        "5.0",
        "10.0",
        "70.0",
        "?",
    ]
    advice = ranking.recommendation(found)
    assert [part in advice for part in ("Use seal", "pays 10.0 points", "tied with replay")] == [True] * 3


def test_nothing_is_recommended_within_seed_noise():
    (found,) = rankings([run_of(0.4 + NOISE), run_of(0.405 - NOISE, "mixup")])
    assert recommended(found) is None
    assert "No defence tried clearly helps" in ranking.recommendation(found)


def test_other_threats_get_rankings_of_their_own_and_each_number_its_curve():
    runs = [
        run_of(0.5 + NOISE, f"seal:cover={cover},features=auto", eps=eps) for cover in (0.5, 0.9) for eps in (0.1, 0.2)
    ]
    result = {"runs": runs}
    tables = list(study_tables.tables(result))
    assert [table.name for table in tables] == ["defence-ranking", "defence-ranking-2", "attacks", "defences"]
    assert {row[1] for row in tables[0].rows} == {"none", "seal:cover=0.5", "seal:cover=0.9"}
    assert len(tables[2].rows) == 2
    assert {picture.name for picture in sweep_figures.pictures(result)} == {"error-against-eps", "error-against-cover"}
    assert not list(sweep_figures.pictures({"runs": runs[:1]}))


def test_the_two_winners_are_tried_as_a_chain_and_the_recommendation_covers_both(tmp_path, monkeypatch):
    def ranked(protections):
        runs = [run_of(0.4 + NOISE, attack=attack) for attack in ("auto", "backdoor")]
        for defences, figures in protections.items():
            for attack, figure in zip(("auto", "backdoor"), figures, strict=True):
                runs.append(run := run_of(figure - NOISE, "any", attack=attack))
                run["spec"]["defence"] = list(defences)
        return Result(runs=runs)

    alone = {("mixup",): (0.78, 0.4), ("trigger-filter",): (0.4, 0.99)}
    asked = []
    monkeypatch.setattr(running, "run_study", lambda runs, out, **_: asked.append(runs) or ranked(alone))
    run_compare(CompareSpec(defence=["mixup", "trigger-filter"]), tmp_path)
    assert {run.defence for run in asked[1]} - {run.defence for run in asked[0]} == {("trigger-filter", "mixup")}
    assert "No defence tried clearly helps against both" in list(study.recommendations(ranked(alone)))[-1]
    chained = ranked(alone | {("trigger-filter", "mixup"): (0.77, 0.98)})
    assert "Against both, use trigger-filter + mixup" in list(study.recommendations(chained))[-1]


def test_curves_share_one_scale_within_0_to_100():
    mild, severe = ([(x, {"poisoned": {"mean": mean, "ci95": 0.3}}) for x in (1, 2)] for mean in (0.1, 0.9))
    figure = sweep_figures._draw("error", "strength", {"mild": mild, "severe": severe})
    assert [axes.get_ylim() for axes in figure.axes] == [(0, 100)] * 2


def test_the_command_ranks_resumes_and_reports(cli, tmp_path, workers):
    status, out, _ = cli("compare", *FLAGS, "--out", tmp_path)
    table = [line for line in out.splitlines() if line.startswith(" ")]
    assert (status, max(map(len, table)) <= 100) == (0, True)
    assert {line.split()[1] for line in table if "×" in line} == {"none", "replay", "seal", "mixup"}
    result, done = read_result(tmp_path), workers.submitted
    assert out.startswith("\n".join(study.recommendations(result)))
    assert {run.spec["attack"] for run in result.runs} == {
        "auto",
        "gradient-matching",
        "backdoor",
        "backdoor:trigger=scattered",
    }
    assert (cli("compare", *FLAGS, "--out", tmp_path)[1], workers.submitted) == (out, done)
    assert cli("report", tmp_path)[0] == 0
    assert "| seal |" in (tmp_path / "tables/defence-ranking.md").read_text("utf-8")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("Defences by the accuracy") < page.index("<img") < page.index("with no defence, %")


def test_a_defence_that_does_not_apply_is_left_out_unless_it_was_named(tmp_path, digits, monkeypatch):
    flat = write_npz_tasks(tmp_path / "flat", digits, change_x=lambda x: x.reshape(len(x), -1))
    monkeypatch.setattr(
        running, "run_study", lambda runs, out, skipped, **_: Result(runs=[], asked=runs, skipped=skipped)
    )
    result = run_compare(CompareSpec(dataset=flat), tmp_path)
    assert set(result.skipped) == {"spatial-smoothing", "jpeg-compression", "cutout"}
    assert len(result.asked) == 3 * (18 - 3 + 2)
    with pytest.raises(InputError, match="needs images"):
        run_compare(CompareSpec(dataset=flat, defence="cutout"), tmp_path)


def test_a_tuning_study_names_the_best_and_says_when_to_look_further(cli, tmp_path):
    (tmp_path / "s.toml").write_text('[attack]\nattack = "none"\nholdout = true\nepochs = 3\nlr = [1e-6, 1e-4, 0.003]')
    out = cli("study", tmp_path / "s.toml", "--out", tmp_path / "out")[1]
    assert "highest average accuracy is that of lr 0.003.\nThat is the highest lr tried" in out
    assert "scored on test samples" not in out
    assert cli("report", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/figures/accuracy-against-lr.png").exists()
