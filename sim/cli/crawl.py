"""`threadsim crawl` makes a corpus from a platform's API."""

from typing import Annotated, Literal

import typer

from crawlers.assembly.assembly import Recipe, names_in
from crawlers.platforms import bluesky, lemmy
from crawlers.platforms.reddit.crawl import RedditCrawl, thread_ids
from crawlers.platforms.walk import Crawl
from crawlers.tally import account
from sim.cli.flags import CorpusOut, KeepNames, SplitBy, TextPostsOnly, listed, showing_progress
from storage.errors import InputError


def command(
    out: CorpusOut,
    platform: Annotated[Literal["reddit", "lemmy", "bluesky"], typer.Option(help="Whose API to ask.")] = "reddit",
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="The Lemmy server to ask, or another than Bluesky's public one.")
    ] = None,
    rate: Annotated[float, typer.Option(min=0.01, help="The most requests a second, to Lemmy or Bluesky.")] = 2,
    subreddit: Annotated[
        list[str] | None,
        typer.Option(
            "--subreddit",
            "--community",
            metavar="NAME",
            help="Fetch their threads: a,b or @FILE. For Bluesky, a feed's address. May be repeated.",
        ),
    ] = None,
    user: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Fetch their newest posts and comments, and what those answer."),
    ] = None,
    thread: Annotated[list[str] | None, typer.Option(metavar="ID_OR_URL", help="Fetch these threads.")] = None,
    sort: Annotated[Literal["hot", "new", "top"], typer.Option(help="Which of a subreddit's posts.")] = "hot",
    posts: Annotated[int, typer.Option(min=1, max=1000, help="How many of each subreddit's posts.")] = 100,
    more: Annotated[
        int, typer.Option(min=0, help="Requests that a thread may spend on hidden comments, 100 at a time.")
    ] = 32,
    find_users: Annotated[
        int,
        typer.Option(
            min=0,
            show_default=False,
            help="Scan the subreddits for this many active users, and fetch their histories instead of the threads. "
            "The Imitation Game takes 80.",
        ),
    ] = 0,
    min_karma: Annotated[int, typer.Option(help="The karma that makes a user active, for --find-users.")] = 1000,
    split: SplitBy = "time",
    text_posts_only: TextPostsOnly = False,
    keep_names: KeepNames = False,
) -> None:
    """Make a corpus from the API of Reddit, Lemmy or Bluesky, read-only. The same command again resumes it.

    Reddit needs an app that it has approved: set praw_client_id, praw_client_secret and praw_user_agent, or use
    praw.ini. The other two need no account.

    Example: threadsim crawl --subreddit science,technology --find-users 80 --out data/idrole
    """
    with showing_progress("The same command goes on from here.") as progress:
        if (server and platform == "reddit") or (find_users and platform != "reddit"):
            raise InputError("--server is for --platform lemmy or bluesky, and --find-users for Reddit alone.")
        if platform == "lemmy" and not server:
            raise InputError("Lemmy has many servers. Name the one to ask, as in --server lemmy.example.org.")
        if platform == "reddit":
            subjects = names_in(listed(subreddit)), names_in(listed(user)), thread_ids(listed(thread))
            crawl: Crawl = RedditCrawl(*subjects, sort, posts, progress, more, find_users, min_karma)
        else:
            walk = lemmy.LemmyCrawl if platform == "lemmy" else bluesky.BlueskyCrawl
            subjects = _parts(subreddit), _parts(user), _parts(thread)
            crawl = walk(*subjects, sort, posts, progress, server or bluesky.SERVER, rate)
        corpus = crawl.write(out, Recipe(split, text_posts_only, keep_names))
    print(f"Wrote {out}: {account(corpus)}")


def _parts(values: list[str] | None) -> tuple[str, ...]:
    return tuple(" ".join(listed(values)).replace(",", " ").split())
