"""`threadsim crawl`."""

from typing import Annotated, Literal

import typer

from sim.cli.flags import CorpusOut, KeepNames, SplitBy, TextPostsOnly, listed, showing_progress


def command(
    out: CorpusOut,
    subreddit: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Fetch their threads: a,b or @FILE. May be repeated.")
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
    """Make a corpus from Reddit's API, read-only. The same command again resumes it.

    It needs an app that Reddit has approved: set praw_client_id, praw_client_secret and praw_user_agent, or use
    praw.ini.

    Example: threadsim crawl --subreddit science,technology --find-users 80 --out data/idrole
    """
    with showing_progress("The same command goes on from here.") as progress:
        from crawlers.assembly.assembly import Recipe
        from crawlers.assembly.filters import names_in
        from crawlers.platforms.reddit.crawl import CrawlPlan, crawl, thread_ids
        from crawlers.tally import account

        subjects = names_in(listed(subreddit)), names_in(listed(user)), thread_ids(listed(thread))
        plan = CrawlPlan(*subjects, sort=sort, posts=posts, more=more, find_users=find_users, min_karma=min_karma)
        corpus = crawl(plan, out, Recipe(split, text_posts_only, keep_names), progress)
    print(f"Wrote {out}: {account(corpus)}")
