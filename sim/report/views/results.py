"""The pages of results: the finding, the estimates, measures over time, codes' shares, methods and stress checks."""

import json
from collections.abc import Callable, Iterator

import polars as pl

from agents.settings.population import BELIEVES_ABOVE
from sim.analysis import wording
from sim.analysis.metric import Metric
from sim.analysis.reader import clipped, grouped
from sim.forum.prose import short_key
from sim.forum.surveys import AGREEMENT
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.prose import appendix, comparisons, finding, left_out, methods, stress_verdict
from sim.report.reader import CODE_TABLES, FAILED, PageReader, among
from sim.report.views.trials import verdicts
from storage.tables import Row

MOST_LINES, MOST_POINTS, MOST_INTERVALS = 10, 200, 100
_MOST_CARDS, _MOST_ROWS, _MOST_NOTES = 8, 200, 20
_MOST_SETTINGS, _CHARTS_IN_VIEW, _EXAMPLES = 400, 6, 3
_CODE_AND_LABEL = ("code", "label")
_OF_SHARES = "The coder's errors bias a share, until a labelled sample corrects it. Lines are 95% intervals."
_BESIDE_PEOPLE = {"people": "human_effect", "agents": "agent_effect"}
CHECK_HEADER = ("check", "setting", "value", "95% interval", "holds")
_MOST_COMPARISONS = 6
_OF_CHECKS = "Lines are 95% intervals. A check holds if the effect keeps its sign, or with nonsense if it goes."


def page(reader: PageReader, _: Address) -> Iterator[Block | None]:
    """Yield the finding, what a reader must know, the main results, and all others folded away."""
    found = finding(reader)
    yield blocks.title(found.sentence, "finding")
    yield blocks.text(found.basis, style="lead")
    yield from verdicts(reader)
    yield from (blocks.text(words) for _, words in list(_terms(reader))[:_MOST_NOTES])
    yield from (blocks.text(note[:2000], style="note") for note in reader.info["notes"][:_MOST_NOTES])
    if more := reader.info["notes"][_MOST_NOTES:]:
        yield blocks.aside(f"run.json has {len(more):,} more notes.")
    main = reader.headline[:_MOST_CARDS]
    yield _beside_people(reader)
    yield blocks.section("Main results", [blocks.columns((_card(reader, metric) for metric in main), "wide")])
    yield _by_round(reader)
    yield _realism(reader)
    rest = reader.whole.filter(~pl.col("metric").is_in(main))
    yield _folded(reader, "All other measures", rest)
    breakdowns = reader.pooled.filter(pl.col("group_by") != "tick")
    for (name,), rows in breakdowns.group_by("group_by", maintain_order=True):
        yield _folded(reader, f"By {name}", rows)
    yield _meanings(reader)


def _terms(reader: PageReader) -> Iterator[tuple[str, str]]:
    """Yield the name of each claim and survey question as measures quote it, with what it stands for."""
    scale = f"Positions run from 0 (against) to 100 (for), and an agent above {BELIEVES_ABOVE} believes it."
    for name, claim in (reader.scenario.get("claims") or {}).items():
        yield f"'{name}'", f"The claim '{name}' is {wording.quoted(claim['statement'][:500])} {scale}"
    for survey in reader.scenario.get("surveys") or ():
        for name, keys in survey["questions"].items():
            asked = wording.quoted((keys["likert"] or keys["choice"] or keys["open"])[:500])
            options = keys["options"] or AGREEMENT
            ends = f" Answers run from 1 ({options[0]}) to {len(options)} ({options[-1]})." if keys["likert"] else ""
            yield f"'{name}'", f"The question '{name}' is {asked}{ends}"


def _basis(reader: PageReader, rows: list[Row], definition: Metric) -> str:
    """Say what a saved chart must bring along: its terms, its intervals' level, its n and its control."""
    counts = sorted({row["n"] for row in rows if row["n"]})
    levels = sorted({wording.level(row) for row in rows if wording.has_interval(row)})
    least = f"{counts[0]:,} to " if len(counts) > 1 else ""
    control = reader.arms[0] if len(reader.arms) > 1 else (reader.scenario.get("replication") or {}).get("control")
    sentences = (
        *(words for name, words in _terms(reader) if name in definition.title),
        f"Ranges are {wording.listed(levels)} intervals." if levels else "There is no interval.",
        f"n = {least}{wording.counted(counts[-1], definition.pooled_counts)}." if counts else "",
        control and f"The control is '{control}'.",
    )
    return " ".join(filter(None, sentences))


