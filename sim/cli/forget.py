"""`threadsim forget` removes users or items from a corpus."""

from pathlib import Path
from typing import Annotated

import typer

from crawlers.assembly.assembly import names_in
from crawlers.forget import forget, traces
from sim.cli.flags import listed
from storage.errors import InputError


def command(
    corpus: Annotated[Path, typer.Argument(help="The corpus folder.")],
    user: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Account names or pseudonyms: a,b or @FILE.")
    ] = None,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID_OR_URL", help="Posts or comments: a,b or @FILE.")
    ] = None,
) -> None:
    """Remove users or items from a corpus, and name what else still holds their text.

    Example: threadsim forget data/gardening --user some_name --item t1_k3x9q2a
    """
    users, items = names_in(listed(user)), [part for value in listed(item) for part in value.split(",") if part]
    if not users and not items:
        raise InputError("Name what to forget, with --user or --item.")
    gone = forget(corpus, users, items)
    print(
        f"Removed {len(gone.posts):,} posts and {len(gone.comments):,} comments from {corpus}, "
        f"and mentions from {gone.mentioning:,} other texts.\nNot changed, and yours to delete:"
    )
    for line in traces(gone, corpus):
        print(f"  {line}")
    print("Copies, and runs and exports that were moved or made on another machine are not known here.")
