"""`threadsim import` makes a corpus of dumps and exports."""

from typing import Annotated

import typer

from crawlers.assembly.assembly import Filters, Recipe, names_in
from crawlers.assembly.items import DateOrder, parse_moment
from crawlers.importer import import_files
from crawlers.platforms.reddit.columns import Columns
from crawlers.tally import account
from sim.cli.flags import CorpusOut, KeepNames, SplitBy, TextPostsOnly, listed, showing_progress
from storage.corpus import check_destination, write_corpus


def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or http(s) addresses.")],
    out: CorpusOut,
    subreddit: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Keep only these: a,b or @FILE. May be repeated.")
    ] = None,
    author: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep only these authors, and what they answer: a,b or @FILE."),
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Keep from this UTC date or time on.")] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Keep up to, but not, this date or time.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=COLUMN,...",
            help="Columns with unusual names. The fields are id, post_id, parent_id, author, created_at, title, "
            "text, score, subreddit and is_text.",
        ),
    ] = None,
    dates: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2024, if no date shows it.")] = None,
    split: SplitBy = "time",
    text_posts_only: TextPostsOnly = False,
    keep_names: KeepNames = False,
) -> None:
    """Make a corpus of dumps and exports.

    It reads Pushshift and Arctic Shift dumps, ConvoKit folders, Reddit's thread JSON, and CSV, TSV, xlsx or parquet
    tables, and tells them apart by itself.

    Example: threadsim import RS_2024-01.zst RC_2024-01.zst --subreddit gardening --out data/gardening
    """
    with showing_progress("An earlier corpus is as it was.") as progress:
        check_destination(out)
        filters = Filters(
            names_in(listed(subreddit)),
            names_in(listed(author)),
            None if since is None else parse_moment(since, "--since"),
            None if before is None else parse_moment(before, "--before"),
        )
        recipe, named = Recipe(split, text_posts_only, keep_names), Columns.parse(columns or ())
        corpus = import_files(paths, filters=filters, columns=named, dates=dates, recipe=recipe, progress=progress)
        write_corpus(corpus, out)
    print(f"Wrote {out}: {account(corpus)}")
