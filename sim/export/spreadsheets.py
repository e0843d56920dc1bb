"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl

from storage.files import replacing
from storage.run import Run

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


def write_csv(run: Run, folder: Path) -> list[Path]:
    """Write each table. A text that a spreadsheet would run as a formula gets an apostrophe before it."""
    paths = [folder / f"{table}.csv" for table in run.tables]
    for table, path in zip(run.tables, paths, strict=True):
        flat = run.scan(table).with_columns(pl.selectors.list().cast(pl.List(pl.String)).list.join(" | "))
        safe = flat.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'${1}"))
        with replacing(path) as scratch:
            # Without the mark, Excel reads UTF-8 as its own code page. Quotes keep a `;` from opening a cell.
            safe.sink_csv(scratch, include_bom=True, quote_style="non_numeric", datetime_format="%F %T%.f")
    return paths