def _card(reader: PageReader, metric: str) -> Block | None:
    definition, rows = reader.define(metric), reader.estimates(metric)
    some = rows[:MOST_INTERVALS]
    picture = _side_by_side(reader, definition.title, {"": some}, definition)
    picture = picture and picture | {"heading": ""}
    if len(rows) == 1:
        body = [_lone(rows[0], definition), picture if wording.has_interval(rows[0]) else None]
    else:
        body = [picture, _table(reader, [""], some, lambda row: [row["label"]])]
    cut = blocks.aside(f"The first {len(some)} of {len(rows):,} rows; the table `metrics` has all.")
    inner = [blocks.aside(definition.meaning), *body, cut if len(rows) > len(some) else None]
    return blocks.section(definition.title, inner, "card")


def _lone(row: Row, definition: Metric) -> Block:
    scale = "" if definition.unit.suffix else definition.unit.words
    remarks = (row["label"], scale, wording.interval(row, definition), _rests_on(row, definition))
    remark = " · ".join(filter(None, remarks))
    return blocks.figure(wording.amount(row["value"], definition.unit, signed=definition.signed), remark)


def _table(reader: PageReader, header: list[str], rows: list[Row], names: Callable[[Row], list[str]]) -> Block | None:
    """Return estimates with their intervals and their n, each after the cells that name it."""
    numbers = ["value", wording.interval_heading(rows), "n"]

    def cells(row: Row) -> list[str]:
        definition = reader.definition(row)
        value = wording.cell(row["value"], definition.unit, signed=definition.signed)
        span = wording.span(row, definition.unit) + wording.interval_remark(row, numbers[1])
        return [*names(row), value, span, _rests_on(row, definition)]

    return blocks.table([*header, *numbers], map(cells, rows), numbers)


def _rests_on(row: Row, definition: Metric) -> str:
    return "" if row["n"] is None else wording.counted(row["n"], definition.pooled_counts)


def _by_round(reader: PageReader) -> Block | None:
    pictures = (course(reader, metric, "round") for metric in reader.broken_down("round")[:_MOST_CARDS])
    return blocks.section("The effect, round by round", [blocks.columns(pictures, "wide")])


def _beside_people(reader: PageReader) -> Block | None:
    def picture(group_by: str | None) -> Block | None:
        series = {who: reader.estimates(metric, group_by) for who, metric in _BESIDE_PEOPLE.items()}
        heading = "The effect on people and on agents" + (f", by {group_by}" if group_by else "")
        return _side_by_side(reader, heading, series, reader.define("human_effect"), "Lines are 95% intervals.")

    groupings = reader.pooled.filter(metric="human_effect")["group_by"].unique(maintain_order=True)
    return blocks.section("Agents beside people", [blocks.columns(map(picture, groupings), "wide")])


def _folded(reader: PageReader, heading: str, metrics: pl.DataFrame) -> Block | None:
    def names(row: Row) -> list[str]:
        definition = reader.definition(row)
        points = " (percentage points)" if definition.unit.percent and definition.unit.suffix != "%" else ""
        return [definition.title + points, row["label"]]

    table = _table(reader, ["measure", "for"], reader.labelled(metrics.head(_MOST_ROWS)), names)
    cut = blocks.aside(f"The first {_MOST_ROWS} of {len(metrics):,} rows; the table `metrics` has all.")
    return blocks.section(heading, [table, cut if len(metrics) > _MOST_ROWS else None], "folded")


def _meanings(reader: PageReader) -> Block | None:
    definitions = map(reader.define, reader.pooled["metric"].unique(maintain_order=True))
    rows = ([d.title, d.name, d.meaning, wording.axis(d.unit), d.pooled_counts] for d in definitions)
    table = blocks.table(["measure", "name", "meaning", "unit", "n counts"], rows)
    return blocks.section("What the measures mean", [table], "folded")


def _realism(reader: PageReader) -> Block | None:
    table = reader.scan("realism").head(_MOST_ROWS).collect()
    labels = ["measure", *(name for name in ("variant", "arm") if table[name].n_unique() > 1), "basis"]
    numbers = {"ks": "distance", "floor": "floor", "simulated": "simulated mean", "real": "real mean"}
    shown = table.select(*labels, *numbers).with_columns(pl.col("measure").str.replace_all("_", " ")).rename(numbers)
    meaning = blocks.aside(
        "The distance is Kolmogorov-Smirnov's, from the real threads: 0 is the same distribution. Two real spans "
        "differ too, which is the floor. The basis says whether a measure is fitted, emerges, or comes from the model."
    )
    inner = [meaning, blocks.frame(shown, "{:,.2f}".format, "undefined")]
    return blocks.section("Beside the real threads", inner if len(table) else [], "folded")


def over_time(reader: PageReader, _: Address) -> Iterator[Block | None]:
    """Yield the charts, each main measure beside its difference, and the others folded away."""
    metrics = reader.broken_down("tick")
    paired = (name for metric in metrics for name in (reader.measure_of(metric), metric) if name in metrics)
    charts = [course(reader, metric, "tick") for metric in dict.fromkeys(paired)]
    yield blocks.title("Over time")
    yield blocks.aside(
        "A tick is a step of simulated time. A line is the mean over seeds, and a band its 95% interval."
    )
    yield blocks.columns(charts[:_CHARTS_IN_VIEW], "wide")
    yield blocks.section("More measures", [blocks.columns(charts[_CHARTS_IN_VIEW:], "wide")], "folded")


