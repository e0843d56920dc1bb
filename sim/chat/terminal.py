"""The loop of a chat. Answers go to standard output, and notices to standard error."""

import itertools
import logging
import re
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from agents.character.talk import Talk
from agents.memory import Memory
from agents.turn import Turn
from sim.chat.partners import Partner
from sim.errands import Errand, run_errand

_HELP = "Type /state, /stages or /quit."
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

log = logging.getLogger("threadsim")


def chat(partner: Partner) -> None:
    """Talk until the input ends. Nothing of it is kept."""
    with suppress(ImportError):
        import readline  # noqa: F401  # Importing it gives `input` its editing keys and history.
    with tempfile.TemporaryDirectory(prefix="threadsim-chat-") as scratch:
        run_errand(
            partner.scenario,
            Path(scratch, "journal"),
            lambda errand: _converse(errand, partner),
            cast=partner.cast,
            mind=partner.mind,
        )


async def _converse(errand: Errand, partner: Partner) -> None:
    for task in errand.bars.task_ids:
        errand.bars.update(task, visible=False)
    errand.bars.stop()
    talk, turn, ticks = Talk(partner.persona.agent_id, memory=partner.memory), None, itertools.count()
    name = errand.stage.cast[talk.agent_id].name or talk.agent_id
    noticed: set[str] = set()
    log.info("Talking with %s, in the voice %s. %s", name, partner.mind.voice, _HELP)
    while (line := _read()) not in (None, "/quit"):
        if line == "/state":
            _show(_state(talk.memory or partner.memory))
        elif line == "/stages":
            _show(_stages(turn) if turn and turn.text else "There is no answer to show.")
        elif line and re.fullmatch(r"/\w+", line):
            log.info(_HELP)
        elif line:
            (turn,) = await errand.perform([talk := talk.hearing(line)], tick=next(ticks))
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
    _show(f"{name}: {turn.text}")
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


def _show(text: str) -> None:
    """A model's text must not steer the terminal."""
    print(_CONTROL.sub("", text), flush=True)
