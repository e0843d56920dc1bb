"""The report: one page for any study. Python arranges blocks for each address, and the scripts in web/ draw them."""

from pathlib import Path

from sim.report.blocks import HOME
from sim.report.contents import masthead, sampled_pages, shell, views_of
from sim.report.reader import PageReader
from storage.errors import InputError
from storage.files import replacing
from storage.run import Run

REPORT = "report.html"


def write_report(run: Run, path: Path | None = None) -> Path:
    """Write a finished run's report as one offline file, by default into its folder, and return where it is."""
    if not run.finished:
        raise InputError(
            f"The run {run.path} is not finished. Run its command again to finish it, or see it with `threadsim watch`."
        )
    reader = PageReader(run)
    views = views_of(reader)
    pages = sampled_pages(reader, views)
    path = path or run.path / REPORT
    with replacing(path) as scratch:
        scratch.write_text(shell({**masthead(reader, views), "pages": pages}, pages[HOME][0]["text"]), encoding="utf-8")
    return path
