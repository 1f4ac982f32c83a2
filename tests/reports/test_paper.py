"""What goes into papers: the usual figures of continual learning, and LaTeX."""

import pytest

from art_cl import AttackSpec, run_study
from art_cl.reports.page import write_report
from art_cl.reports.paper import latex
from art_cl.reports.tables import Table
from art_cl.runs.attack.summary import over_the_sequence


def test_the_figures_are_those_worked_out_by_hand():
    figures = over_the_sequence([[[0.8, 0.99, 0.0], [0.9, 0.7, 0.0], [0.5, 0.6, 1.0]]])
    assert figures["average_incremental"]["mean"] == pytest.approx((0.8 + 0.8 + 0.7) / 3)
    assert figures["forgetting"]["mean"] == pytest.approx((0.4 + 0.1) / 2)


def test_latex_has_a_label_usual_names_and_the_best_in_bold():
    rows = [
        ["ewc+replay", "9.5 ± 1.0", "-1.0"],
        ["none", "80.0", "3.0"],
        ["my_net.py:Own", "–", "–"],
        ["knn:k=5", "1.0", "2"],
    ]
    better = {"average": "higher", "forgetting": "lower"}
    text = latex(Table("learners", "50% of it", ["learner", *better], rows, better=better))
    for part in (r"\label{tab:learners}", r"50\% of it", r"EWC+Replay & 9.5 $\pm$ 1.0 & \textbf{-1.0}", "k-NN (k=5)"):
        assert part in text
    assert r"Fine-tuning & \textbf{80.0} & 3.0" in text
    assert r"my\_net.py:Own & -- & --" in text


def test_a_study_of_attacks_has_one_row_for_each_learner(tmp_path):
    specs = [
        AttackSpec(learner=one, attack="noise", ratio=ratio, epochs=1) for one in ("si", "ewc") for ratio in (0.1, 0.2)
    ]
    run_study(specs, tmp_path, jobs=1)
    write_report(tmp_path)
    header, _, *rows = (tmp_path / "tables" / "learners.md").read_text().splitlines()
    assert ("average incremental | forgetting | backward transfer" in header, len(rows)) == (True, 2)