def _point(row: Row, definition: Metric) -> Row:
    """Return a row's label, value and interval, in the unit that readers are shown."""
    ends = {name: row[name] for name in ("value", "low", "high")}
    shown = {name: None if end is None else round(wording.shown(end, definition.unit), 5) for name, end in ends.items()}
    return {"label": row["label"], **shown}


def _side_by_side(
    reader: PageReader, heading: str, series: dict[str, list[Row]], definition: Metric, caption: str = ""
) -> Block | None:
    """Return a chart of metrics of one unit, in which rows of one label stand together. A cut takes whole groups."""
    rows = [{"group": None, "n": None, **row, "series": name} for name, own in series.items() for row in own]
    if all(row["value"] is None for row in rows):
        return None
    labels = list(dict.fromkeys(row["label"] for own in grouped(rows, "group").values() for row in own))
    rows = sorted(rows, key=lambda row: labels.index(row["label"]))
    kept = [row for row in rows if row["label"] in labels[:MOST_INTERVALS]]
    cut = f" The first {MOST_INTERVALS} of {len(labels):,} are drawn." if len(labels) > MOST_INTERVALS else ""
    return blocks.chart(
        "intervals",
        heading,
        [_point(row, definition) | {"series": row["series"]} for row in kept],
        x=wording.axis(definition.unit),
        zero=definition.signed,
        caption=caption + cut,
        basis=_basis(reader, kept, definition),
    )


def course(reader: PageReader, metric: str, along: str) -> Block | None:
    """Return a chart of a metric that is broken down by `tick` or by `round`; None if it is not."""
    definition = reader.define(metric)
    rows = reader.pooled.filter(pl.col("value").is_not_null(), metric=metric, group_by=along)
    rows = rows.with_columns(step=pl.col("group").cast(pl.Int64), group=None)
    every = rows["step"].n_unique() // MOST_POINTS + 1
    labelled = reader.labelled(rows.filter((pl.col("step").rank("dense") - 1) % every == 0))
    labels = list(dict.fromkeys(row["label"] for row in labelled))
    kept = [row for row in labelled if row["label"] in labels[:MOST_LINES]]
    remarks = (
        definition.meaning,
        every > 1 and f"One {along} in {every} is drawn.",
        len(labels) > MOST_LINES and f"The first {MOST_LINES} of {len(labels)} lines are drawn.",
    )
    return blocks.chart(
        "lines",
        definition.title,
        [_point(row, definition) | {"x": row["step"]} for row in kept],
        caption=" ".join(remark for remark in remarks if remark),
        basis=_basis(reader, kept, definition),
        x=along,
        y=wording.axis(definition.unit),
        zero=definition.signed,
        bands=any(map(wording.has_interval, kept)),
        order=[reader.arm_name(arm) for arm in reader.arms],
    )


def codes_page(reader: PageReader, at: Address) -> Iterator[Block | None]:
    """Yield each code's shares over all seeds, and in a forum some coded comments from one place."""
    examples = grouped(_drawn_by_lot(reader, at.place) if reader.has("comments") else [], "code")
    how = blocks.aside(f"Comments drawn by lot from {reader.place_name(at.place)}, for each of the coder's labels.")
    yield blocks.title("Codes")
    yield blocks.columns([reader.place_picker(at)], "controls")
    for code in _coded(reader, at.place).select(pl.col("code").unique().sort()).collect()["code"]:
        pictures = blocks.columns(_code_shares(reader, code) if reader.run.finished else (), "wide")
        cards = [_examples_card(label, rows, at.place) for label, rows in grouped(examples[code], "label").items()]
        yield blocks.section(f"The code '{code}'", [pictures, how if cards else None, blocks.columns(cards)])


def _coded(reader: PageReader, place: int) -> pl.LazyFrame:
    """Return the codes of a place's items, whether the run gave them or a later command."""
    return pl.concat(reader.at(table, place) for table in CODE_TABLES if reader.has(table))


def _code_shares(reader: PageReader, code: str) -> Iterator[Block | None]:
    metrics = reader.whole["metric"].unique(maintain_order=True)
    named = (metric for metric in metrics if metric.partition("=")[0] == f"code_{code}")
    for metric in named:
        definition = reader.define(metric)
        series = {"as coded": reader.estimates(metric), "corrected": reader.estimates(f"corrected_{metric}")}
        yield _side_by_side(reader, definition.title.removesuffix(", uncorrected"), series, definition, _OF_SHARES)
        if line := course(reader, metric, "tick"):
            yield line | {"title": f"{definition.title}, over time"}


