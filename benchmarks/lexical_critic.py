"""Checks the lexical critic on real people's comments, and fits its weights.

    python -m benchmarks.lexical_critic CORPUS [--fit]

Each persona is built from its author's earliest 60% of comments. Every later comment is scored as its own
author's, and as a seeded other author's. Authors alternate between two halves: one fits, the other reports.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
from scipy import optimize, special, stats

from agents.casting.corpus import cast_corpus
from agents.instruments.polarity import valence
from agents.mind.critic import alignment
from agents.persona import Persona
from agents.persona.likeness import Likeness
from agents.settings.mind import MindSettings
from agents.settings.population import PopulationSettings
from crawlers.importer import open_corpus
from sim.analysis.intervals import clustered_mean
from storage.corpus import Corpus

MIND = MindSettings()
OWN_FAILING = 0.1


@dataclass(frozen=True)
class Probe:
    """A persona, one of its author's later comments, and two by others: from anywhere, and from the same thread."""

    persona: Persona
    own: str
    other: str
    neighbour: str | None


def halves(corpus: Corpus) -> tuple[Sequence[Persona], Sequence[Persona]]:
    """Return the personas to fit on, and those to report on."""
    personas = cast_corpus(corpus.split("train"), PopulationSettings()).originals
    return personas[0::2], personas[1::2]


def probes(corpus: Corpus, personas: Sequence[Persona]) -> list[Probe]:
    """Pair each held-out comment of the personas' authors with comments of the others."""
    by_author = {persona.source_author_id: persona for persona in personas}
    later = corpus.comments.join(
        corpus.samples.filter(split="test"), left_on="comment_id", right_on="sample_id", how="semi"
    )
    rows = (
        later.filter(pl.col("author_id").is_in(list(by_author)))
        .sort("comment_id")["author_id", "post_id", "text"]
        .rows()
    )
    threads = defaultdict(list)
    for author, post, text in rows:
        threads[post].append((author, text))
    draw, found = Random(0), []
    for author, post, text in rows:
        other = next(row[2] for row in iter(lambda: draw.choice(rows), None) if row[0] != author)
        near = [said for who, said in threads[post] if who != author]
        found.append(Probe(by_author[author], text, other, draw.choice(near) if near else None))
    return found


def scored(corpus: Corpus, personas: Sequence[Persona]) -> pl.DataFrame:
    """Score the probes, with these personas as the whole population."""
    likeness = Likeness(personas)
    return pl.DataFrame(
        {
            "author": p.persona.agent_id,
            "history": len(p.persona.history),
            "own": likeness.score(p.persona, p.own),
            "other": likeness.score(p.persona, p.other),
            "neighbour": p.neighbour and likeness.score(p.persona, p.neighbour),
            "s_score": alignment(5 + 5 * valence(p.own), p.persona.baseline.affect),
        }
        for p in probes(corpus, personas)
    )


def auc(own: pl.Series, other: pl.Series) -> float:
    """Return the chance that an own comment outscores another author's."""
    return float(stats.mannwhitneyu(own, other.drop_nulls()).statistic / len(own) / other.count())


def fit(corpus: Corpus, personas: Sequence[Persona]) -> list[float]:
    """Fit a logistic regression; then stretch it, so that own comments meet the two thresholds as they should."""
    likeness, found = Likeness(personas), probes(corpus, personas)
    own = np.array([likeness.signs(p.persona, p.own) for p in found])
    other = np.array([likeness.signs(p.persona, p.other) for p in found])
    signed = np.vstack([own, -other])
    weights = optimize.minimize(lambda w: -special.log_expit(signed @ w).mean(), np.zeros(own.shape[1])).x
    anchors = np.quantile(own @ weights, [OWN_FAILING, 0.5])
    slope, shift = np.polyfit(anchors, special.logit([MIND.correct_below, MIND.cases.admit]), 1)
    return [round(float(weight), 3) for weight in (*(slope * weights[:-1]), slope * weights[-1] + shift)]


def report(name: str, frame: pl.DataFrame) -> None:
    """Print one row of the table."""

    def share(condition: pl.Expr) -> str:
        found = clustered_mean(frame, condition, cluster="author")
        return f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%})"

    failing = [share(pl.col(score) < MIND.correct_below) for score in ("own", "other", "s_score")]
    areas = [f"{auc(frame['own'], frame[others]):.3f}" for others in ("other", "neighbour")]
    admitted = share(pl.min_horizontal("own", "s_score") >= MIND.cases.admit)
    print(name, frame["author"].n_unique(), len(frame), *failing[:2], *areas, failing[2], admitted, sep=" | ")


def main() -> None:
    """Fit on one half, or report on the other."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--fit", action="store_true", help="print new weights for agents/persona/likeness.py")
    arguments = parser.parse_args()
    corpus = open_corpus([arguments.corpus]).without_mentions()
    fitting, reporting = halves(corpus)
    if arguments.fit:
        print("WEIGHTS =", tuple(fit(corpus, fitting)))
        return
    print("Authors | n | Comments | Own fail L | Others fail L | AUC | AUC, same thread | Own fail S | Own admitted")
    frame = scored(corpus, reporting)
    report("All", frame)
    report("History of 5 to 11", frame.filter(pl.col("history") < 12))
    report("History of 12 or more", frame.filter(pl.col("history") >= 12))
    tens = [scored(corpus, reporting[start::36]) for start in range(36)]
    report("In populations of ten", pl.concat(tens, how="vertical_relaxed"))


if __name__ == "__main__":
    main()
