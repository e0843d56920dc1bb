import json
from collections import Counter

import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.casting.table import _weighted_counts
from sim.engine.inputs import StudyInputs
from sim.scenario.schema import Scenario
from storage.config.files import validate
from storage.errors import InputError

SURVEY = """Respondent,Age,Party ID,w,q3,email,done
r1,31,Green,3,7,one@example.org,1
r2,58,Blue,1,1,two@example.org,1
r3,,Green,0,NA,three@example.org,1
r4,007,{{ 7 * 7 }},4,"4",four@example.org,0
"""
TABLE = {"table": "survey.csv", "id": "respondent", "persona": "You are {{ age }}. You vote {{ PartyID }}."}
TAX = {"tax": {"statement": "Taxes should rise.", "start": {"column": "Q3", "scale": [1, 7]}}}


@pytest.fixture
def cast(tmp_path):
    (tmp_path / "trolls.yaml").write_text("- {id: grump, innate: You pick fights.}")

    def cast(population, text=SURVEY, **sections):
        (tmp_path / "survey.csv").write_text(text)
        return StudyInputs(validate(Scenario, {"population": population, **sections}, "test", tmp_path)).cast()

    return cast


def test_each_row_is_a_persona_and_its_cells_stay_text(cast, caplog):
    caplog.set_level("INFO", "threadsim")
    people = cast(TABLE, claims=TAX).originals
    assert [" ".join(person.attributes) for person in people] == [
        "You are 31. You vote Green.",
        "You are 58. You vote Blue.",
        "You vote Green.",
        "You are 007. You vote {{ 7 * 7 }}.",
    ]
    assert "4 rows are read. Missing: 1 in age (empty), 1 in q3 (NA)." in caplog.text
    assert 'told: "You are 31. You vote Green."' in caplog.text
    assert (people[0].source_id, people[0].traits) == ("r1", ("age=31", "done=1", "party_id=Green"))
    assert [person.cells for person in people] == [{"Q3": "7"}, {"Q3": "1"}, {"Q3": None}, {"Q3": "4"}]
    assert "example.org" not in repr(people)


def test_a_forum_keeps_one_agent_for_each_weighted_person_and_other_studies_draw_them(cast):
    agents = cast({**TABLE, "weight": "w"}).table()
    assert agents.select("source_id", "weight").rows() == [("r1", 9 / 8), ("r2", 3 / 8), ("r4", 12 / 8)]
    drawn = cast({**TABLE, "weight": "w"}, study="dialogue").table()
    assert (Counter(drawn["source_id"])["r4"], drawn["weight"].count()) == (2, 0)


def test_agents_stand_for_people_in_proportion_to_their_weights(cast):
    agents = cast({**TABLE, "weight": "w", "size": 80}).table()
    assert Counter(agents["source_id"]) == {"r1": 30, "r2": 10, "r4": 40}
    assert (agents["agent_id"].n_unique(), agents["weight"].count()) == (80, 0)
    assert set(agents.filter(source_id="r4")["reuses"]) == {None, "a2"}


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.integers(0, 9), min_size=1).filter(any), st.integers(1, 200), st.integers(0, 9))
def test_nobody_is_off_their_weight_by_a_whole_agent(weights, size, seed):
    counts = _weighted_counts(weights, size, seed)
    assert sum(counts) == size
    assert all(abs(count - size * weight / sum(weights)) < 1 for count, weight in zip(counts, weights, strict=True))


