"""`report.html`: one offline page for any study."""

from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import orjson
from markupsafe import Markup

from sim.report import prose, results, samples
from storage.errors import InputError
from storage.files import cache_dir, replacing
from storage.run import Run

REPORT = "report.html"
_FOLDER = Path(__file__).parent


def write_report(run: Run, path: Path | None = None) -> Path:
    """Write a finished run's report, by default into its folder, and return where it is."""
    if not run.finished:
        raise InputError(f"The run {run.path} is not finished. Run its command again to finish it.")
    metrics = results.Results(run["metrics"], run.info["headline"])
    shown = {"threads": samples.threads(run), "agents": samples.agents(run), "examples": samples.examples(run)}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("page.html").render(
        name=run.path.resolve().name,
        info=run.info,
        finding=prose.finding(metrics),
        methods=prose.methods(run),
        realism=results.realism(run),
        cost=results.cost(run),
        results=metrics,
        shown=shown,
        data=_as_script({"intervals": metrics.intervals(), "series": metrics.series(), **shown}),
        style=Markup((_FOLDER / "page.css").read_text("utf-8")),
        scripts=[Markup(_chart_library()), Markup((_FOLDER / "page.js").read_text("utf-8"))],
    )
    path = path or run.path / REPORT
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return path


def _as_script(data: Any) -> Markup:
    """Return JSON in which no text can end the element that holds it."""
    return Markup(orjson.dumps(data).decode().replace("<", "\\u003c"))


def _chart_library() -> str:
    """Return Vega-Lite as one script. Bundling takes seconds, so it is cached."""
    cached = cache_dir() / f"vega-{metadata.version('vl-convert-python')}.js"
    if not cached.exists():
        import vl_convert

        with replacing(cached) as scratch:
            notice = "/* Vega, Vega-Lite and Vega-Embed: (c) University of Washington, BSD-3-Clause. */\n"
            bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # Its stub lacks the default.
            scratch.write_text(notice + bundle, encoding="utf-8")
    return cached.read_text("utf-8")
