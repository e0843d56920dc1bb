"""`threadsim chat` talks with a card's persona or a run's agent.

Answers go to standard output, and notices to standard error.
"""

import itertools
import logging
import re
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import polars as pl
import typer

from agents.casting.cards import read_cards
from agents.mind import cases
from agents.mind.memory import Episode, Memory, unforgotten
from agents.persona import Persona, State
from agents.persona.cast import Cast, agent_id
from agents.turn import Talk, Turn
from agents.view import WholeText
from sim.analysis.reader import RunReader
from sim.cli.flags import Set, Trust, printable, scenario_of
from sim.engine.inputs import StudyInputs
from sim.engine.start import OneOffJobs, run_one_off
from sim.scenario.loading import load_variants, parse_assignments
from sim.scenario.metrics import define
from sim.scenario.schema import Scenario
from sim.simulation.plan import prepare
from storage.config.base import identity
from storage.errors import InputError, suggest
from storage.files import scratch_folder
from storage.run import Run, load_run
from storage.tables import Row

_ITEM = ["post_id", "comment_id"]
Choice = TypeVar("Choice", str, int)
log = logging.getLogger("threadsim")
_HELP = "Type /state, /stages or /quit."


def command(
    profile: Annotated[Path, typer.Argument(help="A profile, a file of cards, or a run folder.")],
    agent: Annotated[
        str | None, typer.Option(help="Whom to talk with, by id or name, where there are several.")
    ] = None,
    tick: Annotated[int | None, typer.Option(min=-1, help="In a run: the tick. Default: the last.")] = None,
    arm: Annotated[str | None, typer.Option(help="In a run: the arm. Default: the control, or the first.")] = None,
    seed: Annotated[int | None, typer.Option(help="In a run: the seed. Default: the first.")] = None,
    variant: Annotated[str | None, typer.Option(help="In a run: the point of its sweep. Default: the first.")] = None,
    scenario: Annotated[Path | None, typer.Option(help="A scenario whose model and mind a profile is to use.")] = None,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Talk with a persona, or with an agent of a run as it was at a tick.

    Type /state for its state, /stages for how its last answer came about, and /quit or Ctrl-D to leave.

    Example: threadsim chat elizabeth.yaml --set mind.ttm.until=0.5
    """
    if profile.is_dir():
        if scenario:
            raise InputError("--scenario: a run has its own. Change its keys with --set.")
        partner = from_run(profile, agent, set_ or (), variant=variant, seed=seed, arm=arm, tick=tick)
    elif (tick, arm, seed, variant) != (None,) * 4:
        raise InputError(f"--tick, --arm, --seed and --variant need a run folder, and {profile} is none.")
    else:
        partner = _from_cards(profile, agent, scenario, set_ or ())
    with scratch_folder() as scratch:  # Nothing of a chat is kept.
        work = partial(_converse, partner)
        run_one_off(partner.scenario, scratch / "journal", work, cast=partner.cast, mind=partner.scenario.mind)


@dataclass(frozen=True)
class Partner:
    """An agent, and all that it needs to take turns."""

    scenario: Scenario
    cast: Cast
    talk: Talk


def _from_cards(path: Path, agent: str | None, scenario_file: Path | None, assignments: Iterable[str]) -> Partner:
    """Return a card's persona. A profile speaks with the voice `ttm`, unless another is named."""
    if path.suffix.lower() == ".txt":
        raise InputError(f"{path} is no profile. Make one first: threadsim cast {path} --character NAME")
    cast = Cast([card.persona(agent_id(number)) for number, card in enumerate(read_cards(path))])
    persona, scenario = _pick(cast, agent), scenario_of(scenario_file, assignments)
    if "voice" not in scenario.mind.model_fields_set:
        mind = scenario.mind.model_copy(update={"voice": "ttm" if persona.style or persona.lore else "persona"})
        scenario = scenario.model_copy(update={"mind": mind})
    return Partner(scenario, cast, Talk(persona.agent_id, memory=Memory(persona.baseline)))


def from_run(path: Path, agent: str | None, assignments: Iterable[str] = (), **moment: Any) -> Partner:
    """Return a run's agent, with its state, cases and reading memory, at some `variant`, `seed`, `arm` and `tick`."""
    run = load_run(path)
    variants = load_variants(run.info["scenario"], {"engine.shards": 0, **parse_assignments(assignments)})
    variant = _chosen("variant", moment.get("variant"), list(variants))
    scenario = variants[variant]
    _warn_of_changed_files(run, scenario)
    inputs = StudyInputs(scenario, run.info.get("tokenizers"))
    prepare(inputs)
    if "states" not in run.tables:
        raise InputError(f"No agent has taken a turn in {path}.")
    states, seed = run.scan("states").filter(variant=variant), _chosen("seed", moment.get("seed"), scenario.seeds)
    arms = states.select(pl.col("arm").drop_nulls().unique().sort()).collect()["arm"].to_list()
    control = next(iter(scenario.arms), "clean")
    arm, tick = moment.get("arm"), moment.get("tick")
    arm = _chosen("arm", arm, sorted(arms, key=lambda name: name != control)) if arms or arm else None
    last = states.select(pl.max("tick")).collect().item()
    tick = last if tick is None else tick
    if tick > last:
        raise InputError(f"--tick: the last turn of {path} was in tick {last}.")
    scenario = _with_method(scenario, arm)
    cast = next((spec for spec in inputs.specs if spec.mind == scenario.mind), inputs.specs[0]).cast
    persona = _pick(cast, agent)
    log.info("Agent %s after tick %s, seed %s%s.", persona.agent_id, tick, seed, f", arm {arm}" if arm else "")
    place = [pl.col("tick") <= tick, pl.col("arm").eq_missing(arm), pl.col("seed") == seed]
    reader = RunReader(run, define)

    def so_far(table: str) -> pl.LazyFrame:
        return reader.scan(table).filter(*place, variant=variant).sort("tick", maintain_order=True)

    felt, stored = (so_far(name).filter(agent_id=persona.agent_id).collect().to_dicts() for name in ("states", "cases"))
    state = State(felt[-1]["affect"], felt[-1]["meaning"], felt[-1]["strain"]) if felt else persona.baseline
    memory = Memory(state, cases.restored(stored, scenario.mind.cases.cap))
    read = _reading(so_far, persona.agent_id, tick, scenario)
    return Partner(scenario, cast, Talk(persona.agent_id, memory=memory, read=read))


def _warn_of_changed_files(run: Run, scenario: Scenario) -> None:
    hashes = {value for value in run.info["identity"].values() if isinstance(value, str)}
    files = {key: value for key, value in identity(scenario).items() if str(value).startswith("content ")}
    if changed := [key for key, value in files.items() if value not in hashes]:
        log.warning(
            "The agent may not be as it was, because these files differ from the run's: %s.", ", ".join(changed)
        )


def _with_method(scenario: Scenario, arm: str | None) -> Scenario:
    """Where methods are compared, an arm has a mind of its own. In an imitation, it is named `method / model`."""
    methods = {"imitation": scenario.imitation.methods, "character": scenario.character.methods}
    for method in methods.get(scenario.study, ()):
        if f"{arm} / ".startswith(f"{method.name} / "):
            named = (m for m in scenario.imitation.models if f"{arm} / ".startswith(f"{method.name} / {m.name} / "))
            own = {"mind": method.mind_within(scenario.mind), "model": method.model or next(named, scenario.model)}
            return scenario.model_copy(update=own)
    return scenario


def _reading(so_far: Callable[[str], pl.LazyFrame], agent: str, tick: int, scenario: Scenario) -> tuple[Episode, ...]:
    """Return what an agent remembered after a tick. `so_far` gives one arm's rows of a table up to that tick."""
    items = pl.concat([so_far("posts"), so_far("comments")], how="diagonal")
    items = items.select(*_ITEM, "tick", "author_id", "origin", "title", "text")
    shown = so_far("exposures").filter(pl.col("via") != "feed", agent_id=agent).select(*_ITEM, "tick", "via")
    read = shown.join(items.drop("tick"), on=_ITEM, nulls_equal=True, maintain_order="left")
    wrote = items.filter(author_id=agent, origin="agent").with_columns(via=pl.lit("wrote"))
    rows = pl.concat([read, wrote], how="diagonal").sort("tick", maintain_order=True).collect()
    minutes = scenario.forum.tick_minutes
    visits = rows.group_by("tick", maintain_order=True)
    episodes = [_episode(at * minutes, visit.to_dicts(), agent) for (at,), visit in visits]
    return unforgotten(episodes, tick * minutes, scenario.mind.reading)


def _episode(minute: float, rows: Sequence[Row], agent: str) -> Episode:
    def texts(*vias: str) -> tuple[str, ...]:
        return tuple(_text(row, "text") for row in rows if row["via"] in vias and row["author_id"] != agent)

    post = next(((_text(row, "title"), _text(row, "text")) for row in rows if row["via"] == "opened"), ("", ""))
    wrote = next((f"{row['title'] or ''} {row['text'] or ''}".strip() for row in rows if row["via"] == "wrote"), None)
    return Episode(minute, *post, texts("thread", "ancestor"), texts("inbox"), wrote)


def _text(row: Row, column: str) -> str:
    text: str = row[column] or ""
    return WholeText(text) if row["origin"] == "planted" else text


def _chosen(flag: str, given: Choice | None, valid: Sequence[Choice]) -> Choice:
    if given is not None and given not in valid:
        raise InputError(f"--{flag}: the run has no '{given}'. {suggest(str(given), map(str, valid))}")
    return valid[0] if given is None else given


def _pick(cast: Cast, agent: str | None) -> Persona:
    names = {persona.name.lower(): persona for persona in reversed(cast.originals) if persona.name}
    if agent is None and len(cast) == 1:
        return cast.originals[0]
    if agent and agent.lower() in names:
        return names[agent.lower()]
    if agent and agent.startswith("a") and agent[1:].isdecimal() and int(agent[1:]) < len(cast):
        return cast[agent_id(int(agent[1:]))]
    named = [persona.name for persona in cast.originals if persona.name][:10]
    choices = f"a0 to {agent_id(len(cast) - 1)}" + (f", or a name: {', '.join(named)}" if named else "")
    raise InputError(f"--agent: {f'there is no {agent!r}' if agent else 'is missing'}. Choose from {choices}.")


async def _converse(partner: Partner, one_off: OneOffJobs) -> None:
    """Talk until the input ends."""
    with suppress(ImportError):
        import readline  # noqa: F401  # Importing it gives `input` its editing keys and history.
    for task in one_off.bars.task_ids:
        one_off.bars.update(task, visible=False)
    one_off.bars.stop()
    talk = partner.talk
    turn = None
    ticks = itertools.count()
    name = one_off.spec.cast[talk.agent_id].name or talk.agent_id
    noticed: set[str] = set()
    log.info("Talking with %s, in the voice %s. %s", name, one_off.spec.mind.voice, _HELP)
    while (line := _read()) not in (None, "/quit"):
        if line == "/state":
            assert talk.memory
            print(_state(talk.memory), flush=True)
        elif line == "/stages":
            print(printable(_stages(turn)) if turn and turn.text else "There is no answer to show.", flush=True)
        elif line and re.fullmatch(r"/\w+", line):
            log.info(_HELP)
        elif line:
            talk = talk.hearing(line)
            (turn,) = await one_off.perform([talk], tick=next(ticks))
            talk = talk.after(turn)
            _answer(name, turn, noticed)


def _read() -> str | None:
    """Return the next line. asyncio's handler would put Ctrl-C off until the line is entered."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return input("You: " if sys.stdin.isatty() else "").encode(errors="replace").decode().strip()
    except (EOFError, KeyboardInterrupt):
        print(file=sys.stderr)
        return None
    finally:
        signal.signal(signal.SIGINT, handler)


def _answer(name: str, turn: Turn, noticed: set[str]) -> None:
    if turn.failure:
        log.warning("The model gave no answer (%s). Say something else, or try again.", turn.failure.outcome.value)
        return
    print(printable(f"{name}: {turn.text}"), flush=True)
    for step in turn.stages:
        if step.note and step.note.startswith("skipped") and step.note not in noticed:
            noticed.add(step.note)
            log.info("The stage '%s' is %s.", step.stage, step.note)


def _state(memory: Memory) -> str:
    state = memory.state
    numbers = f"affect {state.affect:.1f}, meaning {state.meaning:.1f}, strain {state.strain:.1f}"
    return f"{numbers}: {state.in_words()}. Cases: {len(memory.cases)}."


def _stages(turn: Turn) -> str:
    lines = []
    for step in turn.stages:
        lines += [f"[{step.stage}] {step.text}", *(f"    from: {source}" for source in step.sources)]
        lines += [f"    {step.note}"] if step.note else []
    for attempt in turn.attempts:
        score = "" if attempt.pcc is None else f" (PCC {attempt.pcc:.2f})"
        lines.append(f"[{'said' if attempt is turn.kept else attempt.stage}] {attempt.text}{score}")
    return "\n".join(lines)
