"""What an agent may know of its user, which samples it is tested on, and what it sees of each."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from agents.draws import digest
from agents.persona.cast import Cast
from agents.view import LONGEST_CHAIN, Event, View, aliased
from sim.studies.imitation import ImitationSettings
from storage.corpus import Corpus
from storage.tables import Row


@dataclass(frozen=True)
class Sample:
    """A place where a real user commented."""

    sample_id: str
    agent_id: str
    view: View
    events: tuple[Event, ...]
    minute: float
    truth: str


def divided(corpus: Corpus, settings: ImitationSettings) -> Corpus:
    """Return the corpus, split as the settings ask."""
    if settings.split or settings.text_posts_only:
        split = settings.split or corpus.manifest.get("split") or "time"
        return corpus.resplit(split, text_posts_only=settings.text_posts_only)
    return corpus


def known_part(corpus: Corpus) -> Corpus:
    """Return the corpus with the samples that personas may be built from.

    They are the train samples of authors who have test samples. People repeat themselves, so one whose text
    or whose parent's is also that of its author's test comment is left out.
    """
    texts = corpus.comments.select(sample_id="comment_id", text=pl.col("text").str.strip_chars().str.to_lowercase())
    samples = (
        corpus.samples.with_columns(parent_id=pl.col("history").list.last())
        .join(texts, on="sample_id", maintain_order="left")
        .join(texts.select(parent_id="sample_id", parent="text"), on="parent_id", how="left", maintain_order="left")
    )
    test = samples.filter(split="test").select("author_id", secret="text")
    train = samples.filter(split="train").join(test, on="author_id", how="semi", maintain_order="left")
    for shown in ("text", "parent"):
        train = train.join(
            test, left_on=["author_id", shown], right_on=["author_id", "secret"], how="anti", maintain_order="left"
        )
    return replace(corpus, samples=train.select(corpus.samples.columns))


def choose_samples(corpus: Corpus, authors: Collection[str], count: int, seed: int) -> list[str]:
    """Pick test samples, one of each author in turn. A larger count has a smaller one's samples."""
    test = corpus.split("test").samples.filter(pl.col("author_id").is_in(list(authors)))
    lots = test.with_columns(lot=pl.Series([digest(seed, sample) for sample in test["sample_id"]], dtype=pl.Int64))
    return lots.sort(pl.col("lot").rank().over("author_id"), "lot")["sample_id"].head(count).to_list()


def load_samples(corpus: Corpus, sample_ids: Collection[str], cast: Cast) -> list[Sample]:
    """Return samples of the cast's authors, of either split, in order of time."""
    agents = {persona.source_author_id: persona.agent_id for persona in cast.originals}
    chosen = corpus.samples.filter(pl.col("sample_id").is_in(list(sample_ids)))
    threads = pl.col("post_id").is_in(chosen["post_id"].implode())
    posts = {row["post_id"]: row for row in corpus.posts.filter(threads).iter_rows(named=True)}
    comments = {row["comment_id"]: row for row in corpus.comments.filter(threads).iter_rows(named=True)}
    samples = [
        _sample(agents[author], comments[sample_id], posts[post_id], [comments[c] for c in history[-LONGEST_CHAIN:]])
        for sample_id, author, post_id, history in chosen["sample_id", "author_id", "post_id", "history"].iter_rows()
    ]
    return sorted(samples, key=lambda sample: sample.minute)


def in_rounds(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Return every agent's first sample, then every agent's second, and so on. Each round is a tick."""
    rounds: defaultdict[int, list[Sample]] = defaultdict(list)
    taken: defaultdict[str, int] = defaultdict(int)
    for sample in samples:
        rounds[taken[sample.agent_id]].append(sample)
        taken[sample.agent_id] += 1
    return list(rounds.values())


def _sample(agent_id: str, true: Row, post: Row, chain: Sequence[Row]) -> Sample:
    author = true["author_id"]
    said = ((c["author_id"] or c["comment_id"], c["text"] or "[deleted]") for c in chain)
    lines = aliased(said, post["author_id"], author)
    view = View(post["title"] or "", post["text"] or "", lines, lines[-1] if lines else None)
    read = [
        Event(comment["text"], personal=above["author_id"] == author)
        for comment, above in zip(chain, [post, *chain], strict=False)
        if comment["text"] and comment["author_id"] != author
    ]
    minute = (true["created_at"] or post["created_at"]).timestamp() / 60
    return Sample(true["comment_id"], agent_id, view, (Event(view.title), *read), minute, true["text"])
