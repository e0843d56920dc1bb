"""The texts of a run or a corpus, in one form, so that real and simulated threads are measured alike."""

from collections.abc import Iterable
from hashlib import blake2b

import polars as pl

from agents.instruments.codes import thread_of
from sim.studies.forum.metrics.codes import ITEM
from storage.corpus import Corpus
from storage.errors import InputError
from storage.run import Run
from storage.schemas.codes import CODES

_THREAD = ("variant", "seed", "arm", "post_id")
_PLACE = ("variant", "seed", "arm", "tick")
_REAL = "real"
_CLUSTERS = {
    "utterances": pl.format("{} in seed {}", "dialogue_id", "seed"),
    **dict.fromkeys(("imitations", "responses"), pl.col("agent_id")),
    "replies": pl.format("{} in conversation {}", "agent_id", "conversation"),
}


def texts_of_run(run: Run) -> pl.DataFrame:
    """Return a finished run's texts. A forum's shares are of its agents' comments."""
    if not run.finished:
        raise InputError(f"The run {run.path} is not finished. Run its command again to finish it.")
    if is_forum(run):
        texts = _texts(run["posts"], run["comments"].with_columns(counted=pl.col("origin") == "agent"))
    elif table := next((name for name in _CLUSTERS if name in run.tables), None):
        texts = _texts_of_study(run[table], _CLUSTERS[table])
    else:
        raise InputError(f"{run.path} is a {run.info['scenario']['study']} study, which has no table of texts to code.")
    if not texts["counted"].any():
        raise InputError(f"{run.path} has no text by an agent to code. Was forum.text false?")
    return texts


def is_forum(run: Run | None) -> bool:
    """Tell a forum, whose independent observations are its seeds, from texts that come in clusters."""
    return run is not None and "comments" in run.tables


def _texts_of_study(rows: pl.DataFrame, cluster: pl.Expr) -> pl.DataFrame:
    """Return another study's texts. Their cluster stands as `post_id`, and their row's number as `comment_id`."""
    rows = rows.with_columns(post_id=cluster, comment_id=pl.int_range(pl.len()).cast(pl.String), counted=True)
    if "true_text" in rows.columns:  # The users' own comments are the control of their imitations.
        real = rows.unique(["variant", "seed", "sample_id"], keep="first", maintain_order=True)
        varying = [name for name in ("model", "defence") if rows[name].drop_nulls().n_unique() > 1]
        method = pl.concat_str("method", *varying, separator=" / ", ignore_nulls=True)
        rows = pl.concat([real.with_columns(text="true_text", arm=pl.lit(_REAL)), rows.with_columns(arm=method)])
    answered = next((name for name in ("line", "event") if name in rows.columns), None)
    return _named(rows.select(*ITEM, "tick", "text", "counted", thread=answered or pl.lit(None, pl.String)))


def texts_of_corpus(corpus: Corpus) -> pl.DataFrame:
    """Return a corpus's texts, with mentions masked as agents see them. Its shares are of all its comments."""
    corpus, nowhere = corpus.without_mentions(), [pl.lit(None, CODES.schema[name]).alias(name) for name in _PLACE]
    texts = _texts(corpus.posts.with_columns(nowhere), corpus.comments.with_columns(nowhere, counted=True))
    if not texts["counted"].any():
        raise InputError("The corpus has no comment with a text.")
    return texts


def _texts(posts: pl.DataFrame, comments: pl.DataFrame) -> pl.DataFrame:
    """Return each item that has a text: its keys, `tick`, `text`, `thread`, `id`, and whether it is `counted`."""
    posts = posts.with_columns(text=pl.concat_str("title", "text", separator="\n", ignore_nulls=True))
    parents = comments.select(*_THREAD, parent_id="comment_id", parent="text")
    placed = comments.join(
        posts.select(*_THREAD, "title", post="text"), on=_THREAD, how="left", nulls_equal=True, maintain_order="left"
    ).join(parents, on=[*_THREAD, "parent_id"], how="left", nulls_equal=True, maintain_order="left")
    answered = pl.when(pl.col("parent_id").is_null()).then("post").otherwise("parent")
    seen = placed.select(pl.col("title").fill_null(""), answered.fill_null(""))
    threads = pl.Series("thread", [thread_of(*row) for row in seen.iter_rows()], pl.String)
    posts = posts.select(*_THREAD, "tick", "text", counted=False)
    return _named(pl.concat([posts, placed.select(*ITEM, "tick", "text", "counted", threads)], how="diagonal"))


def _named(items: pl.DataFrame) -> pl.DataFrame:
    items = items.filter(pl.col("text").str.strip_chars() != "")
    return items.with_columns(id=lots(items.select(*ITEM, "text").iter_rows(), "id"))


def lots(keys: Iterable[object], purpose: str) -> pl.Series:
    """Return a name for each key that tells nothing of it, and sorts as if by lot. It never looks like a number."""
    hashes = (blake2b(repr((key, purpose)).encode(), digest_size=7).hexdigest() for key in keys)
    return pl.Series([f"t{hashed}" for hashed in hashes], dtype=pl.String)


def drawn(texts: pl.DataFrame, purpose: str = "sample") -> pl.DataFrame:
    """Return the counted texts, each with its `place` from 0 in a random order of its arm's.

    The order is always the same for a purpose, so that a larger sample holds a smaller one.
    """
    counted = texts.filter("counted")
    lot = pl.lit(lots(counted["id"], purpose))
    return counted.with_columns(lot=lot).with_columns(place=pl.col("lot").rank("ordinal").over("variant", "arm") - 1)


def sample_of(texts: pl.DataFrame, size: int, purpose: str = "sample") -> pl.DataFrame:
    """Return so many of the counted texts, as evenly from the arms as their sizes allow, in a random order."""
    chosen = drawn(texts, purpose).sort("place", "lot").head(size)
    return chosen.sort(pl.lit(lots(chosen["id"], "order")))
