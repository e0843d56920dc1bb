"""How often the rules give a book's lines to the speaker that its annotators name.

Usage: python -m benchmarks.speakers BOOK.txt QUOTATIONS.csv

The table has the columns `quotation` and `speaker`. It may be of another edition, so each quotation is paired
with the line that shares the most of its word pairs, and of equals with the one nearest to the last pairing.
"""

import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import polars as pl

from agents.casting.book import Book
from agents.casting.book.text import read_paragraphs
from agents.prose import words

PARTS = {"first third": (0, 1 / 3), "the rest": (1 / 3, 1), "whole": (0, 1)}


def compare(book: Book, quotations: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each quotation: its line's place and speaker, and whether that speaker is right."""
    holders = defaultdict(list)
    for number, line in enumerate(book.lines):
        for pair in _pairs(line.text):
            holders[pair].append(number)
    # Where two annotated speakers were merged into one character, only the more frequent can be right.
    named = {book.names.find(name): name for name, _ in reversed(Counter(quotations["speaker"]).most_common())}
    rows, last = [], 0
    for quotation, speaker in quotations.select("quotation", "speaker").iter_rows():
        pairs = _pairs(quotation)
        shared = Counter(number for pair in pairs for number in holders[pair])
        best = max(shared, key=lambda number: (shared[number], -abs(number - last - 1)), default=None)
        row = {"annotated": speaker, "at": book.lines[last].at}
        if best is not None and shared[best] >= len(pairs) / 2:
            line, last = book.lines[best], best
            row |= {"at": line.at, "line": best}
            if line.speaker:
                right = named.get(line.speaker) == speaker
                row |= {"speaker": line.speaker.name, "basis": line.basis, "right": right}
        rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


def scores(rows: pl.DataFrame) -> dict[str, float]:
    """Agreement is over the quotations that got a speaker, and coverage is their share of all."""
    given = rows["right"].drop_nulls()
    return {"quotations": len(rows), "agreement": given.mean(), "coverage": len(given) / len(rows)}


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(["", *words(text), ""]))


def main(book_file: str, quotations_file: str) -> None:
    """Print the scores by part of the book, by rule, and for the chief speaker."""
    book = Book.of(read_paragraphs(Path(book_file)))
    rows = compare(book, pl.read_csv(quotations_file))
    for name, (start, end) in PARTS.items():
        print(name, scores(rows.filter(pl.col("at").is_between(start, end, "right"))))
    print(rows.group_by("basis").agg(pl.len(), agreement=pl.mean("right")).sort("basis"))
    print(f"{len(book.lines)} lines; {len(book.lines) - rows['line'].drop_nulls().n_unique()} match no quotation")
    chief, count = book.speakers.most_common(1)[0]
    own = rows.filter(speaker=chief.name)["right"]
    annotated = sum(book.names.find(speaker) == chief for speaker in rows["annotated"])
    print(f"{chief.name}: {count} lines; {own.sum()} right of {len(own)} matched; {annotated} annotated")


if __name__ == "__main__":
    main(*sys.argv[1:])
