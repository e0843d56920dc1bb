"""The HTML that holds the report's style, its scripts and, in a file, its pages."""

import base64
from importlib import metadata
from pathlib import Path

import jinja2
from markupsafe import Markup

from sim.report.sample import as_json
from storage.files import cache_dir, replacing

_WEB = Path(__file__).parent / "web"


def shell(data: dict[str, object] | None = None, summary: str = "") -> str:
    """Return the page. Without `data` it asks the server that it came from; `summary` is shown without JavaScript."""
    # An import map of data addresses lets plain modules import each other inside one file, with no build step.
    modules = {
        f"report/{path.name}": "data:text/javascript;base64," + base64.b64encode(path.read_bytes()).decode()
        for path in sorted(_WEB.glob("*.js"))
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_WEB), autoescape=True)
    return environment.get_template("page.html").render(
        served=data is None,
        summary=summary,
        data=Markup(as_json(data)),
        imports=Markup(as_json({"imports": modules})),
        style=Markup("".join(path.read_text("utf-8") for path in sorted(_WEB.glob("*.css")))),
        chart_library=Markup(_chart_library()),
    )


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
