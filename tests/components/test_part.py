"""One syntax names every kind of part."""

import sys
from functools import partial
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from art_cl.components import Component, names
from art_cl.components.syntax import split_component, split_sum, written
from art_cl.errors import InputError
from art_cl.learners import EWC

OWN = '''
import neighbour
from art_cl.learners import L2

class Mine(L2):
    """Holds on."""

    def __init__(self, share: float = 0.5, sizes: list[int] = (), loud=False, *, title: str, **kwargs):
        super().__init__(**kwargs)
        self.seen = share, sizes, loud, title, neighbour.VALUE
'''


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "neighbour", raising=False)
    Path("neighbour.py").write_text("VALUE = 7")
    Path("own_parts.py").write_text(OWN)


@pytest.mark.parametrize("address", ["own_parts.py:Mine", "own_parts:Mine"])
def test_a_users_class_gets_typed_settings(own, address):
    part = Component.of("learner", f"{address}:share=8/255, sizes=[1,2],loud=true,title=007,strength=3")
    learner = part.build()
    assert (learner.seen, learner.strength) == ((8 / 255, [1, 2], True, "007", 7), 3)
    assert part.summary == "Holds on."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ewk", "did you mean 'ewc'"),
        ("ewc:strenght=1", "did you mean 'strength'"),
        ("ewc:strength=much", "strength of ewc must be a valid number"),
        ("ewc:fisher_rows=1.5", "must be a whole number"),
        ("ewc:strength=1,strength=2", "twice"),
        ("ewc:strength", "must be written NAME:key=value"),
        ("none:strength=1", "takes no settings"),
        ("own_parts.py", "Say which object"),
        ("own_parts.py:Yours", "no attribute 'Yours'"),
        ("absent.py:Mine", "No such file"),
        ("own_parts.py:Mine", "needs the setting title"),
        ("own_parts.py:Mine:title=a,strength=-1", "strength must be a number at least 0"),
    ],
)
def test_faults_are_named(own, text, message):
    with pytest.raises(InputError, match=message):
        Component.of("learner", text).build()


def test_a_run_keeps_its_own_arguments_to_itself():
    with pytest.raises(InputError, match="The run itself gives auto its eps"):
        Component.of("attack", "auto:eps=0.5")


@pytest.mark.parametrize(
    "given", [EWC(7), partial(EWC, strength=7), "art_cl.learners:EWC:strength=7", "EWC: Strength = 7"]
)
def test_every_way_to_give_a_built_in_part_is_the_same_run(given):
    assert Component.of("learner", given).identity == Component.of("learner", "ewc:strength=7").identity


@pytest.mark.parametrize("edited", ["own_parts.py", "neighbour.py"])
def test_identity_follows_the_file_and_what_it_imports(own, edited):
    before = Component.of("learner", "own_parts.py:Mine:title=a").identity
    assert Component.of("learner", "own_parts.py:Mine:title=a").identity == before
    Path(edited).write_text(Path(edited).read_text() + "\nEDIT = 1\n")
    assert Component.of("learner", "own_parts.py:Mine:title=a").identity != before


def test_a_package_adds_a_name_but_cannot_take_one(own, monkeypatch, cli):
    points = [EntryPoint(name, "own_parts:Mine", "art_cl.learners") for name in ("mine", "ewc")]
    monkeypatch.setattr(names, "entry_points", lambda group: [point for point in points if point.group == group])
    names.known_names.cache_clear()
    try:
        assert Component.of("learner", "mine:title=a").build().seen[3] == "a"
        assert Component.of("learner", "ewc").maker is EWC
        assert "Holds on." in cli("list", "learners")[1]
    finally:
        names.known_names.cache_clear()


@given(st.dictionaries(st.from_regex(r"[a-z][a-z_]{0,5}", fullmatch=True), st.floats(allow_nan=False), max_size=4))
def test_written_settings_read_back(settings):
    text = written("a+b/own.py:Mine", settings)
    assert split_sum(f"./{text}+replay") == [f"./{text}", "replay"]
    assert split_component("learner", text) == ("a+b/own.py:Mine", {key: str(value) for key, value in settings.items()})
