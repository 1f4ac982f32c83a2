import copy
import json
import shutil
from html.parser import HTMLParser

import pytest

from art_cl.cli.terminal import show
from art_cl.reports import attack, certify, study
from art_cl.reports.paper import latex
from art_cl.reports.tables import Table
from art_cl.runs import results
from art_cl.runs.attack.run import run_attack
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.certify.linear.spec import CertifySpec
from art_cl.runs.certify.run import run_certify
from helpers import write_npz_tasks

HOSTILE = r"<script>$\frac{a|b&%_"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def attacked(tmp_path_factory, digits):
    folder = tmp_path_factory.mktemp("attacked")
    spec = AttackSpec(
        dataset=str(write_npz_tasks(folder / HOSTILE, digits)), epochs=1, steps=1, seeds=2, defence=("mixup",)
    )
    return folder, run_attack(spec, out=folder)


def test_an_attacks_page_is_whole_and_keeps_names_as_text(attacked, cli):
    folder, result = attacked
    assert cli("report", folder)[:2] == (0, f"{folder / 'report.html'}\n")
    page = Page(folder / "report.html")
    assert next(attack.findings(result)) in page.text
    assert HOSTILE in page.text
    assert "script" not in page.tags
    assert [source[:15] for source in page.sources] == ["data:image/png;"] * 4
    assert {path.stem for path in folder.glob("figures/*.pdf")} == {
        "accuracy-over-time",
        "tasks",
        "poison",
        "tsne",
    }
    assert {path.name for path in folder.glob("tables/*")} == {"accuracy.md", "accuracy.tex"}


def test_a_report_replaces_only_its_own_files(attacked, cli, tmp_path):
    shutil.copy(attacked[0] / "result.json", tmp_path)
    mine = [tmp_path / name for name in ("report.html", "tables/accuracy.md", "figures/mine.png")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for _ in range(2):
        assert cli("report", tmp_path)[1] == f"{tmp_path / 'report-2.html'}\n"
    (tmp_path / "report-2.html").write_text("edited")
    assert cli("report", tmp_path)[1] == f"{tmp_path / 'report-3.html'}\n"
    assert [path.read_text() for path in (*mine, tmp_path / "report-2.html")] == ["mine"] * 3 + ["edited"]


def test_a_mixed_study_with_a_failure(attacked, cli, tmp_path):
    first = attacked[1]
    runs = [
        first,
        first | {"spec": first["spec"] | {"ratio": 0.3, "defence": []}},
        run_certify(CertifySpec(source="digits17", target="none")),
    ]
    failures = [{"spec": first["spec"], "error": "It broke."}]
    (tmp_path / "result.json").write_text(
        results.to_json({"format": 1, "kind": "study", "runs": runs, "failures": failures})
    )
    assert cli("report", tmp_path, "--debug")[0] == 0
    text = Page(tmp_path / "report.html").text
    for part in ("of 2 attack runs", "If the training samples are clean", "It broke."):
        assert part in text
    assert {path.stem for path in tmp_path.glob("tables/*.md")} == {
        "defence-ranking",
        "attacks",
        "defences",
        "bounds",
        "run1",
        "run2",
        "run3",
    }


def test_arms_that_several_defences_share_count_once(attacked):
    first = attacked[1]
    changes = [{"defence": ["cutout"]}, {"defence": ["madry-pgd"], "engine": "autograd"}, {"ratio": 0.3}]
    findings = study.findings({"runs": [first | {"spec": first["spec"] | change} for change in changes]})
    headline = next(line for line in findings if line.startswith("In "))
    assert ("of 2 attack runs" in headline, "cutout" in headline) == (True, False)


def test_a_note_about_one_run_stands_with_that_run(attacked, cli, tmp_path):
    first = attacked[1]
    second = first | {"spec": first["spec"] | {"attacker": "surrogate"}, "attacker_knew": {"weights": "a surrogate's"}}
    (tmp_path / "result.json").write_text(results.to_json({"format": 1, "kind": "study", "runs": [first, second]}))
    assert cli("report", tmp_path)[0] == 0
    before, after = Page(tmp_path / "report.html").text.split("Run 2. surrogate")
    assert "a surrogate's" in after
    assert "a surrogate's" not in before
    assert "Scale of eps" in before.split("Each run")[0]


def test_a_wide_table_is_cut_into_parts_that_fit(capsys):
    table = Table(
        "t", "wide", ["name", *"abcdefghijkl"], [["a/long/path/" * 12, *(f"{n}0.0 ± 1.0" for n in range(12))]]
    )
    assert [cell for part in table.parts(100) for cell in part.rows[0][1:]] == table.rows[0][1:]
    show([table])
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 100
    assert all(cell in out for cell in table.rows[0][1:])


@pytest.mark.parametrize(
    "content", [None, "{", "[]", json.dumps({"format": 1, "kind": "attack"}), json.dumps({"format": 2})]
)
def test_a_folder_without_a_result(cli, tmp_path, content):
    if content:
        (tmp_path / "result.json").write_text(content)
    status, _, err = cli("report", tmp_path)
    assert (status, "result.json" in err) == (2, True)


def test_tables_escape_their_markup():
    table = Table("t", "100%", ["name", "value"], [["a|b <i>\\input{x}", "1 ± 2"]])
    assert table.markdown().splitlines()[2] == r"| a\|b \<i\>\\input{x} | 1 ± 2 |"
    assert r"a\textbar{}b \textless{}i\textgreater{}\textbackslash{}input\{x\} & 1 $\pm$ 2 \\" in latex(table)


def test_words_follow_the_sign_and_bounds_round_up(attacked):
    def loss(mean):
        return {part: {"mean": mean, "ci95": 0.02} for part in ("target", "others")}

    result = copy.deepcopy(attacked[1])
    result["spec"]["defence"] = []
    result["summary"] |= {"losses": {"against_clean": loss(0.05), "against_noise": loss(-0.01)}, "at_chance": []}
    first, second = attack.findings(result)
    assert "5.0 ± 2.0 points below clean and 1.0 ± 2.0 points above the noise control" in first
    assert "difference from noise is within seed noise" in second
    assert certify.bound({"upper_bound": 0.062801, "vacuous": False}) == "0.0629"
