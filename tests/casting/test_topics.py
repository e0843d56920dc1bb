import json
import re

import pytest

from sim.cli.topics import as_topic, command, read_texts
from sim.scenario.loading import load_scenario
from storage.errors import InputError

ANSWERS = {
    "rent": "How to cope with a higher rent",
    "lease": "Topic: How to cope with a much higher rent.",
    "exam": "Lying awake before exams. It is hard.",
    "dad": "Quarrels with a 60-year-old father",
}


def topics_of(path):
    return load_scenario({"dialogue": {"topics": str(path)}}).dialogue.topics


@pytest.mark.parametrize(
    "answer",
    ["Her trouble at work", "Dating at age 40", "A 23F asks about rent", "Leaving a boyfriend", "I lost it all", "Ok"],
)
def test_a_topic_has_no_person_age_or_gender(answer):
    assert as_topic(answer) is None


def test_near_duplicates_are_merged_and_personal_answers_left_out(server, tmp_path, caplog):
    caplog.set_level("INFO", "threadsim")
    server.answer = lambda body: ANSWERS[re.search(r"Post: (\w+)", body["messages"][-1]["content"])[1]]
    (tmp_path / "posts.csv").write_text("\n".join(["id,text", *(f"1,{word} again" for word in ANSWERS)]))
    models = [f"model={json.dumps(server.model)}", f"embeddings={json.dumps(server.embeddings)}"]
    command(tmp_path / "posts.csv", tmp_path / "t.txt", count=5, set_=models)
    rent, exams = sorted(topics_of(tmp_path / "t.txt"))
    assert (rent.split()[-1], exams) == ("rent", "Lying awake before exams")
    assert "merged: 1" in caplog.text
    assert "1 malformed" in caplog.text
    assert "fewer than 5" in caplog.text


def test_texts_come_from_a_corpus_or_a_named_column(dump, tmp_path):
    assert len(read_texts(dump)) > 5
    (tmp_path / "posts.csv").write_text("id,story\n1,Hello\n2,[deleted]\n3,Hello")
    assert read_texts(tmp_path / "posts.csv", "Story") == ["Hello"]
    with pytest.raises(InputError, match="--column: id, story"):
        read_texts(tmp_path / "posts.csv")


def test_a_topics_file_may_have_comments_and_any_unicode_encoding(tmp_path):
    (tmp_path / "t.txt").write_text("# A remark\r\n\r\n家賃が高い\r\n#1 fans\r\n家賃が高い\r\n", "utf-16")
    assert topics_of(tmp_path / "t.txt") == ("家賃が高い", "#1 fans")
    with pytest.raises(InputError, match=r"dialogue\.topics: .* does not exist"):
        topics_of(tmp_path / "other.txt")
