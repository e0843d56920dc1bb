import json

import pytest

from sim.codes.calibration import calibrate
from sim.scenario.loading import load_scenario
from storage.errors import InputError
from tests.support.runs import SHARED_DATA, needs_real_data, threadsim
from tests.support.server import TONES, prompt_of

SENTIMENT, ENTAILMENT = (
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "cross-encoder/nli-deberta-v3-xsmall",
)
POLES = "text,label\nWhat a wonderful harvest!,positive\nThe worst compost that I ever bought.,negative\n"
STANCES = (
    "parent,reply,label\nThe shed is red.,The shed is red.,agree\nThe shed is red.,The shed is not red.,disagree\n"
)


def scored(tmp_path, table, most=None, **scenario):
    path = tmp_path / "labels.csv"
    path.write_text(table, encoding="utf-8")
    return calibrate(load_scenario({"engine": {"shards": 0}, **scenario}), path, most)


def test_the_command_prints_the_scores_and_the_confusion_matrix(tmp_path):
    rows = [(text, label.title()) for label, text in TONES.items()] + [(TONES["positive"], "negative"), ("Hm", "")]
    (tmp_path / "labels.csv").write_text("Text;Polarity\n" + "".join(f"{text};{label}\n" for text, label in rows))
    done = threadsim("calibrate", tmp_path / "labels.csv", "--json")
    found = json.loads(done.stdout)
    assert (found["instrument"], found["n"], found["accuracy"]) == ("vader", 4, 0.75)
    assert found["macro_f1"] == pytest.approx((2 / 3 + 1 + 2 / 3) / 3)
    assert found["confusion"]["negative"] == {"positive": 1, "neutral": 0, "negative": 1}
    assert "empty cell: 1" in done.stderr


def test_vader_reads_the_writers_own_opinion_and_no_other_script(tmp_path):
    rows = [
        '"> I love it, wonderful\nIt has four legs.",neutral',
        "It looks like a shed.,neutral",
        "I like it.,positive",
    ]
    found = scored(tmp_path, "\n".join(["text,label", *rows, "とても嬉しい,neutral"]))
    assert (found.accuracy, found.unlabelled) == (0.75, 1)


@pytest.mark.parametrize(
    ("name", "measure", "table"),
    [(SENTIMENT, "tone", POLES), (ENTAILMENT, "tone", POLES), (ENTAILMENT, "stance", STANCES)],
)
def test_a_real_classifier_tells_the_poles_apart(tmp_path, name, measure, table):
    assert (
        scored(tmp_path, table, polarity={"instrument": "classifier", "name": name, "measure": measure}).accuracy == 1
    )


def test_a_judge_is_the_model_of_its_role(tmp_path, server, monkeypatch):
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path))
    server.answer = lambda body: json.dumps({"label": "disagree" if "not red" in prompt_of(body) else "agree"})
    judge = {"polarity": {"instrument": "judge", "measure": "stance"}, "roles": {"polarity": server.model}}
    assert scored(tmp_path, STANCES, 1, **judge).n == 1
    found = scored(tmp_path, STANCES, **judge)
    assert (found.instrument, found.macro_f1, len(server.requests)) == ("stance judge stand-in", 1, 2)


@pytest.mark.parametrize(
    ("table", "polarity", "message"),
    [
        ("text,label\nFine,good\n", {}, "line 2: label is 'good'. Use positive, neutral, negative"),
        (STANCES, {}, "polarity.measure=stance"),
        ("txt,label\nFine,neutral\n", {}, "no column 'text'"),
        ("text,label\nFine,\n", {}, "no row in which"),
        (STANCES, {"instrument": "classifier", "name": SENTIMENT, "measure": "stance"}, "agree and disagree"),
    ],
)
def test_mistakes_are_named(tmp_path, table, polarity, message):
    with pytest.raises(InputError, match=message):
        scored(tmp_path, table, polarity=polarity)


@needs_real_data
def test_the_default_instrument_on_real_labels():
    found = calibrate(load_scenario({}), SHARED_DATA / "labelled" / "polarity.csv")
    assert found.n == 4547
    assert found.macro_f1 >= 0.62