@pytest.mark.parametrize(
    ("persona", "cells", "told"),
    [
        ("{% if q %}Yes.{% endif %}", ["TRUE", "FALSE", "NA"], ["Yes.", "", ""]),
        ("{% if q %}Yes.{% endif %}", ["1. Yes", "2. No"], ["Yes.", ""]),
        ("{% if q %}Yes.{% endif %}", ["M", "F"], ["Yes.", "Yes."]),
        ("{% if q %}Yes.{% endif %}", ["2.0", "0.0"], ["Yes.", ""]),
        ("{% if q and q | int < 3 %}Low.{% endif %}", ["0", "5", "NA"], ["Low.", "", ""]),
        ("{% if q == 2 or q == false %}Yes.{% endif %}", ["2", "3", "0"], ["Yes.", "", "Yes."]),
        ("{{ q }}", ["5.4E+01", "５４", "5.40e1", "54.0", "NA"], ["54", "54", "54", "54", ""]),
        ("{{ q }}", ["1E+03", "1,25E-01", "－２，５", "3,50"], ["1000", "0,125", "-2,5", "3,50"]),
        ("{{ q }}", ["01234", "０１２３４", "4E2", "10²", "３番"], ["01234", "01234", "4E2", "10²", "３番"]),
        ("{{ q | float }}", ["1,125E+00", "2"], ["1.125", "2.0"]),
        ("{{ q | float }}", ["0,5", "1,125", "25%"], ["0.5", "1.125", "25.0"]),
        (
            "Hi. In {{ town }} you vote {{ q | lower }}.",
            ["1. Green", "2. Blue"],
            ["Hi. In Ayr you vote 1. green.", "Hi."],
        ),
    ],
)
def test_a_cell_means_what_its_column_shows(cast, persona, cells, told):
    text = "town;q\nAyr" + "".join(f";{cell}\n" for cell in cells)
    assert [" ".join(p.attributes) for p in cast({"table": "survey.csv", "persona": persona}, text).originals] == told


def test_what_is_declared_missing_is_not_told(cast):
    text = "respondent,age,party_id,q3\n99,99,REFUSED,-9.0\n2,31,Don't know,2.5\n"
    missing = {"all": [99, -9, "Refused"], "Party ID": []}
    people = cast({**TABLE, "missing": missing}, text, claims=TAX).originals
    assert [(p.source_id, len(p.attributes), p.cells["Q3"]) for p in people] == [("99", 0, None), ("2", 2, "2.5")]


def test_a_scale_with_labelled_ends_counts_by_its_codes(cast, tmp_path):
    labels = {"q3": {1: "Strongly agree", 7: "Strongly disagree"}}
    pyreadstat.write_sav(pd.DataFrame({"q3": [1, 4, 7]}), tmp_path / "s.sav", variable_value_labels=labels)
    table = {"table": "s.sav", "persona": "{{ q3 | int }} is {{ q3 }}"}
    assert cast(table)["a2"].attributes == ("7 is Strongly disagree",)
    with pytest.raises(InputError, match="against the order of the scale"):
        cast(table, claims=TAX)
    assert (
        cast(table, claims={"tax": TAX["tax"] | {"start": {"column": "q3", "scale": [7, 1]}}})["a2"].cells["q3"] == "7"
    )


def test_untidy_cells_make_no_further_groups(cast):
    people = cast(TABLE, "respondent,age,party_id\n1.0,31.0,Green\n2.0,,GREEN.\n3.0,31.0,Green\n4.0,58.0,Blue\n")
    assert people[people.find("1")].attributes == ("You are 31.", "You vote Green.")
    assert [person.traits[-1] for person in people.originals] == [*["party_id=Green"] * 3, "party_id=Blue"]


def test_numbers_in_another_notation_give_the_people_of_the_clean_file(cast):
    typed = SURVEY.replace("31", "3.1E+01").replace("58", "５８").replace("org,1", "org,１")
    keys = {**TABLE, "where": {"done": 1}}
    assert cast(keys, typed, claims=TAX).originals == cast(keys, claims=TAX).originals


def test_rows_can_be_kept_and_sampled(cast):
    assert [p.source_id for p in cast({**TABLE, "where": {"done": 1}}).originals] == ["r1", "r2", "r3"]
    assert len(cast({**TABLE, "size": 2}).originals) == 2


