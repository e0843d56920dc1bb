import itertools
import json

import pytest

from sim import simulate
from sim.cli.code import Coding
from sim.codes.calibration import calibrate, fit
from sim.codes.folder import CodingFolder
from sim.scenario.loading import load_scenario
from storage.errors import InputError

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"
THINGS = ("shed", "gate", "hose", "fence", "path", "pond", "bench", "spade")
SAYINGS = {
    1: ("I love the", "What a wonderful"),
    0: ("They moved the", "Here is the"),
    -1: ("I hate the", "What an awful"),
}
PLAIN = load_scenario({"engine": {"shards": 0}})


def table(folder, rows, header="text,label"):
    (folder / "labels.csv").write_text("\n".join([header, *(f"{text},{label}" for text, label in rows)]))
    return folder / "labels.csv"


def sayings(labels):
    return [
        (f"{start} {thing}", label) for sign, label in labels.items() for start in SAYINGS[sign] for thing in THINGS
    ]


def scored(folder, rows, code, **keys):
    scenario = load_scenario({"codes": {"mine": code}, "engine": {"shards": 0}, **keys})
    return calibrate(scenario, table(folder, rows), code="mine")


def test_signed_labels_are_steps_of_the_scale(tmp_path):
    rows = [("I love this wonderful garden", "+1"), ("A terrible idea", "−1"), ("It is on Tuesday", "0.0")]
    assert calibrate(PLAIN, table(tmp_path, rows)).accuracy == 1


def test_a_fitted_instrument_serves_as_polarity_and_holds_only_numbers(tmp_path, forum):
    file = tmp_path / "tone.json"
    found = fit(PLAIN, table(tmp_path, sayings({1: 1, 0: 0, -1: -1})), file)
    assert (found.n, list(found.confusion)) == (48, ["positive", "neutral", "negative"]) and found.macro_f1 > 0.9
    assert json.loads(file.read_text())["embeddings"] and "wonderful" not in file.read_text()

    forum |= {"polarity": {"instrument": "fitted", "name": str(file)}, "arms": {}}
    comments = simulate(forum, out=tmp_path / "run", overrides={"forum.ticks": 1})["comments"]
    assert set(comments.filter(comments["text"].str.contains("hate"))["polarity"]) == {"negative"}
    fit(PLAIN, table(tmp_path, sayings({1: 1, -1: -1})), file)
    with pytest.raises(InputError, match=r"polarity\.name was content"):
        simulate(forum, out=tmp_path / "run", overrides={"forum.ticks": 1})


def test_the_scores_of_a_fit_are_of_rows_that_it_did_not_learn_from(tmp_path):
    pairs = [f"{one} and {other}" for one, other in itertools.combinations(THINGS, 2)]
    rows = [(f"word{n} {text}", n % 2) for n, text in enumerate(pairs)]
    found = fit(PLAIN, table(tmp_path, rows * 3), tmp_path / "noise.json")
    assert found.n == len(rows) and found.accuracy < 0.7
    assert scored(tmp_path, rows, {"fitted": str(tmp_path / "noise.json")}).accuracy > found.accuracy + 0.2


def test_a_models_codes_are_copied(finished, codes_file, tmp_path, caplog):
    Coding(CodingFolder(finished.path), codes_file(), {}, rows=60).carry_out()
    assert fit(PLAIN, finished.path, tmp_path / "sour.json").auc > 0.8
    assert "model-labelled" in caplog.text
    rows = [("I hate this and it is terrible", "TRUE"), ("The table stands in the room", "false")]
    assert scored(tmp_path, rows, {"fitted": str(tmp_path / "sour.json")}).accuracy == 1


@pytest.mark.parametrize(
    ("code", "labels"),
    [
        ({"classifier": SENTIMENT}, ("positive", "negative")),
        ({"classifier": SENTIMENT, "label": "Negative"}, ("no", "yes")),
        ({"classifier": ENTAILMENT, "hypothesis": "The compost is bad."}, (0, 1)),
        ({"classifier": ENTAILMENT, "options": ["tomatoes", "compost"]}, ("Tomatoes", "compost")),
    ],
)
def test_real_classifiers_give_codes(tmp_path, code, labels):
    texts = ("These tomatoes are wonderful!", "This compost is very bad.")
    assert scored(tmp_path, zip(texts, labels, strict=True), code).accuracy == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({"classifier": ENTAILMENT}, "needs a `hypothesis` or `options`"),
        ({"classifier": SENTIMENT, "hypothesis": "It is rude."}, "no zero-shot model"),
        ({"classifier": SENTIMENT, "label": "negativ"}, "Did you mean 'negative'"),
        ({"fitted": __file__}, "not written by Threadsim"),
    ],
)
def test_an_unfit_coder_is_refused(tmp_path, code, message):
    with pytest.raises(InputError, match=message):
        scored(tmp_path, [("Hello", "yes")], code)


def test_labels_that_cannot_be_learned_are_refused_and_nothing_is_overwritten(tmp_path):
    path = table(tmp_path, [*sayings({1: "warm", -1: "cold"}), ("Brr", "clod")])
    with pytest.raises(InputError, match="'clod' to only 1"):
        fit(PLAIN, path, tmp_path / "warmth.json")
    with pytest.raises(InputError, match="holds something else"):
        fit(PLAIN, path, path)