def _drawn_by_lot(reader: PageReader, place: int) -> list[Row]:
    """Return a few comments for each code and label. One that several arms share is drawn once."""
    given = _coded(reader, place).drop_nulls(["comment_id", "label"]).with_columns(total=pl.len().over(_CODE_AND_LABEL))
    shuffled = given.sort(pl.col("comment_id").hash(0), "arm")
    distinct = shuffled.unique([*_CODE_AND_LABEL, "comment_id"], keep="first", maintain_order=True)
    drawn = distinct.group_by(_CODE_AND_LABEL).head(_EXAMPLES).sort(_CODE_AND_LABEL, maintain_order=True).collect()
    comments = reader.rows("comments", place, among("comment_id", drawn["comment_id"]))
    texts = {(row["arm"], row["comment_id"]): row["text"] for row in comments}
    return [row | {"text": texts.get((row["arm"], row["comment_id"]))} for row in drawn.to_dicts()]


def _examples_card(label: str, rows: list[Row], place: int) -> Block | None:
    def quote(row: Row) -> Block:
        thread = blocks.item_link("its thread", place, row)
        return blocks.quote([row["arm"], row["instrument"], thread], row["text"], "agent")

    count = blocks.aside(f"{len(rows)} of {rows[0]['total']:,} comments, over all arms")
    return blocks.section(f"Coded '{label}'", [count, *map(quote, rows)], "card")


def methods_page(reader: PageReader, _: Address) -> Iterator[Block | None]:
    """Yield the methods text, its appendix, the settings, and the calls that were paid for."""
    yield blocks.title("Methods")
    yield {"type": "copyable", "paragraphs": methods(reader)}
    for heading, items in appendix(reader).items():
        paragraphs = [f"{name}. {text}" for name, text in items.items()]
        yield blocks.section(f"Appendix: {heading}", [{"type": "copyable", "paragraphs": paragraphs}], "folded")
    yield blocks.section("Settings that differ from the defaults", _settings(reader), "folded")
    yield blocks.section("Cost", _cost(reader))


def _settings(reader: PageReader) -> Iterator[Block | None]:
    settings = [(key, value) for key, value in reader.info["identity"].items() if value != "present"]
    rows = ([key, json.dumps(value, ensure_ascii=False).strip('"')[:300]] for key, value in settings[:_MOST_SETTINGS])
    yield blocks.table(["key", "value"], rows)
    yield blocks.aside(
        "A file stands as a hash of its content, and a list of sections as its length. run.json has all."
    )


def _cost(reader: PageReader) -> Iterator[Block | None]:
    if not reader.has("calls"):
        yield blocks.text("This run called no model.")
        return
    purpose = pl.col("purpose").str.split("/").list.last().str.split(":").list.first()
    paid = reader.scan("calls").filter(pl.col("call_id").hash().is_first_distinct()).group_by("model", purpose)
    tokens = pl.sum("prompt_tokens").alias("tokens read"), pl.sum("completion_tokens").alias("tokens written")
    totals = paid.agg(pl.len().alias("calls"), FAILED.sum().alias("failed"), *tokens)
    yield blocks.frame(clipped(totals.sort("model", "purpose"), 120).collect())
    if cost := reader.info.get("cost"):
        yield blocks.text(f"At the scenario's prices, these calls cost {cost:,.2f}.")


def stress_page(reader: PageReader, _: Address) -> Iterator[Block | None]:
    """Yield the verdict, every check's estimate in one chart, and their numbers."""
    found = dict(list(comparisons(reader).items())[:_MOST_COMPARISONS])
    definition = reader.define(next(iter(found.values()))[0]["metric"])
    series = {name: [row | {"label": short_key(row["setting"])} for row in rows] for name, rows in found.items()}
    for rows in series.values():  # A long chart is cut off, and the assumed keys are the many.
        rows.sort(key=lambda row: row["check"] == "assumed")
    yield blocks.title("Stress")
    yield blocks.text("Exploratory. " * reader.exploratory + stress_verdict(reader), style="lead")
    yield from (blocks.text(reason, style="note") for reason in left_out(reader))
    yield _side_by_side(reader, definition.title, series, definition, _OF_CHECKS)
    for name, rows in found.items():
        table = blocks.table(CHECK_HEADER, (check_cells(row, definition) for row in rows), CHECK_HEADER[2:4])
        yield blocks.section(name, [table])


def check_cells(row: Row, definition: Metric) -> list[str]:
    """Write one estimate under `CHECK_HEADER`."""
    value = wording.cell(row["value"], definition.unit, signed=True)
    held = "" if row["holds"] is None else "yes" if row["holds"] else "no"
    return [row["check"], short_key(row["setting"]), value, wording.span(row, definition.unit), held]
