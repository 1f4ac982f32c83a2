import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from art_cl.data.loading import load_source
from art_cl.data.readers import Reading
from art_cl.data.readers.cells import read_numbers
from art_cl.data.readers.folders import find_layout
from art_cl.data.readers.tables import read_tables
from art_cl.errors import InputError

CLEAN = "size,weight,label\n1.5,1200,cat\n-0.25,3,dog\n2,4.75,cat\n"


def read(tmp_path, content, label=None, columns=()):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    found = read_tables(find_layout(path), Reading(label, columns))
    parts = {part: (rows.x, rows.y) for part, rows in found.tasks[0].items()}
    return parts["train"], parts.get("test"), found.notes


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ", ").replace("label", "Label"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("1200", '"1,200"').replace("-", "−"),
        CLEAN.replace("1200", "1.2E+03").replace("-0.25", "-25%"),
        "Pets, by label\n\n" + CLEAN,
        "Pets 2026,,\nExported,today,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        ",size,weight,label\n0,1.5,1200,cat\n1,-0.25,3,dog\n2,2,4.75,cat\n",
        "label,size,weight\ncat,1.5,1200\ndog,-0.25,3\nlabel,size,weight\ncat,2,4.75",
    ],
)
def test_as_people_save_it(tmp_path, content):
    (x, y), test, _ = read(tmp_path, content)
    assert (x.tolist(), y.tolist(), test) == ([[1.5, 1200], [-0.25, 3], [2, 4.75]], ["cat", "dog", "cat"], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(",3,", ",,"), "line 3: the cell under 'weight' is empty"),
        (CLEAN.replace(",3,", ",NaN,"), "line 3, under 'weight': 'NaN' is not a number"),
        (CLEAN.replace(",3,", ",1e999,"), "too large"),
        (CLEAN.replace(",dog", ""), "line 3: the cell under 'label' is empty"),
        (CLEAN.replace("dog", "dog,7"), "line 3: there are more cells than the 3 headings"),
        (CLEAN + 60 * "1,2,cat\n" + "1,2,cat,,8\n", "line 65: there are 5 cells under 3 headings"),
        (CLEAN.replace("label", "kind"), "no label column .* 'size', 'weight', 'kind'"),
        (CLEAN.replace("size", "label"), "2 columns called 'label'"),
        (CLEAN.replace("dog", '"dog'), "unclosed quote"),
        (CLEAN.replace(",3,", ',"3,5",'), "another decimal mark"),
        ("a;label\n1,234;x\n5,678;y\n", "decimal comma or a thousands comma"),
        ("a,note,label\n1,fine,x\n2,poor,y\n", "mixes text .* --columns"),
        ("review,remark,label\nfine,ok,x\npoor,ok,y\n", "several columns of text .* --columns"),
        ("class,target,a\n1,2,3\n", "--label-column"),
        ("size,label\n", "no rows"),
        ("", "empty"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_texts_with_quotes_a_split_and_chosen_columns(tmp_path):
    content = 'ID,stars,review,Mood,split\n1,5,"Good; very, ""very""\ngood",pos,Train\n2,1,bad,neg,test\n'
    (x, y), (x_test, _), _ = read(tmp_path, content, "mood", ["Review"])
    assert (x.tolist(), y.tolist(), x_test.tolist()) == (['Good; very, "very"\ngood'], ["pos"], ["bad"])


def test_labels_are_one_class_however_spelled(tmp_path):
    (tmp_path / "t.csv").write_text(
        "a,label\n" + "".join(f"{i / 3},{label}\n" for i, label in enumerate(["1", "1.0", "2", "+2"] * 2))
    )
    assert load_source(str(tmp_path / "t.csv"), tmp_path).classes == ("1", "2")


@pytest.mark.parametrize(
    ("word", "encoding"), [("Boë Gôgü-Vaçsâvî", "utf-8"), ("a 👨‍💻", "utf-8"), ("Größe", "cp1252")]
)
def test_short_tables_keep_their_letters(tmp_path, word, encoding):
    (_, y), _, _ = read(tmp_path, CLEAN.replace("cat", word).encode(encoding))
    assert y.tolist() == [word, "dog", word]


def test_accents_widths_and_full_stops_make_no_new_class(tmp_path):
    labels = ["café", "cafe\u0301", "Café.", "\uff43afé", "tea", "tea", "TEA", "tea."]
    (tmp_path / "t.csv").write_text(
        "a,label\n" + "".join(f"{i / 3},{label}\n" for i, label in enumerate(labels)), "utf-8"
    )
    assert load_source(str(tmp_path / "t.csv"), tmp_path).classes == ("café", "tea")


@given(st.lists(st.floats(-1e9, 1e9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_convention(numbers, marks):
    cells = [f"{number:,.2f}".translate(str.maketrans(",.", marks)) for number in numbers]
    np.testing.assert_allclose(read_numbers([pa.array(cells)], str)[:, 0], numbers, atol=0.00501)
