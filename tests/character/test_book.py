import textwrap

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.casting.book import Book
from agents.casting.book.text import chunks_of, find_speech, read_paragraphs, split_paragraphs
from agents.models.tokens import Tokenizer
from agents.prose import sentences
from agents.retrieval.library import common_words
from benchmarks.speakers import compare, scores
from storage.errors import InputError
from tests.support.runs import ROOT, SHARED_DATA, needs_real_data

STORY = ROOT / "scenarios/data/ferry/story.txt"
PARAGRAPHS = read_paragraphs(STORY)


def said(*paragraphs):
    return [(line.speaker and line.speaker.name, line.text) for line in Book.of(paragraphs).lines]


def wrapped(width, indent=""):
    return [textwrap.fill(paragraph, width, initial_indent=indent, break_on_hyphens=False) for paragraph in PARAGRAPHS]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(PARAGRAPHS),
        "\r\n\r\n".join(PARAGRAPHS),
        "\n\n".join(wrapped(50)).replace("\n", "\r\n"),
        "\n".join(wrapped(70, indent="    ")),
        "Title: Ferry\n\n*** START OF THE PROJECT GUTENBERG EBOOK FERRY ***\n\nProduced by a model\n\n"
        + "\n\n[Illustration: “A boat.”]\n\n".join(wrapped(70))
        + "\n\n*** END OF THE PROJECT GUTENBERG EBOOK FERRY ***\n\n“Licence,” said Maren.",
    ],
    ids=["a line each", "blank lines", "wrapped", "indented", "gutenberg"],
)
def test_the_layout_of_a_file_does_not_change_its_lines(text):
    assert said(*split_paragraphs(text)) == said(*PARAGRAPHS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_nor_does_its_encoding(tmp_path, encoding):
    (tmp_path / "book.txt").write_bytes(STORY.read_text("utf-8").encode(encoding) + b"\0" * ("16" not in encoding))
    assert read_paragraphs(tmp_path / "book.txt") == PARAGRAPHS


@pytest.mark.parametrize("marks", ['""', "‘’", "''", "`'", ("``", "''"), "«»", "„“", "「」"])
def test_nor_do_its_quotation_marks(marks):
    assert said(*(p.translate(str.maketrans(dict(zip("“”", marks, strict=True)))) for p in PARAGRAPHS)) == said(
        *PARAGRAPHS
    )


@pytest.mark.parametrize(("content", "message"), [(b" \n", "holds no text"), (b"PK\x03\x04\x00", "not plain text")])
def test_what_is_no_book_is_refused(tmp_path, content, message):
    (tmp_path / "book.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_paragraphs(tmp_path / "book.txt")


@pytest.mark.parametrize(("encoding", "marks"), [("utf-8", "“”"), ("gb18030", "“”"), ("utf-8", "「」")])
def test_a_chinese_book_gives_its_speakers(tmp_path, encoding, marks):
    text = "林小雨说：“今天的船不开了。”\n“为什么不开？”老周问道。\n“因为海上有雾。”\n小雨笑道：“明天再来吧。”\n"
    (tmp_path / "book.txt").write_bytes((text * 4).translate(str.maketrans("“”", marks)).encode(encoding))
    found = said(*read_paragraphs(tmp_path / "book.txt"))
    assert found[0] == (found[3][0], "今天的船不开了。")
    assert found[1] == ("老周", "为什么不开？")
    assert found[0][0] in ("林小雨", "小雨")


def test_two_people_take_turns_and_a_third_leaves_doubt():
    two = ['"One," said Ann.', '"Two," Bob replied.', '"Three."', '"Four."']
    assert [speaker for speaker, _ in said(*two)] == ["Ann", "Bob", "Ann", "Bob"]
    assert said(*two[:2], '"Three," said a stranger.')[-1] == (None, "Three.")
    assert said(*two[:2], '"Go home, Ann."')[-1][0] is None


def test_a_title_or_an_animal_with_its_article_is_a_speaker():
    lines = said(
        'A cat is a cat. "Who goes there?" said the Queen.',
        '"Only me," the Old Hare replied.',
        '"And me," said the Cat in a whisper.',
        'They all stood still, and the Queen said, "Halt."',
        "Nobody there spoke French.",
        '"Pardon," said the French officer.',
    )
    assert [speaker for speaker, _ in lines] == ["Queen", "Old Hare", "Cat", "Queen", None]


def test_a_speech_may_run_over_paragraphs_and_a_quoted_phrase_is_none():
    assert said('Ann said, "It began to rain.', '"Then it stopped."', 'She called it "a drizzle" at home.') == [
        ("Ann", "It began to rain. Then it stopped.")
    ]


def test_names_of_one_character_are_merged_and_relatives_are_not():
    names = Book.of(
        [
            "On Monday, Margaret Vane met Mr. Vane and Mrs. Vane. At noon Margaret sat, and later Vane left.",
            '"Come here, Meg," said Mrs. Vane. "Where is Miss Margaret?"',
        ]
    ).names
    assert names.find("meg") == names.find("Margaret Vane") == names.find("Miss Margaret") == names["Margaret"]
    assert names["Vane"] == names.find("mr vane")
    assert len({names["Margaret"], names["Mr. Vane"], names["Mrs. Vane"]}) == 3


def test_chunks_hold_every_sentence_within_their_size_and_overlap():
    tokenizer, paragraphs = Tokenizer(), find_speech([*PARAGRAPHS, "word " * 2000])
    chunks = chunks_of(paragraphs, tokenizer)
    assert all(tokenizer.count(chunk.text) <= 512 for chunk in chunks)
    assert all(
        any(s.strip() in c.text for c in chunks) for p in PARAGRAPHS[4:] for s in sentences(p) if "Chap" not in s
    )
    assert sentences(chunks[0].text)[-1] in chunks[1].text[: 64 * 3]
    assert [chunk.at for chunk in chunks] == sorted(chunk.at for chunk in chunks)


@given(st.text(alphabet="Aa Mr.!?\n。“”\"'_,:@1()", max_size=80))
def test_any_text_can_be_read(text):
    assert "".join(sentences(text)) == text
    assert all(line.text for line in Book.of([p for p in split_paragraphs(text) if p]).lines)


def test_common_words_are_sorted_by_part_of_speech():
    assert common_words(["Oh, I mend the net so badly, and it is very wet."] * 2) == {
        "adjectives": ("wet",),
        "adverbs": ("badly",),
        "interjections": ("oh",),
        "nouns": ("net",),
        "verbs": ("mend",),
    }


@needs_real_data
def test_a_novels_speakers_agree_with_its_annotators():
    book = Book.of(read_paragraphs(SHARED_DATA / "novel/pride_and_prejudice.txt"))
    found = scores(compare(book, pl.read_csv(SHARED_DATA / "novel/quotations.csv")))
    assert found["agreement"] >= 0.85
    assert found["coverage"] >= 0.5
    assert book.speakers[book.names["Lizzy"]] >= 100