def test_worded_answers_and_spss_codes_give_the_same_start(cast, tmp_path):
    scale = {"tax": {"statement": "Taxes should rise.", "start": {"column": "q3", "scale": [1, 2]}}}
    frame, labels = pd.DataFrame({"q3": [2, 1]}), {"q3": {1: "Disagree", 2: "Agree"}}
    pyreadstat.write_sav(frame, tmp_path / "survey.sav", variable_value_labels=labels)
    coded = cast({"table": "survey.sav", "persona": "You {{ q3 | lower }}."}, claims=scale)
    keys = {"table": "survey.csv", "persona": "You {{ q3 | lower }}.", "answers": {"Q3": ["disagree", "agree"]}}
    assert cast(keys, "q3\nAgree\nDisagree\n", claims=scale).originals == coded.originals
    assert (coded["a0"].attributes, coded["a0"].cells) == (("You agree.",), {"q3": "2"})


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"persona": "You vote {{ party }}."}, (), "no column 'party'. Did you mean 'party_id'"),
        ({"persona": "Hello.\nYou vote {{ Party ID }}."}, (), "persona, line 2: .* Write a column as"),
        ({"persona": "You vote {party_id}."}, (), "names no column"),
        ({"persona": "{% if age > 40 %}You are old.{% endif %}"}, (), "line 2: .* A cell is text"),
        ({"persona": "{% if age | int > 40 %}You are old.{% endif %}"}, (), "line 4: .*age is empty"),
        ({"persona": "{{ age | int }}"}, ("58", "65+"), "line 3: .* should be a number, not '65"),
        ({}, ("58", "-9"), r'`missing: {"age": \["-9"\]}`'),
        ({"missing": [-9]}, ("Blue", "Don’t know"), 'missing: {"party_id": ."Don’t know'),
        ({"missing": {"ages": [-9]}}, (), "Did you mean 'age'"),
        ({"persona": None}, (), "needs `persona`"),
        ({"where": {"party_id": "Gren"}}, (), "keeps no row"),
        ({}, ("r2", "r1"), "line 3: the respondent 'r1' is also in line 2"),
        ({"weight": "w"}, ("Blue,1", "Blue,-1"), "line 3: w is '-1'"),
        ({}, ("3,7", "3,99"), "line 2: Q3 is 99, off the scale from 1 to 7"),
        ({}, ("3,7", "3,Agree"), "line 2: .* list them in order in population.answers"),
    ],
)
def test_a_mistake_is_refused_with_its_line(cast, keys, change, message):
    with pytest.raises(InputError, match=message):
        cast({**TABLE, **keys}, SURVEY.replace(*change) if change else SURVEY, claims=TAX)


@pytest.mark.parametrize(
    ("size", "survey", "trolls", "counts"),
    [
        (None, {}, {"share": 0.2}, (4, 1)),
        (100, {}, {"share": 0.05}, (95, 5)),
        (10, {"share": 0.7}, {"share": 0.3}, (7, 3)),
        (None, {"share": 0.6}, {"share": 0.4}, (3, 2)),
        (None, {"size": 9}, {"size": 2}, (9, 2)),
        (10, {}, {}, (8, 2)),
    ],
)
def test_sources_are_mixed_by_share(cast, size, survey, trolls, counts):
    mixed = cast({"size": size, "mix": [TABLE | survey, {"cards": "trolls.yaml"} | trolls]})
    assert Counter(p.traits[-1] for p in mixed.originals) == {"part=survey": counts[0], "part=trolls": counts[1]}
    assert mixed.find("grump") == f"a{counts[0]}" == mixed[f"a{sum(counts) - 1}"].source_agent_id


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ([TABLE | {"share": 0.5}, {"cards": "trolls.yaml", "share": 0.2}], "add up to 0.7"),
        ([TABLE, {"cards": "trolls.yaml", "share": 0.01}], "'trolls' would have no agent"),
        ([{"share": 0.5}, {}], "the corpus twice"),
    ],
)
def test_a_mix_that_does_not_add_up_is_refused(cast, mix, message):
    with pytest.raises(InputError, match=message):
        cast({"mix": mix})


@pytest.mark.parametrize("indent", [None, "\t"])
def test_the_users_of_oasis_are_cards(cast, tmp_path, indent):
    user = {"realname": "Bo Lind", "username": "bo_l", "bio": "Keeps bees 🐝", "persona": "Bo is calm.", "age": 52}
    user |= {"gender": "male", "mbti": "INFP", "country": "Sweden", "profession": "", "interested_topics": ["A", "B"]}
    (tmp_path / "users.json").write_text(json.dumps([user], indent=indent))
    (bo,) = cast({"cards": "users.json"}).originals
    assert (bo.name, bo.source_id, bo.traits[-1]) == ("Bo Lind", "bo_l", "country=Sweden")
    assert all(words in " ".join(bo.attributes) for words in ("52 years old", "bees 🐝", "Bo is calm.", "A, B"))
