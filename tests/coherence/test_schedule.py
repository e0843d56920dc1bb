import pytest

from agents.persona import Persona
from sim.studies.coherence.schedule import read_schedule
from storage.errors import InputError

PERSONAS = [
    Persona("a0", "cards", name="Ada", innate=("You are shy.", "You are kind.")),
    Persona("a1", "cards", name="Bo", innate=("You are bold.",)),
]
YAML = """
events:
- It rains, hard.
- {persona: Ada, scene: authority, traits: [shy, KIND], text: 部長に叱られた。}
- {persona: a1, text: You win.}
"""
CSV = 'persona,scene,traits,text\n,,,"It rains, hard."\nAda,authority,shy; kind,部長に叱られた。\na1,,,You win.\n'
SPREADSHEET = """Event;Name;Scene;Traits;My notes
It rains, hard.;;;;x
部長に叱られた。;ada;Authority;"shy;kind";
You win.;BO;;;
"""


def read(tmp_path, name, content, encoding="utf-8"):
    (tmp_path / name).write_text(content, encoding=encoding)
    return read_schedule(tmp_path / name, PERSONAS)


@pytest.mark.parametrize("file", [("e.yaml", YAML), ("e.csv", CSV), ("e.csv", SPREADSHEET, "utf-16")])
def test_each_form_gives_each_persona_its_events_in_order(tmp_path, file):
    found = {a: [(v.title, v.scene, v.traits) for v in views] for a, views in read(tmp_path, *file).items()}
    assert found == {
        "a0": [("It rains, hard.", None, ()), ("部長に叱られた。", "authority", ("You are shy.", "You are kind."))],
        "a1": [("It rains, hard.", None, ()), ("You win.", None, ())],
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.yaml", "", "holds no events"),
        ("e.yaml", "- She says: go home.", "event 1: text: has a colon"),
        ("e.yaml", "format_version: 2\nevents: [x]", "e.yaml"),
        ("e.yaml", "- Fine.\n- {txt: Oh.}", r"(?s)event 2: text: is missing.*Did you mean 'text'"),
        ("e.yaml", "- {text: Oh., persona: Adda}", "event 1: persona: there is no 'Adda'. .*Ada"),
        ("e.yaml", "- {text: Oh., traits: shy}", "'shy' is in none of the attributes of Bo"),
        ("e.yaml", "- {text: Oh., persona: Ada, traits: You are}", "'You are' is in 2 of the attributes of Ada"),
        ("e.csv", "text,scene\nOh.,conflict\nAh.,confict\n", "line 3: scene: 'confict' .* 'conflict'"),
        ("e.csv", "persona,text\nAda,\n", "line 2: text: is empty"),
        ("e.csv", "persona,what\nAda,Oh.\n", "has no column 'text'"),
        ("e.csv", "personna,text\nAda,Oh.\n", "Did you mean 'persona'"),
        ("e.csv", "text,scene\n" + "Oh.,x\n" * 12, "And 2 more events"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
